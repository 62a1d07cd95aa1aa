"""The work that leaves a slice. Each runs on a thread of its own, may wait, and ends as one input."""

import json
from typing import Any

from threads.machine.codec import dump_input
from threads.machine.inputs import Failed, Probed, Replied, Result, Ruled
from threads.machine.transcript import Failure
from threads.providers.base import Provider
from toolbox import calls
from toolbox.call import Call
from toolbox.definition import Tool

Landing = tuple[str, dict[str, Any]]


def probe(provider: Provider, key: str) -> Landing:
    failure = provider.discover()
    return dump_input(Failed(key, failure) if failure else Probed(key))


def complete(provider: Provider, key: str, body: bytes, graph: Any) -> Landing:
    outcome = provider.send(body)
    if isinstance(outcome, Failure):
        return dump_input(Failed(key, outcome))
    price = provider.price()
    usd_micros = price.of(outcome.usage) if price and outcome.usage else None
    return dump_input(Replied(key, outcome, usd_micros, provider.name, graph))


def run_tool(tool: Tool, key: str, arguments: str, call: Call) -> Landing:
    answer = calls.run(tool, json.loads(arguments), call)
    return dump_input(Result(key, answer.text, answer.display or None))


def consult(tool: Tool, key: str, arguments: str, call: Call) -> Landing:
    return dump_input(Ruled(key, calls.rule_asks(tool, json.loads(arguments), call)))
