"""How long this process's slices have taken. A worker stores it with its lease, where /metrics finds it."""

import threading
from bisect import bisect_left
from typing import Any

BOUNDS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0)

_lock = threading.Lock()
_counts, _seconds = [0] * (len(BOUNDS_S) + 1), [0.0]


def observe(seconds: float, slices: int) -> None:
    """Slices that share a commit share its time."""
    with _lock:
        _counts[bisect_left(BOUNDS_S, seconds / slices)] += slices
        _seconds[0] += seconds


def so_far() -> dict[str, Any]:
    with _lock:
        return {"counts": list(_counts), "seconds": _seconds[0]}
