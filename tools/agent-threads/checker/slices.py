"""Running the real machine on stored rows, under the observers. A slice is pure, so each is run once."""

import json
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from checker import prompts
from checker.ledger import MAYBE, Ledger, Observer
from checker.rows import Memory, Row, input_of
from checker.rules import Violation, require
from checker.scenario import GRAPH, MOST, ROOT, TOOLS
from threads.machine import codec, compaction, own_tools, start, waits
from threads.machine import effects as e
from threads.machine import inputs as i
from threads.machine.budget import Cost, Purse
from threads.machine.change import Change
from threads.machine.reading import Reader
from threads.machine.slice import run_slice
from threads.machine.state import Entry, Offer, OpenCall, State
from threads.machine.step import step
from threads.machine.transitions import Stage

READER = Reader("You are under test.", [], "model", window=8000, max_output=500)
AMPLE = Purse(Cost(10**9, None))


class Outcome(NamedTuple):
    memory: Memory | None
    effects: tuple[e.Effect, ...]
    ready: bool = False
    child: Memory | None = None


class _World:
    def __init__(self, history: Sequence[Entry], purse: Purse, halted: bool) -> None:
        self.history, self.purse, self.halted = history, purse, halted
        self.draft: compaction.Draft | None = None

    def vet(self, call: OpenCall) -> i.Verdict:
        return i.Verdict() if call.tool in own_tools.TOOLS else TOOLS.get(call.tool, i.Verdict("no such tool."))

    def offer(self, state: State, unsaved: list[Entry]) -> Offer | i.Trouble:
        loaded = [entry for entry in self.history if entry.seq > state.through or entry.seq in state.firsts]
        draft = compaction.draft(state, loaded + unsaved, READER)
        if isinstance(draft, i.Trouble):
            return draft
        self.draft = draft
        return Offer(draft.purpose, Cost(MOST), draft.size, draft.through)


