"""Stops the garbage collector from scanning the objects that imports create, which takes a quarter of a command."""

import gc

THRESHOLD = 20_000  # new objects between collections; at Python's default of 700, collecting slows all else down


def pause_collecting() -> None:
    """Collect no garbage until Django has loaded the apps. `flowrs/apps.py` then calls `resume_collecting`."""
    gc.disable()


def resume_collecting() -> None:
    if not gc.isenabled():
        freeze()
        gc.enable()


def freeze() -> None:
    """Hide every existing object from the collector, and collect less often. Forks then go on sharing those pages."""
    gc.freeze()
    gc.set_threshold(THRESHOLD)


def collect_and_freeze() -> None:
    """Freeze the heap of a process that will live long, and so should not keep the garbage of its start."""
    gc.collect()
    freeze()
