"""When a patch may be proposed, and when it may still be applied."""

from typing import Any

from lab.graph.check import problems
from lab.graph.patch import changes, merge


def faults(document: Any, patch: Any) -> list[str]:
    patched = merge(document, patch)
    return problems(patched) or ([] if changes(document, patched) else ["The patch changes nothing."])


def is_stale(made_on: int, current: int | None) -> bool:
    """A person approves a change to the graph that they were shown, so any later version ends the proposal."""
    return made_on != current
