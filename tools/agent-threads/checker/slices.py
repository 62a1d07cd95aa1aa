"""Runs the real machine on stored rows, under the observers."""

import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from checker import prompts
from checker.ledger import MAY_HAVE_HAPPENED, Ledger, Observer
from checker.rules import Violation, require
from checker.scenario import GRAPH, RESERVED, ROOT, TOOLS
from checker.states import InputRow, StoredThread, input_of
from threads.machine import codec, compaction, effects as e, inputs as i, own_tools, start, waits
from threads.machine.budget import Budget, Cost
from threads.machine.reading import Reader
from threads.machine.slice import run_slice
from threads.machine.state import HistoryEntry, OpenCall, PreparedRequest, State
from threads.machine.step import step
from threads.machine.step_result import StepResult
from threads.machine.transitions import Stage
from toolbox.gate import CallCheck

READER = Reader("You are under test.", [], "model", window=8000, max_output=500)
AMPLE = Budget(Cost(10**9, None))


class Outcome(NamedTuple):
    """What a slice leaves: the stored thread (None if it closed), its effects, and any child that it spawned."""

    stored: StoredThread | None
    effects: tuple[e.Effect, ...]
    ready: bool = False
    child: StoredThread | None = None


class _MachineHost:
    def __init__(self, history: Sequence[HistoryEntry], budget: Budget, halted: bool) -> None:
        self.history, self.budget, self.halted = history, budget, halted
        self.draft: compaction.Draft | None = None

    def check(self, call: OpenCall) -> CallCheck:
        check = CallCheck() if call.tool in own_tools.TOOLS else TOOLS.get(call.tool, CallCheck("no such tool."))
        return replace(check, is_resolved=True) if call.resolution else check

    def prepare_request(self, state: State, unsaved: list[HistoryEntry]) -> i.Complete | i.Trouble:
        loaded = [
            entry
            for entry in self.history
            if entry.seq > state.summarised_through or entry.seq in state.first_word_seqs
        ]
        draft = compaction.draft(state, loaded + unsaved, READER)
        if isinstance(draft, i.Trouble):
            return draft
        self.draft = draft
        return i.Complete(PreparedRequest(draft.purpose, Cost(RESERVED), draft.size, draft.summarised_through))


