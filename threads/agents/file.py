"""Reading one agent's file. Whether this server has its models and tools is for `threads/agents/checking.py`."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from flowrs.core import clock
from flowrs.core.text import MAX_AMOUNT, from_json, to_json
from threads.agents import claude_code, cron, front_matter
from threads.agents.definition import Agent, Schedule
from threads.machine import limits
from threads.machine.own_tools import MAX_NAME
from threads.machine.state import DEFAULT_MODEL, FINAL_RESULT
from threads.providers.settings import NAME, all_models
from toolbox import timed_schemas
from toolbox.remote import file as tool_servers

MAX_BYTES = 262_144
BUDGET_KEYS = ("tokens", "usd_micros")
SCHEDULE_KEYS = ("cron", "timezone", "request")


class BadFile(Exception):
    """An agent's file has mistakes. Each argument names one, with its key and its advice."""


def read(path: Path) -> Agent:
    """The agent that a file defines. Raises BadFile."""
    try:
        front, body = front_matter.split(_text_of(path))
        if not front and _meant(first := _key_on(body.lstrip())):
            raise ValueError(f"{first}: Is outside the front matter. Put a line of --- above the keys, and one below.")
        given, notes = _parsed(front)
    except ValueError as error:
        raise BadFile(str(error)) from None
    fields, mistakes, ignored = dict[str, Any](), [], []
    for key, value in given.items():
        if key in _KEYS:
            try:
                if value is not None:
                    fields[_KEYS[key][0]] = _KEYS[key][1](_as_json(value))
            except ValueError as error:
                mistakes.append(f"{key}: {error}")
        elif advice := _meant(str(key), value):
            mistakes.append(f"{str(key)[:80]}: Is no key of an agent. {advice}")
        elif key != "name":
            ignored.append(str(key))
        elif value != path.stem:
            notes.append(f"name: Is ignored. An agent has its file's name, {path.stem}.")
    if mistakes:
        raise BadFile(*mistakes)
    if ignored:
        notes.append(f"These keys mean nothing to flowRS, and are ignored: {_listed(ignored)}.")
    return _in_our_terms(Agent(path.stem, body.strip(), notes=tuple(notes), **fields))


def _text_of(path: Path) -> str:
    if not re.fullmatch(NAME, path.stem):
        raise ValueError("An agent's name is 1 to 64 Latin letters, digits, dots, - and _. Rename the file.")
    try:
        if not path.is_file():
            raise ValueError("Is no file, or is a link that leads nowhere. Remove it.")
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"Is larger than {MAX_BYTES:,} bytes. Shorten it, and let a tool look up the rest.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ValueError(f"Cannot be read: {error.strerror}. Let the server's user read it.") from None
    except UnicodeDecodeError as error:
        raise ValueError(f"Byte {error.start + 1} is not UTF-8 text. Save the file as UTF-8.") from None
    if "\0" in text:
        raise ValueError("Holds a NUL, which is not text. Save the file as UTF-8.")
    if not text.strip():
        raise ValueError("Is empty. Write the agent's instructions in it, or remove it.")
    return text


def _parsed(front: str) -> tuple[dict[Any, Any], list[str]]:
    """The keys, and any note. Claude Code takes a description that is not YAML, and many files have one."""
    try:
        return front_matter.parse(front), []
    except ValueError:
        rest, text = front_matter.take_text(front, "description", _starts_a_key)
        if not text:
            raise
    given = front_matter.parse(rest) | {"description": text.replace("\\n", "\n")}
    return given, ["description: Is not valid YAML, and is read as plain text."]


def _key_on(line: str) -> str:
    found = re.match(r"""[\s"']*([\w-]+)["']? *[:=]""", line)
    return found[1] if found else ""


def _starts_a_key(line: str) -> bool:
    """Whether a line ends a plain description. One that is misspelt or badly indented must not vanish into it."""
    return (key := _key_on(line)) in claude_code.KEYS or bool(_meant(key)) or line.partition(" ")[0] in _KEYS


def _meant(key: str, value: Any = None) -> str | None:
    """The advice for a key that is close to one of ours, or that belongs elsewhere."""
    if key in claude_code.KEYS:
        return None
    if key in (*BUDGET_KEYS, *SCHEDULE_KEYS):
        return f"Indent it under {'budget' if key in BUDGET_KEYS else 'schedule'}."
    if key in ("instructions", "prompt", "system_prompt"):
        return "Write the instructions below the second ---."
    if key in (
        "approval",
        "approvers",
        "requires_approval",
        "needs_approval",
        "requires_confirmation",
    ) and value not in (None, False, "never"):
        return "A gate belongs to the tool. Write @tool(approval=True), or `approval` in its server's entry."
    if key in ("output_type", "result_type", "response_format", "response_model"):
        return "Write output_schema, with a JSON Schema."
    ours = {each.lower(): each for each in _KEYS}
    close = get_close_matches(key[:80].lower(), ours, 1, 0.8)
    return f"Write {ours[close[0]]}." if close else None


