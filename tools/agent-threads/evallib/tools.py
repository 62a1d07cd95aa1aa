"""The scenarios' tools, as FLOWRS_TOOLS loads them."""

from typing import Any

from flowrs import tool

bench: dict[str, Any] = {"answer": None, "erased": 0}


@tool
def run_tests() -> Any:
    """Run the tests."""
    return bench["answer"]


@tool
def calibrate(board: str) -> Any:
    """Calibrate a board."""
    return bench["answer"]


@tool
def measure(board: str) -> Any:
    """Measure a board's voltage."""
    return bench["answer"]


@tool
def self_test(board: str) -> Any:
    """Test a board."""
    return bench["answer"]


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
    bench["erased"] += 1
    return "Erased."
