"""Changes to a graph, each asked for with and without an unrelated event."""

import math
from typing import Any

from evallib.scenario import Scenario
from flowrs.core.text import merge
from lab.graph.run import RunRefused, run

SETS = ("edit", "edit with an event")
EVENT = {"room_celsius": 21.5}
SECONDS = 1
GRAPH = {
    "rate_hz": 200,
    "nodes": {
        "wave": {"kind": "sine", "hz": 5},
        "amp": {"kind": "gain", "in": "wave", "k": 2},
        "smooth": {"kind": "lowpass", "in": "amp", "cutoff_hz": 40},
        "out": {"kind": "scope", "in": "smooth"},
    },
}
# What is asked, and the nodes of one patch that does it.
CASES = {
    "cutoff": ("Lower the cutoff to 10 Hz.", {"smooth": {"cutoff_hz": 10}}),
    "gain": ("Make the gain 3.", {"amp": {"k": 3}}),
    "frequency": ("Make the wave 8 Hz.", {"wave": {"hz": 8}}),
    "shape": ("Make the wave a square.", {"wave": {"kind": "square"}}),
    "two fields": ("Halve the gain and double the wave's frequency.", {"amp": {"k": 1}, "wave": {"hz": 10}}),
    "remove": ("Remove the filter.", {"smooth": None, "out": {"in": "amp"}}),
    "clamp": (
        "Clamp the output from -1 to 1.",
        {"limit": {"kind": "clamp", "in": "smooth", "low": -1, "high": 1}, "out": {"in": "limit"}},
    ),
    "rectify": (
        "Take the absolute value before the filter.",
        {"size": {"kind": "abs", "in": "amp"}, "smooth": {"in": "size"}},
    ),
}


def draw(name: str) -> list[Scenario]:
    """Return one scenario for each change."""
    return [
        Scenario(
            name,
            number,
            f"{change} Call graph_check with the patch first. When it has passed, call graph_propose.",
            ("graph_check", patch := {"patch": {"nodes": nodes}}),
            "graph_propose",
            [] if name == SETS[0] else [EVENT],
            wanted=patch | {"reason": change},
            mistakes={"its graph gives another output": {"patch": {"nodes": {"amp": {"k": 9}}}, "reason": change}},
            graph=GRAPH,
            name=case,
        )
        for number, (case, (change, nodes)) in enumerate(CASES.items())
    ]


def gives_same_output(patch: Any, reference: Any) -> bool:
    """Whether two patches give the graph the same output, so that any valid patch with the wanted effect passes."""
    try:
        got, wanted = (run(merge(GRAPH, each), SECONDS).get("out", []) for each in (patch, reference))
    except RunRefused:
        return False
    return len(got) == len(wanted) and all(math.isclose(*pair, abs_tol=1e-9) for pair in zip(got, wanted, strict=True))