class Machine:
    """The real thread machine, with its results cached. A slice is pure, so each distinct one runs once."""

    def __init__(self, reached: set[str]) -> None:
        self.reached = reached
        self._outcomes: dict[tuple[object, ...], Outcome] = {}
        self._stored_threads: dict[tuple[object, ...], StoredThread] = {}
        self._entries: dict[str, HistoryEntry] = {}
        self._probed: set[State] = set()

    @property
    def slices(self) -> int:
        return len(self._outcomes)

    def root(self, subscriptions: tuple[str, ...]) -> StoredThread:
        """Start the root thread."""
        result = start.root(ROOT, "<request> Keep these first words.", "ada", GRAPH, subscriptions)
        return self._store(result.state, self._append((), result.entries), Ledger())

    def slice(
        self, stored: StoredThread, queue: tuple[InputRow, ...], budget: tuple[int, ...] | None, halted: bool
    ) -> Outcome:
        """Run one slice on a thread's due inputs. `budget` is the tree's total, spent and reserved tokens."""
        key = stored, queue, budget, halted
        if not (outcome := self._outcomes.get(key)):
            host = _MachineHost(stored.history, _budget(*budget) if budget else AMPLE, halted)
            outcome = self._outcomes[key] = self._slice(stored, [input_of(row) for row in queue], host)
        return outcome

    def close(self, stored: StoredThread, queue: tuple[InputRow, ...]) -> Outcome:
        """Close a thread from outside, with these inputs still queued."""
        if not (outcome := self._outcomes.get((stored, queue))):
            inputs = tuple(map(input_of, queue))
            result = _without_raising(lambda: step(stored.state, i.Close("ada", "Closed from outside.", inputs)))
            notes = json.dumps([entry.body for entry in result.entries])
            for row in queue:
                for mark in prompts.MARK.findall(row.body) if row.kind != "replied" else ():
                    require(mark in notes, "no-loss", f"{mark} was queued at the close, and is not in the history")
                    self.reached.add("a close with inputs queued")
            outcome = self._outcomes[stored, queue] = self._closed(result, stored.ledger)
        return outcome

    def _slice(self, stored: StoredThread, inputs: list[i.Queued], host: _MachineHost) -> Outcome:
        result = _without_raising(lambda: run_slice(stored.state, inputs, host))
        ledger = Observer(stored.ledger, self.reached).watch(inputs, result.entries, result.effects)
        lines = self._append(stored.lines, result.entries)
        status = waits.status(result.state)
        if status == "closed":
            require(not ledger.has_unread, "no-loss", "a thread closed itself with something unread")
            return self._closed(result, ledger)
        if host.draft:
            ledger = prompts.watch(host.draft, [self._entries[line] for line in lines], ledger, self.reached)
        after, child = self._store(result.state, lines, ledger), None
        _require_recorded(after)
        for effect in result.effects:
            if isinstance(effect, e.Spawn):
                inherited = lines[: effect.child.lineage[-1][1]]
                child = self._store(effect.child, self._append(inherited, effect.entries), Ledger())
        return Outcome(after, tuple(result.effects), status == "ready", child)

    def _closed(self, result: StepResult, ledger: Ledger) -> Outcome:
        reported = {entry.body.get("call") for entry in result.entries if MAY_HAVE_HAPPENED in entry.body["text"]}
        for call in ledger.open:
            require(not call.keys or call.id in reported, "unsafe", f"a close is silent on {call.tool}, which was sent")
        sends_something = any(
            isinstance(effect, e.RequestCompletion | e.RunTool | e.EvaluateRule | e.FileItem | e.Spawn)
            for effect in result.effects
        )
        require(not sends_something, "closed", "something left a thread as it closed")
        state = codec.load_state(json.loads(json.dumps(codec.dump_state(result.state))))
        if state not in self._probed:
            self._probed.add(state)
            _require_takes_nothing(state)
        return Outcome(None, tuple(result.effects))

    def _append(self, lines: tuple[str, ...], entries: Sequence[HistoryEntry]) -> tuple[str, ...]:
        for entry in entries:
            require(entry.seq == len(lines) + 1, "record", f"entry {entry.seq} follows entry {len(lines)}")
            line = sys.intern(json.dumps([entry.seq, entry.kind, entry.by, entry.body]))
            if line not in self._entries:
                self._entries[line] = HistoryEntry(*json.loads(line))
            lines += (line,)
        return lines

    def _store(self, state: State, lines: tuple[str, ...], ledger: Ledger) -> StoredThread:
        key = state, lines, ledger
        if not (stored := self._stored_threads.get(key)):
            loaded = codec.load_state(json.loads(json.dumps(codec.dump_state(state))))
            require(loaded == state, "record", "the state that is stored is not the state that the slice ended in")
            stored = self._stored_threads[key] = StoredThread(
                loaded, tuple(self._entries[line] for line in lines), lines, ledger
            )
        return stored


def _budget(budget: int, spent: int, reserved: int) -> Budget:
    return Budget(Cost(budget, None), Cost(spent), Cost(reserved))


def _without_raising(run: Callable[[], StepResult]) -> StepResult:
    try:
        return run()
    except Exception as error:
        raise Violation("total", f"it raised {error!r}") from error


def _require_recorded(stored: StoredThread) -> None:
    """Check that the stored state knows of all that the observer saw sent, since a crash leaves nothing else."""
    state, ledger = stored.state, stored.ledger
    for call in ledger.calls:
        if call.phase == "waiting":
            require(state.call(Stage.ASKING, id=call.id, item=call.item), "decision", f"{call.tool} stopped waiting")
        elif call.phase == "evaluating":
            require(
                state.call(Stage.EVALUATING_RULE, id=call.id),
                "record",
                f"{call.tool}'s rule is in flight, and not stored",
            )
        elif call.phase == "out":
            require(
                state.call(Stage.SENT, key=call.keys[-1]), "record", f"{call.tool} is in flight, and not stored as sent"
            )
    if ledger.request:
        require(state.request and state.key == ledger.request[0], "record", "a completion is in flight, and not stored")


def _require_takes_nothing(state: State) -> None:
    words, event = i.Words("Hello.", "ada"), i.Event("feed", 1, "bot")
    for sent in (words, event):
        require(waits.refusal(state, sent, 0) == "closed", "closed", "a closed thread would accept an input")
    decision = i.Decision("stop", "trouble", "approved", "ada", "Go on.")
    late = (i.Report("any", "Done.", True), i.CutOff(state.key, "crash"), i.Timer(state.key), i.Close("ada", "Again."))
    for input in (words, event, decision, *late):
        result = _without_raising(lambda input=input: step(state, input))
        require(result == StepResult(state), "closed", f"a closed thread took {type(input).__name__}")
