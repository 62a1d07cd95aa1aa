"""Printing a thread in a terminal: replies and results to standard output, and all else to standard error."""

import json
from typing import Any, TextIO

from flowrs.core.text import excerpt
from flowrs.core.web import hidden
from flowrs_sdk.api import Event, Json
from threads.machine.state import FINAL_RESULT
from threads.machine.waits import COMPLETING

MAX_LINE_BYTES = 600
WITHDRAWN = "The words above are withdrawn: they were a draft, and are not the reply."
_DEPEND_ON_THE_NEXT = "\u200c\u200d\u061c\u200e\u200f\ufe0e\ufe0f"  # `visible` judges these by their neighbours


def visible(text: str) -> str:
    """The text with a code, such as [U+001B], for each character that a terminal would obey or hide."""
    return "".join(piece if kind == "text" else f"[{piece}]" for kind, piece in hidden.pieces(text))


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _settled(draft: str) -> str:
    """The start of a draft that prints the same whatever follows it."""
    end = len(draft)
    while end and (draft[end - 1].isspace() or draft[end - 1] in _DEPEND_ON_THE_NEXT):
        end -= 1
    return draft[:end].lstrip()


class Printer:
    """Prints what a thread does. A new kind of event or entry is a case in `event` or `_entry`."""

    def __init__(self, url: str, out: TextIO, err: TextIO) -> None:
        self._url, self._out, self._err = url, out, err
        self._waits: list[str] = []
        self.shows_drafts = out.isatty()  # a pipe or a file could not be told that one is withdrawn
        self._draft = ""  # the deltas of this connection
        self._printed = ""  # what the screen has of the coming reply, perhaps from an earlier connection
        self._is_mid_line = False

    def event(self, event: Event) -> None:
        match event.name:
            case "entry":
                self._entry(event.data)
            case "delta" if self.shows_drafts:
                self._draft += event.data["text"]
                if not self._printed.startswith(settled := _settled(self._draft)):
                    self._print_up_to(settled)
            case "reset":
                self._withdraw()
            case "state" if event.data["state"] == "closed":
                self._withdraw()
            case "state" if event.data["state"] == "held":
                self.status(f"Waits for a person to resume it after an upgrade: {self._url}/review/")

    def connecting(self) -> None:
        """Expect the draft from its first word again. What the screen has of it is not printed twice."""
        self._draft = ""

    def end_line(self) -> None:
        if self._is_mid_line:
            self._is_mid_line = False
            print(file=self._out, flush=True)

    def waits(self, waiting_on: list[Json]) -> None:
        """Print those of a tree's waits that are new."""
        lines = [line for wait in waiting_on if (line := self._describe(wait))]
        for line in lines:
            if line not in self._waits:
                self.status(line)
        # A model that is down is tried again and again, and its wait comes back each time.
        is_trying = any(wait["kind"] == "model" for wait in waiting_on)
        self._waits = list({*self._waits, *lines}) if is_trying else lines

    def status(self, text: str) -> None:
        """Print one line, so that no text within it can pass for another."""
        self.end_line()
        print("*", visible(" ".join(excerpt(text, MAX_LINE_BYTES).split())), file=self._err, flush=True)

    def _print_up_to(self, text: str) -> None:
        """Print the rest of a text whose start may be on the screen already."""
        if not text.startswith(self._printed):
            self.status(WITHDRAWN)
            self._printed = ""
        last, new = self._printed[-1:], text[len(self._printed) :]
        if new:
            self._printed, self._is_mid_line = text, True
            print(visible(last + new)[len(visible(last)) :], end="", file=self._out, flush=True)

    def _end_reply(self, text: str) -> None:
        self._print_up_to(text)
        self.end_line()
        self._draft = self._printed = ""

    def _withdraw(self) -> None:
        self._end_reply("")

    def _entry(self, entry: Json) -> None:
        if "cost" in entry and entry["kind"] != "completion":  # a failure, whose reset a lost connection may have had
            self._withdraw()
        match entry["kind"]:
            case "completion":
                self._end_reply(entry["text"].strip())
                for call in entry["calls"]:
                    if call["tool"] != FINAL_RESULT:
                        self.status(f"Calls {call['tool']} {_as_json(call['arguments'])}")
            case "result" if "value" in entry:
                self._result(entry["value"])
            case "result":
                self.status(f"{entry['tool']} returned: {entry['text']}")
            case "decision":
                self.status(f"{entry['state'].capitalize()} by {entry['by']}. {entry['text']}")
                if "arguments" in entry:
                    self.status(f"Edited to {_as_json(entry['arguments'])}")
            case "event" if "child" in entry:
                self.status(f"{entry['child']} reports: {entry['text']}")
            case "event":
                self.status(f"Event on {entry['subscription']}: {_as_json(entry['event'])}")
            case "note":
                self.status(entry["text"])

    def _result(self, value: Json) -> None:
        """Print one line of JSON. What must not be printed gets JSON's own escapes, so that the value stays whole."""
        text = _as_json(value)
        is_plain = visible(text) == text and (self._out.encoding or "utf-8").lower() == "utf-8"
        print(text if is_plain else json.dumps(value), file=self._out, flush=True)

    def _describe(self, wait: Json) -> str | None:
        match wait["kind"]:
            case "person":
                return f"{wait.get('tool', 'The thread')} waits for a person: {self._url}/review/{wait['item']}"
            case "event" if "call" in wait:
                return "Sleeps until an event comes."
            case "model" if wait["reason"] != COMPLETING:
                return f"Waits for the model: {wait['reason']}."
        return None
