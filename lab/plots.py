"""Each sink of a graph, run for a moment and scaled for a page."""

import math
from dataclasses import dataclass
from typing import Any

from lab.graph.run import run, steps_a_sample
from lab.graph.summary import summarize

WIDTH, HEIGHT = 600, 120
SAMPLES = (1000, 4000)  # a second's worth, within these
MAX_NODE_STEPS = 60_000  # a page waits for this


@dataclass(frozen=True)
class Trace:
    role: str  # before, after or only
    path: str
    summary: dict[str, Any]


@dataclass(frozen=True)
class Plot:
    sink: str
    seconds: float
    low: float
    high: float
    traces: list[Trace]


def plots(documents: dict[str, dict[str, Any]]) -> list[Plot]:
    """`documents` are by role. They share one stretch of time, and each sink's traces share one scale."""
    seconds = min(map(_seconds, documents.values()))
    runs = {role: run(each, max(seconds, 1 / each["rate_hz"])) for role, each in documents.items()}
    found = []
    for sink in dict.fromkeys(name for sinks in runs.values() for name in sinks):
        signals = {role: sinks[sink] for role, sinks in runs.items() if sink in sinks}
        finite = [sample for samples in signals.values() for sample in samples if math.isfinite(sample)]
        low, high = min(finite, default=0), max(finite, default=0)
        traces = [
            Trace(role, _path(samples, low, high), summarize(samples, documents[role]["rate_hz"]))
            for role, samples in signals.items()
        ]
        found.append(Plot(sink, float(f"{seconds:.3g}"), float(f"{low:.3g}"), float(f"{high:.3g}"), traces))
    return found


def _seconds(document: dict[str, Any]) -> float:
    wanted = min(max(document["rate_hz"], SAMPLES[0]), SAMPLES[1])
    return float(max(min(wanted, MAX_NODE_STEPS // steps_a_sample(document)), 1) / document["rate_hz"])


def _path(samples: list[float], low: float, high: float) -> str:
    """Each column keeps its extremes, so that thinning hides no spike. Halves, since the span itself may overflow."""
    span, size, points = high / 2 - low / 2, math.ceil(2 * len(samples) / WIDTH), []
    for start in range(0, len(samples), size):
        column = [
            (sample, start + i) for i, sample in enumerate(samples[start : start + size]) if math.isfinite(sample)
        ]
        for sample, index in sorted({min(column), max(column)}, key=lambda pair: pair[1]) if column else ():
            share = (sample / 2 - low / 2) / span if span else 0.5
            points.append(f"{index / max(len(samples) - 1, 1) * WIDTH:.1f},{(1 - share) * HEIGHT:.1f}")
    return f"M{' '.join(points)}" if points else ""
