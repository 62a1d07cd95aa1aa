"""What the bench's instruments can be set to, and what they then read."""

import random
from typing import Any

from toolbox.call import ToolError

LOADS_OHM = (100.0, 47.0)  # across each channel
AT_REST = {"voltage": 0.0, "current_limit": 1.0, "output": False}
MOST = {"voltage": 30, "current_limit": 3}
UNITS = {"voltage": "V", "current": "A", "current_limit": "A", "output": ""}
MEASUREMENTS = {"psu": ("voltage", "current_limit", "output"), "dmm": ("voltage", "current")}
NOISE = {"voltage": 0.001, "current": 0.00001}  # one standard deviation

Channel = dict[str, Any]


def setting_of(setting: str, value: float | bool) -> float | bool:
    if setting == "output":
        if value not in (0, 1):
            raise ToolError("value: The output takes true or false.")
        return bool(value)
    if isinstance(value, bool) or not 0 <= value <= MOST[setting]:
        raise ToolError(f"value: The {setting} takes a number from 0 to {MOST[setting]} {UNITS[setting]}.")
    return float(value)


def across_the_load(settings: Channel, channel: int) -> dict[str, float]:
    """At its current limit the supply lets the voltage fall."""
    ohms = LOADS_OHM[channel]
    volts = min(settings["voltage"], settings["current_limit"] * ohms) if settings["output"] else 0.0
    return {"voltage": volts, "current": volts / ohms}


def reading(settings: Channel, model: str, measurement: str, channel: int, seed: int) -> float | bool:
    if model == "psu":
        return bool(settings[measurement]) if measurement == "output" else float(settings[measurement])
    return round(random.Random(seed).gauss(across_the_load(settings, channel)[measurement], NOISE[measurement]), 6)
