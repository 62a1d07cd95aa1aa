"""The tools and subscriptions that /rap and /mcp offer a client, under the profile and its token's binding."""

from collections.abc import Collection
from fnmatch import filter as matching
from typing import Any

from flowrs.core.actors import Actor
from flowrs.core.config import config
from toolbox import calls, wired
from toolbox.definition import EventSource, Tool, offers

DEFAULT_DURATION_S = 86_400
MAX_DURATION_S = 30 * 86_400

WORKSPACE = {"type": "string", "description": "The handle that workspace_open gave."}
DURATION = {"type": "number", "exclusiveMinimum": 0, "maximum": MAX_DURATION_S, "default": DEFAULT_DURATION_S}
ASKS = " It waits for a person's approval, which can take days."
MAY_ASK = " Some calls wait for a person's approval, which can take days."


def tools(client: Actor) -> dict[str, Tool]:
    return {name: tool for name, tool in calls.all_tools().items() if offers(tool.profile) and client.may_call(name)}


def event_sources(client: Actor) -> dict[str, EventSource]:
    return {name: each for name, each in wired.event_sources.items() if offers(each.profile) and client.may_call(name)}


def why_refused(client: Actor, name: str) -> str | None:
    """Why the client's binding rules this name out, if it does. It does not say whether there is such a tool."""
    if client.may_call(name):
        return None
    return f"this token is bound, and may not call {name!r}. It calls only: {', '.join(client.tools or ()) or 'none'}."


def binding_warnings(globs: Collection[str]) -> list[str]:
    """A line for each likely mistake in the tools that a token is bound to."""
    client = Actor("client", "", agents=(), tools=tuple(globs))
    its_tools, advice = tools(client), "See `flowrs tools` and FLOWRS_MCP_HTTP_PROFILE."
    names = [*its_tools, *event_sources(client)]
    lines = [
        f"No tool of RAP or MCP matches {glob!r} just now. {advice}" for glob in globs if not matching(names, glob)
    ]
    waits = next((name for name, tool in its_tools.items() if tool.gate != "never" or tool.is_subtask), None)
    if waits and not client.may_call("task_read"):
        lines.append(f"A call of {waits} may wait. To collect its result over MCP, the token also needs task_read.")
    return lines


def describe(tool: Tool) -> dict[str, Any]:
    """A tool's entry in the toolset. An operator's tool may do anything, so only built-in ones count as harmless."""
    schema, is_gated = tool.signature.schema, tool.gate != "never"
    if tool.subject:
        schema = _with(schema, workspace=WORKSPACE)
    if tool.subject == "required":
        schema["required"] = ["workspace", *schema.get("required", ())]
    warning = "" if tool.proposal or not is_gated else MAY_ASK if tool.gate == "rule" else ASKS
    annotations = {
        "readOnly": tool.read_only,
        "destructive": not (tool.read_only or tool.non_destructive),
        "idempotent": tool.read_only,  # a repeatable tool is idempotent only under the same call id
        "longRunning": is_gated or tool.is_subtask,
    }
    return _definition(tool.name, tool.description + warning, schema, annotations)


def toolset(client: Actor) -> dict[str, Any]:
    """The document at /rap/.well-known/rap-toolset."""
    watching = {"readOnly": True, "destructive": False, "idempotent": False, "longRunning": True}
    subscriptions = [
        _definition(name, source.description, _with(source.signature.schema, duration_s=DURATION), watching)
        for name, source in event_sources(client).items()
    ]
    return {
        "name": "flowrs",
        "description": "Tools whose calls survive a restart, and wait for a person where they must.",
        "endpoint": f"{config().public_url}/rap/invoke",
        "tools": [*map(describe, tools(client).values()), *subscriptions],
        "needsMigration": False,
    }


def _with(schema: dict[str, Any], **properties: Any) -> dict[str, Any]:
    return schema | {"properties": properties | schema["properties"]}


def _definition(name: str, description: str, schema: Any, annotations: dict[str, bool]) -> dict[str, Any]:
    return {"name": name, "description": description, "inputSchema": schema, "annotations": annotations}
