"""One transaction on a tree of threads: step the machine, and turn its effects into rows and flights."""

import json
import time
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from functools import partial
from typing import Any, assert_never

from flowrs.actors import PERSON, SYSTEM
from flowrs.text import title_for
from lab.graph import answers
from local.tab import tools
from local.tab.files import File, Transaction
from local.tab.graphs import Graph
from local.tab.models import Model
from threads.machine import codec, compaction, own_tools, reading, start
from threads.machine import effects as e
from threads.machine import inputs as i
from threads.machine.budget import Cost, Purse, most_input
from threads.machine.change import Change
from threads.machine.slice import run_slice
from threads.machine.state import Block, Entry, Offer, OpenCall, State
from threads.machine.step import step
from threads.machine.transcript import Failure
from threads.machine.transitions import Turn

BUDGET = 200_000

Flight = Callable[[], Awaitable[i.Queued]]


class Tree:
    """Also the machine's `World`. `flights` must not start until `rows` has committed."""

    def __init__(self, file: File, graph: Graph | None, model: Model | None) -> None:
        self.id, self.rows, self.graph, self.model = file.name, Transaction(file), graph, model
        self.threads, self.items = self.rows["threads"], self.rows["items"]
        self.flights: list[tuple[str, Flight]] = []
        stored = self.rows["tree"].get("purse")
        self.purse = Purse(*(Cost(**each) for each in stored.values())) if stored else Purse(Cost(BUDGET, None))
        self.halted = self.halt is not None
        self._body = ""
        self._take_approvals()

    @property
    def halt(self) -> str | None:
        return next((id for id, item in self.open_items().items() if item["kind"] in ("budget", "trouble")), None)

    def open_items(self) -> dict[str, Any]:
        return {id: item for id, item in self.items.items() if item["state"] == "open"}

    def state(self, thread: str) -> State:
        return codec.load_state(self.threads[thread]["memory"])

    def live(self) -> list[str]:
        return [id for id in self.threads if self.state(id).turn is not Turn.CLOSED]

    def history(self, state: State, after: int = 0) -> list[dict[str, Any]]:
        """With what it inherits, and always with the first words."""
        owners, rows = (*state.lineage, (state.id, state.seq)), self.rows["entries"]
        wanted = [*(first for first in state.firsts if first <= after), *range(after + 1, state.seq + 1)]
        keys = (f"{next(id for id, last in owners if seq <= last)} {seq}" for seq in wanted)
        return [rows[key] for key in keys if key in rows]

    def begin(self, request: str) -> None:
        graph = self.graph
        setup = {"graph": graph and graph.id, "system": reading.SYSTEM, "tools": tools.specs(graph is not None)}
        self.rows["tree"]["setup"] = setup
        first = start.root(self.id, request, PERSON.name, graph and graph.as_a_model_reads())
        self._add(first.state, first.entries)

    def post(self, thread: str, input: i.Queued) -> None:
        if self.state(thread).turn is not Turn.CLOSED:
            self._set(thread, queue=[*self.threads[thread]["queue"], list(codec.dump_input(input))])

    def run(self, thread: str) -> None:
        queue = self._drained(thread)
        self._store(run_slice(self.state(thread), queue, self))

    def close(self, thread: str, by: str, reason: str) -> None:
        queue = self._drained(thread)
        self._store(step(self.state(thread), i.Close(by, reason, queue)))

    def settle(self, id: str, state: Any, text: str = "", **outcome: Any) -> None:
        """The one place where a decision is made into an input. A stop is the whole tree's."""
        item = self.items[id] = self.items[id] | {"state": state}
        for thread in self.live() if item["kind"] in ("budget", "trouble") else [item["thread"]]:
            words = text if thread == item["thread"] else ""
            self.post(thread, i.Decision(id, item["kind"], state, PERSON.name, words, **outcome))

    def set_purse(self, purse: Purse) -> None:
        self.purse, self.rows["tree"]["purse"] = purse, asdict(purse)

    def vet(self, call: OpenCall) -> i.Verdict:
        return own_tools.verdict(call, self.rows["tree"]["setup"]["tools"]) or tools.vet(call, self.graph)

    def offer(self, state: State, unsaved: list[Entry]) -> Offer | i.Trouble | Block:
        if not (model := self.model):
            return "model"
        setup = self.rows["tree"]["setup"]
        reader = reading.Reader(setup["system"], setup["tools"], model.name, model.window, model.max_output)
        saved = [Entry(*map(row.__getitem__, Entry._fields)) for row in self.history(state, state.through)]
        if isinstance(draft := compaction.draft(state, saved + unsaved, reader), i.Trouble):
            return draft
        self._body = model.encode(draft.prompt)
        most = Cost(most_input(self._body.encode()) + draft.prompt.max_output, None)
        return Offer(draft.purpose, most, draft.size, draft.through)

    def _take_approvals(self) -> None:
        """An approval is committed in its graph's file, and reaches the tree from there, after a crash or not."""
        for id, item in self.open_items().items():
            if self.graph and (approval := self.graph.approvals.get(id)):
                result = answers.applied(approval["version"])
                self.settle(id, "approved", approval["text"], arguments=item["arguments"], result=result)

    def _drained(self, thread: str) -> tuple[i.Queued, ...]:
        row, now = self.threads[thread], time.time()
        due = [i.Timer(key) for key, at in row["timers"].items() if at <= now]
        self._set(thread, queue=[], timers={key: at for key, at in row["timers"].items() if at > now})
        return (*(codec.load_input(*each) for each in row["queue"]), *due)

    def _set(self, thread: str, **fields: Any) -> None:
        self.threads[thread] = self.threads[thread] | fields

    def _add(self, state: State, entries: list[Entry]) -> None:
        title = title_for(entries[-1].body["text"])
        self.threads[state.id] = {"title": title, "at": time.time(), "queue": [], "timers": {}}
        self._store(Change(state, entries))

    def _store(self, change: Change) -> None:
        state = change.state
        self._set(state.id, memory=json.loads(json.dumps(codec.dump_state(state))))
        for entry in change.entries:
            self.rows["entries"][f"{state.id} {entry.seq}"] = entry._asdict() | {"at": time.time()}
        for effect in change.effects:
            self._carry_out(state, effect)
        if state.turn is Turn.CLOSED:
            self._set(state.id, timers={})
            for id, item in self.open_items().items():
                if item["thread"] == state.id:
                    self.items[id] = item | {"state": "withdrawn"}

    def _carry_out(self, state: State, effect: e.Effect) -> None:
        thread, timers = state.id, self.threads[state.id]["timers"]
        match effect:
            case e.Ask(key, offer):
                self.set_purse(self.purse.reserve(offer.most))
                self.flights.append((thread, partial(self._complete, thread, key, offer.purpose)))
            case e.Charge(cost, reserved):
                self.set_purse(self.purse.settle(cost, reserved))
            case e.Send(call):
                self.flights.append((thread, partial(self._call, call)))
            case e.FileItem(kind, call, shown):
                assert call.item
                self._file(call.item, kind, thread, arguments=json.loads(call.arguments), shown=shown)
            case e.Halt(kind, detail):
                holder = self.id if kind == "budget" else thread
                self._file(state.mint(len(self.items), prefix="rv"), kind, holder, detail=detail)
            case e.SetTimer(key, seconds):
                self._set(thread, timers=timers | {key: time.time() + seconds})
            case e.CancelTimer(key):
                self._set(thread, timers={other: at for other, at in timers.items() if other != key})
            case e.Spawn(child, entries):
                self._add(child, list(entries))
            case e.Tell(other, input):
                self.post(other, input)
            case e.CloseChild(child):
                self.close(child, SYSTEM.name, "Its parent closed.")
            case e.Consult() | e.Unsubscribe():
                raise AssertionError("no tool in a tab has a rule or a subscription")
            case _:
                assert_never(effect)

    def _file(self, id: str, kind: str, thread: str, **fields: Any) -> None:
        self.items[id] = {"kind": kind, "thread": thread, "state": "open", "at": time.time(), **fields}

    async def _complete(self, thread: str, key: str, purpose: str) -> i.Queued:
        assert self.model
        if isinstance(outcome := await self.model.send(self._body, thread), Failure):
            return i.Failed(key, outcome)
        graph = self.graph.as_a_model_reads() if self.graph and purpose == "summary" else None
        return i.Replied(key, outcome, None, self.model.name, graph)

    async def _call(self, call: OpenCall) -> i.Queued:
        assert self.graph
        return i.Result(call.key, await tools.run(call, self.graph))
