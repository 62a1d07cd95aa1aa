"""Signals as a PNG, for a runtime that shows its model images."""

import io
import math
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from journal import artefacts
from lab import plots

MAX_SIGNALS = 8
LEFT, TOP, GAP = 70, 22, 20
INK, LINE, TRACE = "#1b1c22", "#c9cbd4", "#4f46e5"


def keep(task: str, signals: Mapping[str, Sequence[float | None]], seconds: float) -> dict[str, Any]:
    """The segment of a result's display that shows it."""
    return {"type": "image", "artefact": artefacts.keep(task, "plot.png", "image/png", _png(signals, seconds))}


def _png(signals: Mapping[str, Sequence[float | None]], seconds: float) -> bytes:
    from PIL import Image, ImageDraw  # in the lab extra

    shown, row = list(islice(signals.items(), MAX_SIGNALS)), TOP + plots.HEIGHT + GAP
    image = Image.new("RGB", (LEFT + plots.WIDTH + 10, row * len(shown)), "white")
    draw = ImageDraw.Draw(image)
    for number, (name, values) in enumerate(shown):
        samples = [math.nan if value is None else value for value in values]
        low, high = plots.extremes(samples)
        top, bottom, right = number * row + TOP, number * row + TOP + plots.HEIGHT, LEFT + plots.WIDTH
        draw.line([(LEFT, top), (LEFT, bottom), (right, bottom)], LINE)
        draw.line([(LEFT + x, top + y) for x, y in plots.points(samples, low, high)], TRACE, 2)
        draw.text((LEFT, top - 6), name, INK, anchor="ls")
        draw.text((LEFT - 6, top), f"{high:.3g}", INK, anchor="rt")
        draw.text((LEFT - 6, bottom), f"{low:.3g}", INK, anchor="rs")
        draw.text((right, bottom + 4), f"{seconds:g} s", INK, anchor="rt")
    image.save(encoded := io.BytesIO(), "PNG")
    return encoded.getvalue()
