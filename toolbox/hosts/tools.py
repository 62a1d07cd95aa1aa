"""The operator's tools as the server sees them. Whatever needs their code is a request to a tool host."""

import logging
from dataclasses import fields
from datetime import UTC, datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from django.db import connection

from flowrs.core import tracing
from flowrs.core.config import config
from flowrs.core.text import sanitised
from flowrs_sdk import Call, ToolError
from flowrs_sdk.signature import Parameters
from review.quorum import Terms
from toolbox.call import Answer, TaskCall
from toolbox.definition import Tool
from toolbox.hosts import current
from toolbox.hosts.link import CutOff, Link, NoHost

HOST_WAIT_S = 60  # for a host to take a call, which covers starting a new one
RULE_TIMEOUT_S = 30
VALIDATION_TIMEOUT_S = 15
VALIDATION_ATTEMPTS = 3  # its host may crash through another call's fault

log = logging.getLogger(__name__)


class CannotValidate(Exception):
    """No host could say whether some arguments are valid. The message says why."""


def tools() -> dict[str, Tool]:
    return _tools_in(link := current.link(), link.listing_version()) if config().tools else {}


def source_files() -> set[Path]:
    return {Path(tool.file) for tool in tools().values()}


@lru_cache(maxsize=1)
def _tools_in(link: Link, version: int) -> dict[str, Tool]:
    return {each["name"]: _tool(**each) for each in link.listing(version)}


def _tool(
    name: str, description: str, schema: dict[str, Any], approval: str, terms: dict[str, Any], **options: Any
) -> Tool:
    groups: dict[str, Any] = {key: tuple(terms[key]) for key in ("approvers", "escalate_to")}
    asks = partial(_rule_asks, name) if approval == "rule" else approval != "never"
    return Tool(name, description, HostedParameters(name, schema), None, asks, terms=Terms(**terms | groups), **options)


class HostedParameters(Parameters):
    """Parameters that only a host can validate. `describe` and `bind` wait for one, and may raise CannotValidate."""

    call_parameter = "call"

    def __init__(self, tool: str, schema: dict[str, Any], timeout_s: float = VALIDATION_TIMEOUT_S) -> None:
        self.tool, self.schema, self._timeout_s = tool, schema, timeout_s

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Check nothing. The host validates the arguments of every request."""
        return {"arguments": arguments}

    def describe(self, keywords: dict[str, Any]) -> dict[str, Any]:
        return dict(self._ask("resolve", **keywords))

    def bind(self, arguments: dict[str, Any], shown: dict[str, Any] | None) -> dict[str, Any]:
        if shown is not None:
            self._ask("bind", arguments=arguments, seen=shown)
        return self.validate(arguments)

    def _ask(self, action: str, **message: Any) -> Any:
        for _ in range(VALIDATION_ATTEMPTS):
            try:
                reply = _request(self._timeout_s, action=action, tool=self.tool, **message)
            except NoHost:
                raise CannotValidate("no tool host is running") from None
            except CutOff as cut_off:
                if cut_off.reason == "deadline":
                    raise CannotValidate("the tool's validators did not finish in time") from None
            else:
                return _value_of(reply, f"Validating the arguments of {self.tool}")
        raise CannotValidate("the tool host crashed each time that it tried")


def run(tool: Tool, arguments: dict[str, Any], call: TaskCall, limit: int) -> Answer:
    """Have a host run a tool. Raises ToolError, or CutOff."""
    sent_as = {"passed_gate": call.passed_gate, "is_resend": call.is_resend, "traceparent": tracing.current()}
    try:
        reply = _request(tool.timeout_s, action="run", limit=limit, **sent_as, **_about(tool.name, arguments, call))
    except NoHost:
        raise ToolError("no tool host took this call in time, so it did not run.") from None
    if ran := reply.get("ran"):
        times = (datetime.fromtimestamp(ran[each], UTC) for each in ("from", "until"))
        tracing.past_span(f"tool_host {tool.name}", {"gen_ai.tool.name": tool.name}, *times)
    result = _value_of(reply, f"The tool {tool.name}, in call {call.id} of {call.task},")
    return Answer(result["text"], whole_size=result["size"])


def _rule_asks(tool: str, arguments: dict[str, Any], call: TaskCall) -> bool:
    try:
        reply = _request(RULE_TIMEOUT_S, action="rule", **_about(tool, arguments, call))
        return _value_of(reply, f"The approval rule of {tool}") is not False
    except (NoHost, CutOff, ToolError):
        return True


def _about(tool: str, arguments: dict[str, Any], call: TaskCall) -> dict[str, Any]:
    public = {field.name: getattr(call, field.name) for field in fields(Call)}
    return {"tool": tool, "arguments": arguments, "seen": call.approved_arguments, "call": public}


def _request(timeout_s: float, **message: Any) -> dict[str, Any]:
    assert not connection.in_atomic_block, "the operator's code may wait, so no transaction may be open"
    return current.link().request(message, HOST_WAIT_S, timeout_s)


def _value_of(reply: dict[str, Any], what: str) -> Any:
    """The value in a host's reply. Raises ToolError, after logging the failure if it was not an expected one."""
    if "trace" in reply:
        log.error("%s failed with %s", what, reply["trace"])
    if "error" in reply:
        raise ToolError(sanitised(reply["error"]))
    return reply["value"]
