"""Holds one kind of work in flight until a kill has landed on it. Files carry this, since tools run elsewhere."""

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
        (folder / f"caught-{kind}").touch()
        time.sleep(0.1)


@contextmanager
def aimed_at(folder: Path, kind: str, patience_s: float) -> Iterator[None]:
    """Enters once work of that kind is held, or patience runs out."""
    aim, caught = folder / f"aim-{kind}", folder / f"caught-{kind}"
    caught.unlink(missing_ok=True)
    aim.touch()
    try:
        deadline = time.monotonic() + patience_s
        while not caught.exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        yield
    finally:
        aim.unlink()
