"""The observer of one thread. It keeps its own records, from a slice's inputs, entries and effects alone."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from checker.rules import Violation, require
from checker.scenario import TOOLS
from flowrs.core.text import to_json
from threads.machine import effects as e, inputs as i
from threads.machine.state import HistoryEntry

MAY_HAVE_HAPPENED = "possibly have happened"
ENDED = ("done", "surplus")

Footprint = tuple[str, str]  # what an input must leave in the history: a kind, and what tells it from others


class Call(NamedTuple):
    """What the observer knows of one tool call."""

    id: str
    tool: str
    arguments: str
    # Or: evaluating, waiting, approved, settled, out, answered, lost, resend, sleeping, woken, done, surplus.
    phase: str = "new"
    rule_key: str = ""
    waived: bool = False  # its rule has said that this send needs no person
    item: str = ""
    approved: str | None = None  # the arguments that a person let through
    keys: tuple[str, ...] = ()  # of each send


class Ledger(NamedTuple):
    """What the observer knows of one thread. It is kept apart from the machine's state, in order to check that."""

    calls: tuple[Call, ...] = ()
    children: tuple[str, ...] = ()
    request: tuple[str, str] | None = None  # key and purpose of the completion that is in flight
    last_request_key: str = ""
    backoff: str = ""
    has_unread: bool = True  # the model has yet to be shown something
    turns: int = 0
    summaries: int = 0
    prompt: tuple[str, ...] = ()  # the last one since a compaction

    @property
    def open(self) -> list[Call]:
        return [call for call in self.calls if call.phase not in ENDED]


