"""What a model reads in place of long lists of numbers."""

import math
from typing import Any

POINTS = 8
MAX_SHOWN_VALUES = 32


def summarize(samples: list[float], rate_hz: float) -> dict[str, Any]:
    """A signal in a few numbers. The statistics cover its finite samples, and None stands for any other value."""
    finite = list(filter(math.isfinite, samples))
    summary: dict[str, Any] = {"samples": len(samples), **_statistics(finite)}
    summary["last"] = _rounded(samples[-1]) if samples else None
    summary["points"] = [[_rounded(index / rate_hz), _rounded(samples[index])] for index in _spread(len(samples))]
    if len(finite) < len(samples):
        first = next(index for index, sample in enumerate(samples) if not math.isfinite(sample))
        summary["diverged_at_s"] = _rounded(first / rate_hz)
    return summary


def for_model(document: Any) -> Any:
    """The document with a count in place of each long list of values."""
    if not isinstance(document, dict) or not isinstance(document.get("nodes"), dict):
        return document
    return {**document, "nodes": {name: _shortened(fields) for name, fields in document["nodes"].items()}}


def _shortened(fields: Any) -> Any:
    values = fields.get("values") if isinstance(fields, dict) else None
    if isinstance(values, list) and len(values) > MAX_SHOWN_VALUES:
        return {**fields, "values": f"({len(values)} values, not shown)"}
    return fields


def _statistics(finite: list[float]) -> dict[str, float | None]:
    if not finite:
        return dict.fromkeys(["min", "max", "mean", "rms"])
    low, high = min(finite), max(finite)
    # Sums are taken relative to the peak, since those of a diverging signal would overflow.
    peak = max(-low, high) or 1.0
    mean = peak * (math.fsum(sample / peak for sample in finite) / len(finite))
    rms = peak * math.sqrt(math.fsum((sample / peak) ** 2 for sample in finite) / len(finite))
    return {"min": _rounded(low), "max": _rounded(high), "mean": _rounded(mean), "rms": _rounded(rms)}


def _spread(length: int) -> list[int]:
    if length <= POINTS:
        return list(range(length))
    return [round(point * (length - 1) / (POINTS - 1)) for point in range(POINTS)]


def _rounded(value: float) -> float | None:
    if not math.isfinite(value):
        return None
    rounded = float(f"{value:.5g}")
    # The very largest floats round up to infinity.
    return rounded if math.isfinite(rounded) else value
