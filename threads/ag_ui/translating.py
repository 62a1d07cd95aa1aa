"""From a thread's updates to the events of one run. Nothing here reads a clock or a database.

A client keeps its own list of messages and builds on it from events. No event takes words back, so wherever its list
departs from the thread's history, a snapshot replaces it.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from flowrs.core.text import to_json

Event = dict[str, Any]
Message = dict[str, Any]

PROTOCOL_VERSION = "1.0"
ROLES = ("user", "assistant", "tool")  # those that a history has


def thread_of(message_id: str) -> str | None:
    """The thread that gave a message this id, or None if a client chose it."""
    found = re.fullmatch(r"(th-[0-9a-f]{20})-(reply|entry)-[0-9]+", message_id)
    return found[1] if found else None


def success() -> Event:
    return {"type": "RUN_FINISHED", "outcome": {"type": "success"}}


def interrupted(interrupts: list[dict[str, Any]]) -> Event:
    return {"type": "RUN_FINISHED", "outcome": {"type": "interrupt", "interrupts": interrupts}}


def error(code: str, message: str) -> Event:
    return {"type": "RUN_ERROR", "code": code, "message": message}


class Translator:
    """Takes a thread's updates from its first entry. A `state` update has the `last_event`, once the run is over."""

    def __init__(self, thread: str, run: dict[str, Any], accepted: Collection[str], first_id: str | None) -> None:
        """`accepted` has the ids of the run's messages that the thread has, and `first_id` that of its first words."""
        self._thread, self._first_id = thread, first_id
        self._run_ids = {name: run[name] for name in ("threadId", "runId")}
        self._sent = {each["id"]: each for each in run["messages"] if each["role"] in ROLES}
        # The client's words that no entry holds yet. A snapshot must not take them from it.
        self._queued = {id: _user(id, each.get("content")) for id, each in self._sent.items() if id in accepted}
        new = (id for id, each in self._sent.items() if each["role"] == "user" and not thread_of(id))
        self._refused = [id for id in new if id not in accepted]
        self._history: list[Message] = []
        self._replies, self._draft = 0, ""
        self._result: dict[str, Any] | None = None
        self._has_caught_up = self.is_over = False

    def start(self) -> list[Event]:
        refused = [{"type": "CUSTOM", "name": "refused", "value": {"messageIds": self._refused}}]
        return [
            {"type": "RUN_STARTED", **self._run_ids, "protocolVersion": PROTOCOL_VERSION},
            *(refused if self._refused else ()),
        ]

    def take(self, updates: Iterable[tuple[str, dict[str, Any]]]) -> list[Event]:
        events: list[Event] = []
        for kind, data in updates:
            if kind == "entry":
                events += self._entry(data)
            elif kind == "delta":
                events += self._delta(data["text"])
            elif kind == "reset":
                events += self._withdraw_draft()
            else:
                events += () if self._has_caught_up else self._catch_up()
                events += self.end(data["last_event"]) if data["last_event"] else ()
        return events

    def end(self, last: Event) -> list[Event]:
        self.is_over = True
        result = {"result": self._result} if last == success() and self._result is not None else {}
        return [*self._withdraw_draft(), last | result | (self._run_ids if "outcome" in last else {})]

    @property
    def _reply_id(self) -> str:
        """The id of the next reply. It counts replies, since a draft has no seq yet."""
        return f"{self._thread}-reply-{self._replies + 1}"

    def _message(self, entry: dict[str, Any]) -> Message | None:
        id = f"{self._thread}-entry-{entry['seq']}"
        if entry["kind"] == "words":
            id = (self._first_id if entry["seq"] == 1 else entry.get("id")) or id
            parts = self._sent.get(id, {}).get("content")  # an entry has no files' bytes, so the client's copy stands
            return _user(id, parts if isinstance(parts, list) else entry["text"])
        if entry["kind"] == "result":
            return {"id": id, "role": "tool", "toolCallId": entry["call"], "content": entry["text"]}
        if entry["kind"] == "completion" and (entry["text"].strip() or entry.get("calls")):
            calls = {"toolCalls": list(map(_call, entry["calls"]))} if entry.get("calls") else {}
            return {"id": self._reply_id, "role": "assistant", "content": entry["text"], **calls}
        return None

    def _entry(self, entry: dict[str, Any]) -> Iterator[Event]:
        message, written = self._message(entry), ""
        if entry["kind"] == "completion":
            if not (message and message["content"].startswith(self._draft)):
                yield from self._withdraw_draft()
            written, self._draft = self._draft, ""
        if not message:
            return
        self._history.append(message)
        self._replies += message["role"] == "assistant"
        self._result = None if entry["kind"] == "words" else entry.get("value", self._result)
        if not self._queued.pop(message["id"], None) and self._has_caught_up:
            yield from _events_of(message, written)

    def _delta(self, text: str) -> Iterator[Event]:
        if not self._draft:
            yield {"type": "TEXT_MESSAGE_START", "messageId": self._reply_id, "role": "assistant"}
        self._draft += text
        yield {"type": "TEXT_MESSAGE_CONTENT", "messageId": self._reply_id, "delta": text}

    def _withdraw_draft(self) -> Iterator[Event]:
        if self._draft:
            self._draft = ""
            yield {"type": "TEXT_MESSAGE_END", "messageId": self._reply_id}
            yield _snapshot([*self._history, *self._queued.values()])

    def _catch_up(self) -> Iterator[Event]:
        """Correct the client's list as far as its last message, and send as events what the history has after that."""
        self._has_caught_up, sent = True, list(self._sent.values())
        ends = (index + 1 for index, each in enumerate(self._history) if each["id"] in self._sent)
        end = len(self._history) if self._queued else max(ends, default=0)
        due = [*self._history[:end], *self._queued.values()]
        contents = _contents(due)
        kept = [id for id in _order(sent) if id in contents]
        if kept != _order(due)[: len(kept)]:
            yield _snapshot([])  # a client adds a snapshot's new messages at its end, wherever they belong
            sent = []
        if _contents(sent) != contents:
            yield _snapshot(due)
        for message in self._history[end:]:
            yield from _events_of(message)


