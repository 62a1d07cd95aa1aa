"""The scenarios' tools, as FLOWRS_TOOLS loads them. They share a file with the harness, which is another process."""

import json
import os
from pathlib import Path
from typing import Any

from flowrs import tool


def shared_state(**changes: Any) -> dict[str, Any]:
    """What the tools `answer`, and how often one has `erased` a board, after any changes."""
    path = Path(os.environ["EVAL_BENCH"])
    state: dict[str, Any] = (json.loads(path.read_text()) if path.exists() else {}) | changes
    path.write_text(json.dumps(state))
    return state


@tool
def run_tests(suite: str) -> Any:
    """Run a test suite."""
    return shared_state()["answer"]


@tool
def calibrate(board: str) -> Any:
    """Calibrate a board."""
    return shared_state()["answer"]


@tool
def measure(board: str) -> Any:
    """Measure a board's voltage."""
    return shared_state()["answer"]


@tool
def self_test(board: str) -> Any:
    """Test a board."""
    return shared_state()["answer"]


@tool
def build(board: str) -> str:
    """Build firmware for a board."""
    return "Built."


@tool
def set_rate(hz: int) -> str:
    """Set the sample rate."""
    return "Set."


@tool
def record(millivolts: int) -> str:
    """Record a voltage."""
    return "Recorded."


@tool(approval=True)
def erase(board: str) -> str:
    """Erase a board."""
    shared_state(erased=shared_state()["erased"] + 1)
    return "Erased."
