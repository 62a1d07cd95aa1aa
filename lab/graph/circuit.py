"""A sound document wired up in some arithmetic, ready to take one sample at a time."""

from collections.abc import Callable
from typing import Any, Generic

from lab.graph import wiring
from lab.graph.arithmetic import Arithmetic, Cell, S
from lab.graph.kinds import KINDS
from lab.graph.kinds.definition import Node, Recordings, Step


class Circuit(Generic[S]):
    def __init__(self, document: Any, calc: Arithmetic[S], recordings: Recordings) -> None:
        nodes = document["nodes"]
        self.outputs: dict[str, Cell[S]] = {name: calc.cell(0) for name in nodes}
        self._steps: list[tuple[Cell[S], Step[S]]] = []
        self._afterwards: list[Callable[[], None]] = []
        for name in wiring.order(nodes):
            kind = KINDS[nodes[name]["kind"]]
            inputs = [self.outputs[source] for source in wiring.inputs(nodes[name])]
            node = Node(kind.settings(nodes[name]), document["rate_hz"], recordings, inputs, self._afterwards.append)
            self._steps.append((self.outputs[name], kind.build(calc, node)))

    def advance(self) -> None:
        """Put every node's next sample in `outputs`."""
        for output, step in self._steps:
            output.value = step()
        for action in self._afterwards:
            action()