def _user(id: str, content: Any) -> Message:
    return {"id": id, "role": "user", "content": content}


def _call(call: dict[str, Any]) -> dict[str, Any]:
    function = {"name": call["tool"], "arguments": to_json(call["arguments"])}
    return {"id": call["id"], "type": "function", "function": function}


def _snapshot(messages: list[Message]) -> Event:
    return {"type": "MESSAGES_SNAPSHOT", "messages": messages}


def _order(messages: Sequence[Message]) -> list[str]:
    """The ids but those of results, which a client moves next to their calls."""
    return [each["id"] for each in messages if each["role"] != "tool"]


def _contents(messages: Sequence[Message]) -> dict[str, Any]:
    return {each["id"]: (each.get("content") or "", each.get("toolCalls") or []) for each in messages}


def _events_of(message: Message, written: str = "") -> Iterator[Event]:
    """The events that give a client a message, of whose text it already has `written`."""
    about, text = {"messageId": message["id"]}, message["content"]
    if message["role"] == "tool":
        yield {"type": "TOOL_CALL_RESULT", **about, "toolCallId": message["toolCallId"], "content": text}
    elif text:
        if not written:
            yield {"type": "TEXT_MESSAGE_START", **about, "role": message["role"]}
        if rest := text[len(written) :]:
            yield {"type": "TEXT_MESSAGE_CONTENT", **about, "delta": rest}
        yield {"type": "TEXT_MESSAGE_END", **about}
    for call in message.get("toolCalls", ()):
        about, function = {"toolCallId": call["id"]}, call["function"]
        yield {"type": "TOOL_CALL_START", **about, "toolCallName": function["name"], "parentMessageId": message["id"]}
        yield {"type": "TOOL_CALL_ARGS", **about, "delta": function["arguments"]}
        yield {"type": "TOOL_CALL_END", **about}
