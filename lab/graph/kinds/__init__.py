"""Every kind of node. The check, the run and the tools' descriptions all come from this table."""

from lab.graph.kinds.definition import Kind
from lab.graph.kinds.instant import INSTANT, SINKS
from lab.graph.kinds.sources import SOURCES
from lab.graph.kinds.stateful import STATEFUL

KINDS = SOURCES | INSTANT | STATEFUL | SINKS


def reference() -> str:
    """The kinds and their parameters, short enough to go into every request to a model."""
    groups = {"Sources": SOURCES, 'Steps ("in": a node\'s name)': INSTANT | STATEFUL, 'Sinks ("in" too)': SINKS}
    lines = [
        f"{title}: {' '.join(_signature(name, kind) for name, kind in kinds.items())}"
        for title, kinds in groups.items()
    ]
    return "\n".join([*lines, "A loop needs a delay. phase is in radians."])


def _signature(name: str, kind: Kind) -> str:
    parts = ["in:[names]"] if kind.inputs == "list" else []
    parts += [key if each.default is None else f"{key}={each.default:g}" for key, each in kind.parameters.items()]
    between = "|" if any(each.alternative for each in kind.parameters.values()) else ","
    return f"{name}({between.join(parts)})" if parts else name
