"""Keeps the garbage collector off imported code. Walking that takes a quarter of a command's time, at start and exit."""

import gc


def pause_collecting() -> None:
    """Collect no garbage until `freeze` is called, which `flowrs/apps.py` does once the apps are loaded."""
    gc.disable()


def freeze() -> None:
    """Hide all that exists now from the collector. Forked processes then also go on sharing its pages."""
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()


def collect_and_freeze() -> None:
    """For a process that will live long, and so should not keep the garbage of its start."""
    gc.collect()
    freeze()
