"""An operator's tools. Each writes a line to the file in TOOL_RUNS as it takes effect, so runs can be counted."""

import asyncio
import json
import os
import time
from pathlib import Path

from flowrs import Call, tool


def runs(path=None):
    path = Path(path or os.environ["TOOL_RUNS"])
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def _took_effect(name, call, **arguments):
    with open(os.environ["TOOL_RUNS"], "a") as file:
        file.write(json.dumps({"tool": name, "id": call.id, "approved_by": call.approved_by, **arguments}) + "\n")


def _wait_while(path):
    deadline = time.monotonic() + 120
    while path and os.path.exists(path) and time.monotonic() < deadline:
        time.sleep(0.02)


@tool(approval=True)
def refund(order: str, cents: int, call: Call) -> str:
    """Refund an order."""
    _took_effect("refund", call, order=order, cents=cents)
    return f"Refunded {cents} on {order}."


@tool(repeatable=True)
def lookup(query: str, call: Call, hold: str = "") -> str:
    """Look something up."""
    _took_effect("lookup", call, query=query)
    _wait_while(hold)
    return f"Found {query}."


@tool
def send_mail(to: str, call: Call, hold: str = "") -> str:
    """Send a mail."""
    _took_effect("send_mail", call, to=to)
    _wait_while(hold)
    return f"Sent to {to}."


@tool(repeatable=True, timeout_s=5)
async def misbehave(how: str, size: int = 0, of: str = "x") -> object:
    """Fail in the way asked."""
    await asyncio.sleep(0)
    if how == "raise":
        raise RuntimeError("the pump is dry")
    if how == "die":
        os._exit(1)
    return {"unstorable": "a\0b\ud800c", "long": of * size, "nothing": ""}[how]
