"""What programs are written against may only grow. To record what has been added: TEST_SAVE=1 pytest -k only_grown."""

import inspect
import json
import os
from dataclasses import fields
from pathlib import Path

import pytest

import flowrs
from flowrs.cli import public_commands
from flowrs.core.actors import CLIENT
from flowrs.core.config import Config
from rap import catalogue
from threads.machine import own_tools

RECORD = Path(__file__).parent / "interfaces.json"
PROSE = ("description", "summary", "title", "x-spec-enum-id")  # the last is a hash, which changes as an enum grows
LOWER = ("minimum", "exclusiveMinimum", "minLength", "minItems")
UPPER = ("maximum", "exclusiveMaximum", "maxLength", "maxItems")
NARROWING = (*LOWER, *UPPER, "enum", "pattern", "type", "additionalProperties")


def breaks(old, new, path=""):
    """Yield each way in which `new` removes or narrows `old`. A request may require less, a response only more."""
    key = path.rpartition("/")[2]
    if isinstance(old, dict) and isinstance(new, dict):
        if key != "properties":
            yield from (f"{path}/{name} is new" for name in NARROWING if name in new and name not in old)
            is_a_response = path.startswith("/answers")
            if not is_a_response and isinstance(new.get("required"), list) and "required" not in old:
                yield f"{path}/required is new"
            if key == "parameters":
                yield from (f"{path}/{name} is new" for name in new if name not in old and new[name].get("required"))
        for name, value in old.items():
            yield from breaks(value, new[name], f"{path}/{name}") if name in new else [f"{path}/{name} is gone"]
    elif key == "required" and isinstance(old, list):
        if set(old) - set(new) if path.startswith("/answers") else set(new) - set(old):
            yield f"{path} has changed"
    elif isinstance(old, list) and isinstance(new, list):
        yield from (f"{path} has lost {each}" for each in old if all(any(breaks(each, other)) for other in new))
    elif not (new <= old if key in LOWER else new >= old if key in UPPER else new == old):
        yield f"{path} has changed"


def without_prose(value):
    """The schema without its descriptions, and with each list of parameters keyed by name."""
    if isinstance(value, dict):
        if isinstance(value.get("parameters"), list):
            value = value | {"parameters": {each["name"]: each for each in value["parameters"]}}
        return {key: without_prose(each) for key, each in value.items() if not (key in PROSE and isinstance(each, str))}
    return [without_prose(each) for each in value] if isinstance(value, list) else value


def flags(name, command):
    actions = command.create_parser("flowrs", name)._actions
    found = {flag for action in actions for flag in action.option_strings or [action.dest]}
    return sorted(found - command.suppressed_base_arguments - {"-h", "--help", "-v", "--skip-checks"})


def test_the_api_the_tools_and_the_public_names_have_only_grown(api_client, configure):
    configure(FLOWRS_MCP_HTTP_PROFILE="full", FLOWRS_LSL_GATEWAY="127.0.0.1", FLOWRS_PUBLIC_URL="https://a.example")
    api = api_client.ok("GET", "/api/schema")
    shapes = api["components"]["schemas"]
    in_requests = json.dumps([each.get("requestBody") for path in api["paths"].values() for each in path.values()])
    in_requests += json.dumps([shape for name, shape in shapes.items() if f'/{name}"' in in_requests])
    now = without_prose(
        {
            "routes": api["paths"],
            "requests": {name: shape for name, shape in shapes.items() if f'/{name}"' in in_requests},
            "answers": {name: shape for name, shape in shapes.items() if f'/{name}"' not in in_requests},
            "tools": {each["name"]: each["inputSchema"] for each in catalogue.toolset(CLIENT)["tools"]},
            "thread tools": {name: tool.spec(name)["parameters"] for name, tool in own_tools.TOOLS.items()},
            "settings": list(Config.model_fields),
            "commands": {name: flags(name, command) for name, command in public_commands().items()},
            "tool": list(inspect.signature(flowrs.tool).parameters),
            "Call": [each.name for each in fields(flowrs.Call) if each.name in ("id", "thread", "approved_by")],
        }
    )
    for name in ("refund", "lookup", "send_mail", "misbehave"):  # the tests' own
        del now["tools"][name]
    assert list(breaks(json.loads(RECORD.read_text()), now)) == []
    if os.environ.get("TEST_SAVE"):
        sections = {
            section: "{\n" + ",\n".join(f"{json.dumps(key)}: {json.dumps(part[key])}" for key in sorted(part)) + "\n}"
            if isinstance(part, dict)
            else json.dumps(part)
            for section, part in now.items()
        }
        RECORD.write_text("{\n" + ",\n".join(f'"{name}": {text}' for name, text in sections.items()) + "\n}\n")
    assert json.loads(RECORD.read_text()) == now, "Something was added. Record it, so that it is kept too."


@pytest.mark.parametrize(
    ("change", "is_a_break"),
    [
        ({"properties": {"a": {"maximum": 6}, "type": {}}, "required": [], "enum": [1, 2, 3]}, False),
        ({"properties": {}}, True),
        ({"properties": {"a": {"maximum": 4}}}, True),
        ({"properties": {"a": {"maximum": 5, "minimum": 0}}}, True),
        ({"required": ["a", "b"]}, True),
        ({"enum": [1]}, True),
        ({"type": "array"}, True),
    ],
)
def test_a_break_is_distinguished_from_an_addition(change, is_a_break):
    old = {"type": "object", "properties": {"a": {"maximum": 5}}, "required": ["a"], "enum": [1, 2]}
    assert any(breaks(old, old | change)) == is_a_break
