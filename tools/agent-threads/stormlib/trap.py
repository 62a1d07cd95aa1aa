"""Holds one kind of work in flight until a kill has landed on it. Files carry this, since tools run elsewhere."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

KINDS = ("completion", "safe", "unsafe")
LONGEST_HOLD_S = 60


def linger(folder: Path, kind: str, seconds: float) -> None:
    """Take as long as real work would, and longer while a kill is aimed at this kind."""
    time.sleep(seconds)
    deadline = time.monotonic() + LONGEST_HOLD_S
    while (folder / f"aim-{kind}").exists() and time.monotonic() < deadline:
        (folder / f"caught-{kind}-{os.getpid()}").touch()
        time.sleep(0.1)


@contextmanager
def aimed_at(folder: Path, kind: str) -> Iterator[None]:
    for caught in folder.glob(f"caught-{kind}-*"):
        caught.unlink()
    (aim := folder / f"aim-{kind}").touch()
    try:
        yield
    finally:
        aim.unlink()


def holders(folder: Path, kind: str) -> set[int]:
    """The processes in which work of that kind has been held since the aim was taken."""
    return {int(caught.name.rpartition("-")[2]) for caught in folder.glob(f"caught-{kind}-*")}
