"""Long runs of samples in few points."""

import math
from collections.abc import Sequence
from itertools import pairwise

from lab.engines import Message
from lab.engines.twin.limits import CHUNK_SHOWN_POINTS


def outline(samples: Sequence[float]) -> Message:
    finite = list(filter(math.isfinite, samples))
    extremes = {"min": min(finite, default=None), "max": max(finite, default=None)}
    return {**extremes, "points": thinned(samples, CHUNK_SHOWN_POINTS)}


def thinned(samples: Sequence[float], most: int) -> list[float | None]:
    """The least and greatest of each stretch, in their order. Taking every nth sample would lose spikes, and alias."""
    if len(samples) <= most:
        return [sample if math.isfinite(sample) else None for sample in samples]
    stretches = most // 2
    points: list[float | None] = []
    for start, stop in pairwise(len(samples) * edge // stretches for edge in range(stretches + 1)):
        finite = list(filter(math.isfinite, samples[start:stop]))
        points += sorted([min(finite), max(finite)], key=finite.index) if finite else [None, None]
    return points
