"""Which nodes must be computed before which, within one sample."""

from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from lab.graph.kinds import KINDS

Nodes = Mapping[str, Mapping[str, Any]]


def inputs(fields: Mapping[str, Any]) -> list[str]:
    given = fields.get("in")
    return [name for name in (given if isinstance(given, list) else [given]) if isinstance(name, str)]


def order(nodes: Nodes) -> list[str]:
    return list(TopologicalSorter(_needs(nodes)).static_order())


def loops(nodes: Nodes) -> Iterator[list[str]]:
    """Loops with no delay that share no node, each in the signal's direction and ending where it starts."""
    needs = _needs(nodes)
    while True:
        try:
            TopologicalSorter(needs).prepare()
        except CycleError as error:
            loop: list[str] = error.args[1]
            yield loop
            needs = {name: needed for name, needed in needs.items() if name not in loop}
        else:
            return


def _needs(nodes: Nodes) -> dict[str, list[str]]:
    return {name: [] if KINDS[fields["kind"]].lags else inputs(fields) for name, fields in nodes.items()}