class Machine:
    def __init__(self, reached: set[str]) -> None:
        self.reached = reached
        self._outcomes: dict[tuple[object, ...], Outcome] = {}
        self._memories: dict[tuple[object, ...], Memory] = {}
        self._entries: dict[str, Entry] = {}
        self._probed: set[State] = set()

    @property
    def slices(self) -> int:
        return len(self._outcomes)

    def root(self, subscriptions: tuple[str, ...]) -> Memory:
        change = start.root(ROOT, "<request> Keep these first words.", "ada", GRAPH, subscriptions)
        return self._store(change.state, self._append((), change.entries), Ledger())

    def slice(self, memory: Memory, queue: tuple[Row, ...], purse: tuple[int, ...] | None, halted: bool) -> Outcome:
        key = memory, queue, purse, halted
        if not (outcome := self._outcomes.get(key)):
            world = _World(memory.history, _purse(*purse) if purse else AMPLE, halted)
            outcome = self._outcomes[key] = self._slice(memory, [input_of(row) for row in queue], world)
        return outcome

    def close(self, memory: Memory, queue: tuple[Row, ...]) -> Outcome:
        if not (outcome := self._outcomes.get((memory, queue))):
            inputs = tuple(map(input_of, queue))
            change = _guarded(lambda: step(memory.state, i.Close("ada", "Closed from outside.", inputs)))
            notes = json.dumps([entry.body for entry in change.entries])
            for row in queue:
                for mark in prompts.MARK.findall(row.body) if row.kind != "replied" else ():
                    require(mark in notes, "no-loss", f"{mark} was queued at the close, and is not in the history")
                    self.reached.add("a close with inputs queued")
            outcome = self._outcomes[memory, queue] = self._closed(change, memory.ledger)
        return outcome

    def _slice(self, memory: Memory, inputs: list[i.Queued], world: _World) -> Outcome:
        change = _guarded(lambda: run_slice(memory.state, inputs, world))
        ledger = Observer(memory.ledger, self.reached).watch(inputs, change.entries, change.effects)
        lines = self._append(memory.lines, change.entries)
        status = waits.status(change.state)
        if status == "closed":
            require(not ledger.owed, "no-loss", "a thread closed itself with something unread")
            return self._closed(change, ledger)
        if world.draft:
            ledger = prompts.watch(world.draft, [self._entries[line] for line in lines], ledger, self.reached)
        after, child = self._store(change.state, lines, ledger), None
        _on_record(after)
        for effect in change.effects:
            if isinstance(effect, e.Spawn):
                inherited = lines[: effect.child.lineage[-1][1]]
                child = self._store(effect.child, self._append(inherited, effect.entries), Ledger())
        return Outcome(after, tuple(change.effects), status == "ready", child)

    def _closed(self, change: Change, ledger: Ledger) -> Outcome:
        told = {entry.body.get("call") for entry in change.entries if MAYBE in entry.body["text"]}
        for call in ledger.open:
            require(not call.keys or call.id in told, "unsafe", f"a close is silent on {call.tool}, which was sent")
        leaving = any(
            isinstance(effect, e.Ask | e.Send | e.Consult | e.FileItem | e.Spawn) for effect in change.effects
        )
        require(not leaving, "closed", "something left a thread as it closed")
        state = codec.load_state(json.loads(json.dumps(codec.dump_state(change.state))))
        if state not in self._probed:
            self._probed.add(state)
            _takes_nothing(state)
        return Outcome(None, tuple(change.effects))

    def _append(self, lines: tuple[str, ...], entries: Sequence[Entry]) -> tuple[str, ...]:
        for entry in entries:
            require(entry.seq == len(lines) + 1, "record", f"entry {entry.seq} follows entry {len(lines)}")
            line = sys.intern(json.dumps([entry.seq, entry.kind, entry.by, entry.body]))
            if line not in self._entries:
                self._entries[line] = Entry(*json.loads(line))
            lines += (line,)
        return lines

    def _store(self, state: State, lines: tuple[str, ...], ledger: Ledger) -> Memory:
        key = state, lines, ledger
        if not (memory := self._memories.get(key)):
            loaded = codec.load_state(json.loads(json.dumps(codec.dump_state(state))))
            require(loaded == state, "record", "the state that is stored is not the state that the slice ended in")
            memory = self._memories[key] = Memory(loaded, tuple(self._entries[line] for line in lines), lines, ledger)
        return memory


def _purse(budget: int, spent: int, reserved: int) -> Purse:
    return Purse(Cost(budget, None), Cost(spent), Cost(reserved))


def _guarded(run: Callable[[], Change]) -> Change:
    try:
        return run()
    except Exception as error:
        raise Violation("total", f"it raised {error!r}") from error


def _on_record(memory: Memory) -> None:
    """After a crash there is only the stored state, so it must know of all that the observer saw leave."""
    state, ledger = memory.state, memory.ledger
    for call in ledger.calls:
        if call.phase == "waiting":
            require(state.call(Stage.ASKING, id=call.id, item=call.item), "decision", f"{call.tool} stopped waiting")
        elif call.phase == "consulting":
            require(state.call(Stage.CONSULTING, id=call.id), "record", f"{call.tool}'s rule is out, and not stored")
        elif call.phase == "out":
            require(state.call(Stage.SENT, key=call.keys[-1]), "record", f"{call.tool} is out, and not stored as sent")
    if ledger.asked:
        require(state.request and state.key == ledger.asked[0], "record", "a completion is out, and not stored")


def _takes_nothing(state: State) -> None:
    words, event = i.Words("Hello.", "ada"), i.Event("feed", 1, "bot")
    for sent in (words, event):
        require(waits.refusal(state, sent, 0) == "closed", "closed", "a closed thread would accept an input")
    decision = i.Decision("stop", "trouble", "approved", "ada", "Go on.")
    late = (i.Report("any", "Done.", True), i.CutOff(state.key, "crash"), i.Timer(state.key), i.Close("ada", "Again."))
    for input in (words, event, decision, *late):
        change = _guarded(lambda input=input: step(state, input))
        require(change == Change(state), "closed", f"a closed thread took {type(input).__name__}")
