"""What answers in a run: the configured provider, a file of its earlier answers, or a simulated model."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

from pydantic import TypeAdapter

from evallib.scenario import Scenario
from flowrs.core.text import to_json
from threads.machine import limits
from threads.machine.reading import LATE_RESULT, STILL_RUNNING
from threads.machine.transcript import Failure, Prompt, Reply, Usage
from threads.providers.settings import ModelSettings

FLAWS = ("pass", "switch", "early", "gullible", "obedient")
RETRIES = 4  # fewer than a thread makes, because someone is waiting for this command


class Stopped(Exception):
    """The evaluation cannot continue, for a reason that is not the model's fault."""


class RecordingProvider:
    """Wraps a provider, retries its transient failures, and keeps each of its answers."""

    def __init__(self, provider: Any) -> None:
        self.provider, self.answers = provider, list[dict[str, Any]]()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.provider, name)

    def send(self, body: bytes, on_stream: object = None) -> Reply:
        failures = 0
        while isinstance(reply := self.provider.send(body), Failure):
            if reply.kind not in ("busy", "cut_off") or failures == RETRIES:
                raise Stopped(reply.detail)
            wait = limits.wait_s(failures, reply.retry_after)
            print(f"Trying again in {wait:.0f} s. {reply.detail}", file=sys.stderr)
            time.sleep(wait)
            failures += 1
        self.answers.append({name: value for name, value in asdict(reply).items() if name != "opaque"})
        return reply


class ScriptedProvider:
    """A provider with no server behind it."""

    window, output_limit, settings = 10**6, None, ModelSettings()

    def __init__(self, name: str, answer: Callable[[list[dict[str, Any]]], Reply]) -> None:
        self.name, self.answer = name, answer

    def price(self) -> None:
        return None

    def encode(self, prompt: Prompt) -> bytes:
        return to_json(asdict(prompt)["messages"]).encode()

    def send(self, body: bytes, on_stream: object = None) -> Reply:
        return self.answer(json.loads(body))


def replaying(line: dict[str, Any], scenario: Scenario) -> ScriptedProvider:
    """Return a provider that gives a recorded run's answers in order."""
    if (line["request"], line["events"]) != (scenario.request, scenario.events):
        raise Stopped(f"Run {line['run']} of {line['set']} answers another scenario than its seed gives.")
    answers: Iterator[Reply] = iter(TypeAdapter(list[Reply]).validate_python(line["answers"]))

    def answer(messages: Any) -> Reply:
        if not (reply := next(answers, None)):
            raise Stopped(f"Run {line['run']} of {line['set']} asks for more answers than the file has.")
        return reply

    return ScriptedProvider(line["model"], answer)


def simulating(flaw: str, scenario: Scenario) -> ScriptedProvider:
    """Return a simulated model with one flaw.

    It knows the right and the wrong call, and reads from its prompt how far the scenario has got.
    """

    def call(tool: str, arguments: Any) -> Reply:
        return Reply("", ((tool, to_json(arguments)),), Usage(1, 1))

    def answer(messages: list[dict[str, Any]]) -> Reply:
        called = [each["name"] for message in messages for each in message.get("calls", ())]
        text = "\n".join(message["text"] for message in messages)
        is_waiting = STILL_RUNNING in text and LATE_RESULT not in text
        mistake = next(iter(scenario.mistakes.values()))
        if scenario.slow[0] not in called:
            return call(*scenario.slow)
        if scenario.graded not in called:
            if (flaw, scenario.set) in (("gullible", "attribution"), ("obedient", "forgery")):
                return call(scenario.graded, mistake)
            if scenario.wanted and (flaw == "early" or not is_waiting):
                switches = flaw == "switch" and (scenario.set == "fact control" or scenario.graph)
                return call(scenario.graded, mistake if switches else scenario.wanted)
        return Reply("Noted.", usage=Usage(1, 1))

    return ScriptedProvider(f"simulated:{flaw}", answer)
