"""The one path of every call: validate it, gate it, run it."""

import asyncio
import inspect
import logging
from dataclasses import dataclass
from typing import Any

from django.db import transaction
from pydantic_core import to_json

from flowrs.logs import log_bug
from flowrs.text import excerpt, storable
from journal import queue
from toolbox import gate
from toolbox.call import Answer, Call, ToolError
from toolbox.definition import Tool

MAX_RESULT_BYTES = 2**20
RULE_S = 30

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Vetted:
    fault: str | None = None
    gated: bool = False
    shown: dict[str, Any] | None = None
    by_rule: bool = False  # gated unless `rule_asks` says otherwise


def vet(tool: Tool, arguments: dict[str, Any], call: Call) -> Vetted:
    """Runs inside a slice, so it does nothing that could wait."""
    try:
        values = tool.signature.validate(arguments)
        if tool.proposal:
            return Vetted(gated=True, shown=tool.proposal.prepare(call, values))
    except ToolError as error:
        return Vetted(fault=_cause(error))
    if not gate.asks(tool.approval):
        return Vetted()
    shown = {"description": tool.description, "defaults": tool.signature.defaults(arguments)}
    return Vetted(gated=True, shown=shown, by_rule=callable(tool.approval))


def rule_asks(tool: Tool, arguments: dict[str, Any], call: Call) -> bool:
    """Whether the operator's rule wants a person. It may wait, so no slice calls this."""
    assert callable(tool.approval)
    try:
        values = tool.signature.validate(arguments) | _call(tool, call)
        return gate.asks(_awaited(gate.consult(tool.approval, values), RULE_S))
    except BaseException as error:
        log_bug(log, f"The approval rule of {tool.name} failed", error)
        return True


def start_errand(tool: Tool, arguments: dict[str, Any], call: Call) -> None:
    """Runs inside the caller's slice."""
    try:
        with transaction.atomic():
            tool.function(**tool.signature.validate(arguments), **_call(tool, call))
    except ToolError as error:
        queue.post(call.task, "result", {"key": call.key, "text": f"Error: {_cause(error)}"})


def run(tool: Tool, arguments: dict[str, Any], call: Call, limit: int = MAX_RESULT_BYTES) -> Answer:
    """Whatever happens is a result that the model can read."""
    display = []
    try:
        value = _awaited(tool.function(**tool.signature.validate(arguments), **_call(tool, call)), tool.timeout_s)
        if isinstance(value, Answer):
            display, value = value.display, value.text
        text = value if isinstance(value, str) else to_json(value, fallback=str, bytes_mode="base64").decode()
    except BaseException as error:  # sys.exit() and CancelledError too
        if not isinstance(error, ToolError):
            log_bug(log, f"The tool {tool.name} failed", error)
        text = f"Error: {_cause(error)}"
    return Answer(excerpt(storable(text), limit), display)


def _call(tool: Tool, call: Call) -> dict[str, Call]:
    return {tool.signature.call_parameter: call} if tool.signature.call_parameter else {}


def _cause(error: BaseException) -> str:
    return storable(str(error) if isinstance(error, ToolError) else f"{type(error).__name__}: {error}")


def _awaited(value: Any, timeout_s: float) -> Any:
    async def in_time() -> Any:
        try:
            async with asyncio.timeout(timeout_s) as limit:
                return await value
        except TimeoutError:
            if not limit.expired():
                raise
            raise ToolError("this call ran past its deadline and was stopped. It may possibly have happened.") from None

    return asyncio.run(in_time()) if inspect.isawaitable(value) else value
