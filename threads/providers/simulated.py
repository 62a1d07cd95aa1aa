"""A stand-in for a model, for the demo and the tutorials. It understands nothing, and labels all that it says.

It calls the tool that the latest words name, with the arguments that they give, and then repeats the result. A plug-in
can give it a script for threads of its own.
"""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from flowrs.core.config import SIMULATED
from flowrs.core.text import excerpt, from_json, to_json
from threads.machine.own_tools import INJECTED
from threads.machine.reading import STILL_RUNNING
from threads.machine.transcript import Prompt, Reply, Usage
from threads.providers.settings import ModelSettings

LABEL = "(Simulated model)"
MAX_QUOTED_BYTES = 2000  # of a result, or of the list of tools
MAX_READ = 2000  # characters of the words that are searched for names and values
NUMBER = r"(?<![\w.,-])(-?\d{1,18}(?:\.\d{1,18})?)(?![\w-]|[.,]\d)"

Json = dict[str, Any]
Turn = tuple[str, str | None, Json]  # words, and the tool to call with its arguments
Script = Callable[[Json], Turn | None]  # is given a `Prompt` as JSON, and returns None for a thread that is not its own


class Simulated:
    name = SIMULATED
    simulated = True
    output_limit: int | None = None

    def __init__(self, settings: ModelSettings, scripts: Sequence[Script] = ()) -> None:
        self.settings, self._scripts = settings, scripts
        self.window: int | None = settings.window or 200_000

    def discover(self) -> None:
        return None

    def price(self) -> None:
        return None

    def encode(self, prompt: Prompt) -> bytes:
        return to_json(asdict(prompt)).encode()

    def send(self, body: bytes, on_stream: object = None) -> Reply:
        prompt = json.loads(body)
        scripted = (turn for script in self._scripts if (turn := script(prompt)))
        words, tool, arguments = next(scripted, None) or _next_turn(prompt)
        calls = ((tool, to_json(arguments)),) if tool else ()
        return Reply(f"{LABEL} {words}", calls, Usage(len(body) // 4, (len(words) + len(to_json(arguments))) // 4))


def say(words: str) -> Turn:
    return words, None, {}


def _next_turn(prompt: Json) -> Turn:
    """Repeat the results and events that have come since the last reply, and act on the latest words among them."""
    reports, words = [], ""
    for message in _since_the_last_reply(prompt["messages"]):
        if "call_id" in message or message["text"].startswith("[flowRS]"):
            reports.append(excerpt(message["text"], MAX_QUOTED_BYTES))
        elif "calls" not in message:
            words = message["text"].partition("\n\n[flowRS]")[0]  # an attached file follows, and is only data
    reports = ["My last call has no result yet." if each == STILL_RUNNING else each for each in reports]
    answer, tool, arguments = _answer(words, prompt["tools"]) if words else say("")
    return "\n\n".join(filter(None, [*reports, answer])) or "I read no words.", tool, arguments


def _since_the_last_reply(messages: list[Json]) -> list[Json]:
    replies = [
        index
        for index, message in enumerate(messages)
        if "calls" in message and [call["name"] for call in message["calls"]] != [INJECTED]
    ]
    return messages[replies[-1] + 1 :] if replies else messages


def _answer(words: str, tools: list[Json]) -> Turn:
    """Call the tool that the words name. Of several, it is the one with the longest name."""
    mentioned = set(_words_in(words[:MAX_READ].partition("{")[0]))
    if not (named := [tool for tool in tools if mentioned.issuperset(_name_of(tool) or [tool["name"]])]):
        offered = excerpt(", ".join(tool["name"] for tool in tools), MAX_QUOTED_BYTES) or "none"
        return say(f"I only call a tool that your words name. This thread's tools are: {offered}.")
    tool = max(named, key=lambda tool: (len(_name_of(tool)), len(mentioned.intersection(_words_in(tool["name"])))))
    arguments = _arguments_in(words, tool["parameters"].get("properties", {}))
    if missing := [name for name in tool["parameters"].get("required", ()) if name not in arguments]:
        advice = "Name the tool again, and write each argument's name and then its value, or all of them as JSON."
        return say(f"To call {tool['name']}, I also need: {', '.join(missing)}. {advice}")
    return f"I will call {tool['name']}.", tool["name"], arguments


def _words_in(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())


def _name_of(tool: Json) -> list[str]:
    """The words that name a tool. A prefix that only says whose it is, a tool server's or the demo's, is left out."""
    return _words_in(tool["name"].split("__", 1)[-1].removeprefix("demo_"))


def _arguments_in(words: str, properties: Json) -> Json:
    """The JSON object in the words or, if they have none, each value that stands beside its argument's name."""
    with suppress(ValueError):
        return dict(from_json(words[words.index("{") : words.rindex("}") + 1]))
    found = {name: _value_in(words[:MAX_READ], name, schema) for name, schema in properties.items()}
    return {name: value for name, value in found.items() if value is not None}


def _value_in(words: str, name: str, schema: Any) -> Any:
    """Read `order A-17`, `reason: "too late"`, `urgent=true`, `cents 250` or `250 cents`."""
    written = re.escape(name).replace("_", "[_ ]")
    label, types = rf"(?i)\b{written}[\s:=]+", _types_of(schema)
    if types & {"integer", "number"}:
        found = re.search(label + NUMBER, words) or re.search(rf"(?i){NUMBER}\s+{written}\b", words)
        return found and (float(found[1]) if "." in found[1] else int(found[1]))
    if "boolean" in types:
        found = re.search(rf"{label}(true|false)\b", words)
        return found and found[1].lower() == "true"
    found = re.search(rf'{label}(?:"([^"]*)"|(\S*[^\s.,;:!?]))', words)
    return found and (found[2] or found[1])


def _types_of(schema: Any) -> set[str]:
    """The types that a JSON Schema allows, as far as its `type` and its `anyOf` say."""
    if not isinstance(schema, dict):
        return set()
    own = schema.get("type", [])
    return {*([own] if isinstance(own, str) else own)}.union(*map(_types_of, schema.get("anyOf", ())))