def _as_json(value: Any) -> Any:
    try:
        return from_json(to_json(value))
    except (TypeError, ValueError) as error:
        raise ValueError(f"Holds a value that JSON has not ({error}). Use text, numbers, lists and keys.") from None


def _listed(names: Collection[str]) -> str:
    return ", ".join(name[:80] for name in names)


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("Must be text. Put it in quotes.")
    return value.strip()


def _names(value: Any) -> tuple[str, ...]:
    if isinstance(value, str):  # a comma in brackets, as in Claude Code's Agent(a, b), divides nothing
        value = filter(None, map(str.strip, re.findall(r"(?:\([^()]*\)|[^,])+", value)))
    elif not (isinstance(value, list) and all(isinstance(name, str) and name.strip() for name in value)):
        raise ValueError('Must be a name or a list of names, such as [first, "second"].')
    names = tuple(dict.fromkeys(map(str.strip, value)))
    if any(len(name) > MAX_NAME for name in names):
        raise ValueError(f"A name has at most {MAX_NAME} characters. Put a comma between two names.")
    return names


def _subscriptions(value: Any) -> tuple[str, ...]:
    if len(names := _names(value)) > limits.SUBSCRIPTIONS:
        raise ValueError(f"A thread has {limits.SUBSCRIPTIONS} at most. Send several kinds of event under one name.")
    return names


def _mapping(value: Any, keys: Collection[str], example: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"Must hold keys, as in {example}.")
    for key in value:
        if key not in keys:
            close = get_close_matches(key[:80].lower(), keys, 1)
            advice = f"Write {close[0]}." if close else f"Its keys are: {', '.join(keys)}."
            hint = " Between braces, a comma ends a value that has no quotes." if value[key] is None else ""
            raise ValueError(f"Has no key {key[:80]!r}. {advice}{hint}")
    return value


def _budget(value: Any) -> dict[str, int]:
    for key, amount in _mapping(value, BUDGET_KEYS, "{tokens: 100000}").items():
        if type(amount) not in (int, float) or amount % 1 or not 1 <= amount <= MAX_AMOUNT:
            example = "100000" if key == "tokens" else "500000 for $0.50"
            raise ValueError(f"{key}: Must be a whole number from 1 to {MAX_AMOUNT}, such as {example}.")
    return {key: int(amount) for key, amount in value.items()}


def _schedule(value: Any) -> Schedule:
    example = '{cron: "0 2 * * *", timezone: Europe/Berlin, request: Check the refunds.}'
    given = {"timezone": "UTC"} | _mapping(value, SCHEDULE_KEYS, example)
    for key in SCHEDULE_KEYS:
        if not (isinstance(given.get(key), str) and given[key].strip()):
            raise ValueError(f"{key}: Must be given as text, as in {example}.")
    schedule = Schedule(**{key: text.strip() for key, text in given.items()})
    if len(schedule.cron.split()) != 5:  # cronsim would take the first of six for seconds
        fields = "minute, hour, day of the month, month and day of the week"
        raise ValueError(f'cron: Must have five fields, as in "0 2 * * *": {fields}.')
    for key, part in (("timezone", replace(schedule, cron="0 0 * * *")), ("cron", schedule)):
        try:
            cron.next_run(part, clock.now())
        except ValueError as error:
            raise ValueError(f"{key}: {error}.") from None
    return schedule


# For each key of a file: the field of `Agent` that it sets, and what reads its value or raises ValueError.
_KEYS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "description": ("description", _text),
    "model": ("models", _names),
    "tools": ("tools", _names),
    "disallowedTools": ("disallowed_tools", _names),
    "budget": ("budget", _budget),
    "subscriptions": ("subscriptions", _subscriptions),
    "output_schema": ("output_schema", timed_schemas.check_schema),
    "schedule": ("schedule", _schedule),
}


def _in_our_terms(agent: Agent) -> Agent:
    """Replace or leave out the models and tools that are Claude Code's, with a note."""
    servers, notes = tool_servers.current().servers, list(agent.notes)
    if aliases := [name for name in agent.models if claude_code.is_model(name) and name not in all_models()]:
        notes.append(f"model: {_listed(aliases)} is Claude Code's name, and means {DEFAULT_MODEL} here.")
    models = dict.fromkeys(DEFAULT_MODEL if name in aliases else name for name in agent.models)
    tools = [claude_code.translated(name, servers) for name in agent.tools]
    if foreign := claude_code.tools_among(tools, servers):
        notes.append(f"tools: These are Claude Code's, and are ignored: {_listed(foreign)}.")
    left_out = {*foreign, FINAL_RESULT}  # which comes with an output schema
    return replace(
        agent,
        models=tuple(models) or (DEFAULT_MODEL,),
        tools=tuple(name for name in tools if name not in left_out),
        disallowed_tools=tuple(claude_code.translated(name, servers) for name in agent.disallowed_tools),
        notes=tuple(notes),
    )
