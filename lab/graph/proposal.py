"""When a patch may be proposed, and when it may still be applied."""

from collections.abc import Collection
from typing import Any

from lab.graph import neural
from lab.graph.check import problems
from lab.graph.patch import changes, merge


def faults(document: Any, patch: Any, recordings: Collection[str] = (), ever_marked: Collection[str] = ()) -> list[str]:
    # Whether a patch repeats the neural values must not show, or a guess at them could be tested.
    seen = neural.hidden(document, ever_marked, neural.counted)
    idle = [] if changes(seen, merge(seen, patch)) else ["The patch changes nothing."]
    return problems(merge(document, patch), recordings) or idle


def is_stale(made_on: int, current: int | None) -> bool:
    """A person approves a change to the graph that they were shown, so any later version ends the proposal."""
    return made_on != current