class Observer:
    """Checks one slice against a thread's ledger."""

    def __init__(self, ledger: Ledger, reached: set[str]) -> None:
        self.ledger, self.reached = ledger, reached
        self.calls = {call.id: call for call in ledger.calls}

    def watch(self, inputs: Sequence[i.Queued], entries: Sequence[HistoryEntry], effects: Sequence[e.Effect]) -> Ledger:
        """Return the ledger after a slice, or raise `Violation` if the slice breaks a rule."""
        expected = [footprint for input in inputs if (footprint := self._input(input))]
        self._require_undecided_calls_wait(entries, effects)
        found = [footprint for entry in entries if (footprint := self._entry(entry))]
        for call in self.calls.values():
            require(call.phase != "lost", "unsafe", f"the model was not told that {call.tool} was cut off")
        if missing := Counter(expected) - Counter(found):
            raise Violation("no-loss", f"the history lacks {[*missing]}")
        if extra := Counter(found) - Counter(expected):
            raise Violation("once", f"the history has an extra {[*extra]}")
        require(found == expected, "fifo", f"{expected} was recorded as {found}")
        if len(expected) > 1:
            self.reached.add("several inputs in a slice")
        requests = sum(isinstance(effect, e.RequestCompletion) for effect in effects)
        calls = sum(isinstance(effect, e.RunTool | e.EvaluateRule | e.FileItem | e.Spawn) for effect in effects)
        require(requests <= 1 and calls <= 1, "one-at-a-time", f"a slice sent {requests} completions and {calls} calls")
        for effect in effects:
            self._effect(effect)
        return self.ledger._replace(calls=tuple(self.calls.values()))

    def _note(self, **fields: object) -> None:
        self.ledger = self.ledger._replace(**fields)

    def _move(self, call: Call, phase: str, **fields: object) -> None:
        self.calls[call.id] = call._replace(phase=phase, **fields)

    def _out(self, key: str) -> Call | None:
        return next((call for call in self.calls.values() if call.phase == "out" and call.keys[-1] == key), None)

    def _evaluating_rule(self, key: str) -> Call | None:
        return next((call for call in self.calls.values() if call.phase == "evaluating" and call.rule_key == key), None)

    def _input(self, input: i.Queued) -> Footprint | None:
        ledger = self.ledger
        match input:
            case i.Words():
                return "words", input.text
            case i.Event():
                return "event", to_json(input.event)
            case i.Report() if input.child in ledger.children:
                if input.final:
                    self._note(children=tuple(child for child in ledger.children if child != input.child))
                return "report", input.text
            case i.Replied() if ledger.request and input.key == ledger.request[0]:
                self._note(request=None)
                return ledger.request[1], input.reply.text
            case i.Failed() | i.CutOff() if ledger.request and input.key == ledger.request[0]:
                self._note(request=None, has_unread=True)
                return "failure", ""
            case i.Result() if call := self._out(input.key):
                self._move(call, "answered")
                return "result", input.text
            case i.CutOff() if call := self._out(input.key):
                self._move(call, "resend" if TOOLS[call.tool].repeatable and input.reason == "crash" else "lost")
            case i.RuleAnswered() | i.CutOff() if call := self._evaluating_rule(input.key):
                self._move(
                    call, "resend" if call.keys else "new", waived=isinstance(input, i.RuleAnswered) and not input.asks
                )
            case i.Timer() if input.key == ledger.backoff:
                self._note(backoff="")
            case i.Timer() if (call := self.calls.get(input.key)) and call.phase == "sleeping":
                self._move(call, "woken")
            case i.Decision():
                return self._decision(input)
        return None

    def _decision(self, decision: i.Decision) -> Footprint | None:
        for call in self.calls.values():
            if call.phase == "waiting" and call.item == decision.item:
                if decision.state == "approved" and decision.result is None:
                    self._move(call, "approved", approved=to_json(decision.arguments))
                else:
                    self._move(call, "settled")
                return "decision", decision.item
        return ("decision", decision.item) if decision.about in ("budget", "trouble") else None

    def _require_undecided_calls_wait(self, entries: Sequence[HistoryEntry], effects: Sequence[e.Effect]) -> None:
        moved = {entry.body.get("call") for entry in entries if entry.kind in ("result", "decision")}
        moved |= {effect.call.id for effect in effects if isinstance(effect, e.RunTool | e.EvaluateRule | e.FileItem)}
        for call in self.calls.values():
            require(call.phase != "waiting" or call.id not in moved, "decision", f"{call.tool} moved undecided")

    def _entry(self, entry: HistoryEntry) -> Footprint | None:
        body = entry.body
        match entry.kind:
            case "words":
                self._note(has_unread=True)
                return "words", body["text"]
            case "event":
                self._note(has_unread=True)
                return ("report", body["text"]) if "child" in body else ("event", to_json(body["event"]))
            case "decision":
                self._note(has_unread=self.ledger.has_unread or ("call" not in body and bool(body["text"])))
                return "decision", body["item"]
            case "completion":
                for index, call in enumerate(body["calls"]):
                    phase = "surplus" if index else "new"
                    self.calls[call["id"]] = Call(call["id"], call["tool"], to_json(call["arguments"]), phase)
                self._note(turns=self.ledger.turns + 1)
                return "turn", body["text"]
            case "compaction":
                self._note(summaries=self.ledger.summaries + 1, prompt=())
                return "summary", body["text"]
            case "result":
                return self._result(self.calls[body["call"]], entry)
        return ("failure", "") if "failure" in body else None

    def _result(self, call: Call, entry: HistoryEntry) -> Footprint | None:
        text = entry.body["text"]
        if call.phase == "surplus":
            require("not run, one at a time" in text, "one-at-a-time", f"a second call was answered {text!r}")
            self.reached.add("a second call in a reply")
            return None
        require(call.phase != "resend", "safe", f"{call.tool} was given up with {text!r}")
        require(call.phase not in ("done", "out"), "once", f"{call.tool} got a result that was not its own: {text!r}")
        require(call.phase != "sleeping" or self.ledger.has_unread, "once", "a sleep ended with no input and no timer")
        if call.phase == "lost":
            require(MAY_HAVE_HAPPENED in text, "unsafe", f"{call.tool} was cut off, and the model was told {text!r}")
            self.reached.add("a call that may have happened")
        if entry.body.get("late"):
            self.reached.add("a late result")
        self._move(call, "done")
        if text != "Closed.":
            self._note(has_unread=True)
        return ("result", text) if call.phase == "answered" else None

    def _effect(self, effect: e.Effect) -> None:
        match effect:
            case e.RequestCompletion(key, i.Complete(prepared)):
                require(not self.ledger.request, "one-at-a-time", "a completion went out while another was out")
                require(not self.ledger.backoff, "once", "a completion went out before its own timer")
                self._note(request=(key, prepared.purpose), last_request_key=key, has_unread=prepared.purpose != "turn")
            case e.RunTool(sent):
                self._send(self._recorded(sent.id), sent.key, sent.to_run)
            case e.EvaluateRule(evaluated):
                self._move(self._recorded(evaluated.id), "evaluating", rule_key=evaluated.rule_key, waived=False)
            case e.FileItem(_, asking, check):
                require(check.is_resolved, "gate", f"the card of {asking.tool} lacks what its tool would get")
                self._move(self._recorded(asking.id), "waiting", item=asking.item)
            case e.SetTimer(key) if key in self.calls:
                self._move(self._recorded(key), "sleeping")
            case e.SetTimer(key):
                self._note(backoff=key)
            case e.Spawn(child):
                self._note(children=(*self.ledger.children, child.id))

    def _recorded(self, id: str) -> Call:
        if not (call := self.calls.get(id)):
            resent = any(call.phase == "resend" for call in self.calls.values())
            raise Violation("safe" if resent else "record", f"a call went out as {id}, an id that no completion holds")
        require(call.phase != "surplus", "one-at-a-time", f"{call.tool}, a reply's second call, ran")
        return call

    def _send(self, call: Call, key: str, arguments: str) -> None:
        tool = TOOLS[call.tool]
        require(tool.repeatable or not call.keys, "unsafe", f"{call.tool} was sent twice")
        allowed = call.approved if tool.gate != "never" and not call.waived else call.arguments
        require(allowed is not None, "gate", f"{call.tool} ran without approval")
        require(json.loads(arguments) == json.loads(allowed), "gate", f"{call.tool} ran {arguments}, not {allowed}")
        require(call.phase in ("new", "approved", "resend"), "once", f"{call.tool} was sent while {call.phase}")
        require(key not in call.keys, "safe", f"two sends of {call.tool} share a key, so a late result fits both")
        if call.keys:
            self.reached.add("a safe call sent again")
        if tool.gate != "never":
            self.reached.add("a call that its rule let through" if call.waived else "an approved call sent")
        self._move(call, "out", waived=False, keys=(*call.keys, key))
