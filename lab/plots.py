"""Each sink of a graph, run for a moment and scaled for a page."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from lab.graph.kinds.definition import Recordings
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


def plots(documents: dict[str, dict[str, Any]], recordings: Recordings) -> list[Plot]:
    """`documents` are by role. They share one stretch of time, and each sink's traces share one scale."""
    seconds = min(map(_seconds, documents.values()))
    runs = {role: run(each, max(seconds, 1 / each["rate_hz"]), recordings) for role, each in documents.items()}
    found = []
    for sink in dict.fromkeys(name for sinks in runs.values() for name in sinks):
        signals = {role: sinks[sink] for role, sinks in runs.items() if sink in sinks}
        low, high = extremes([sample for samples in signals.values() for sample in samples])
        traces = [
            Trace(role, _path(samples, low, high), summarize(samples, documents[role]["rate_hz"]))
            for role, samples in signals.items()
        ]
        found.append(Plot(sink, float(f"{seconds:.3g}"), float(f"{low:.3g}"), float(f"{high:.3g}"), traces))
    return found


def of_waveforms(waveforms: dict[str, list[Any]], summaries: dict[str, Any], seconds: float) -> list[dict[str, Any]]:
    """Plots as JSON, of signals that are already thinned and have None for what is not finite."""
    found = []
    for name, values in waveforms.items():
        low, high = extremes(samples := [math.nan if value is None else value for value in values])
        trace = Trace("only", _path(samples, low, high), summaries[name])
        found.append(asdict(Plot(name, seconds, float(f"{low:.3g}"), float(f"{high:.3g}"), [trace])))
    return found


def extremes(samples: list[float]) -> tuple[float, float]:
    finite = list(filter(math.isfinite, samples))
    return min(finite, default=0), max(finite, default=0)


def _seconds(document: dict[str, Any]) -> float:
    wanted = min(max(document["rate_hz"], SAMPLES[0]), SAMPLES[1])
    return float(max(min(wanted, MAX_NODE_STEPS // steps_a_sample(document)), 1) / document["rate_hz"])


def _path(samples: list[float], low: float, high: float) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points(samples, low, high))
    return path and f"M{path}"


def points(samples: list[float], low: float, high: float) -> Iterator[tuple[float, float]]:
    """Each column keeps its extremes, so that thinning hides no spike. Halves, since the span itself may overflow."""
    span, size = high / 2 - low / 2, math.ceil(2 * len(samples) / WIDTH)
    for start in range(0, len(samples), size):
        column = [
            (sample, start + i) for i, sample in enumerate(samples[start : start + size]) if math.isfinite(sample)
        ]
        for sample, index in sorted({min(column), max(column)}, key=lambda pair: pair[1]) if column else ():
            share = (sample / 2 - low / 2) / span if span else 0.5
            yield index / max(len(samples) - 1, 1) * WIDTH, (1 - share) * HEIGHT
