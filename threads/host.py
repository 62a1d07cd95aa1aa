"""A thread as a kind of journal task: load its state, step the machine, and store what it returns.

Everything here is in the slice's one transaction. `slice.launch` sends nothing until that has committed.
"""

import json
from dataclasses import asdict
from typing import Any, assert_never

from flowrs.actors import SYSTEM, Actor
from flowrs.config import config
from flowrs.text import excerpt, title_for
from journal import actions, errands, queue
from journal.erasure import ROWS_AT_ONCE
from journal.models import Task
from journal.slice import Slice
from journal.store import Row, queued_from_outside
from review import items, stops
from threads import notices, store, turns
from threads.machine import codec, waits
from threads.machine import effects as e
from threads.machine.budget import Cost
from threads.machine.change import Change
from threads.machine.inputs import Close, Queued
from threads.machine.slice import run_slice
from threads.machine.step import step
from threads.models import Entry, Thread, reply_of
from threads.providers.choice import provider
from threads.world import ServerWorld

KIND = "thread"
GRACE_S = 60  # a request keeps its own deadline; the flight's is for one that somehow does not
MAX_CONTEXT_BYTES = 4000


class ThreadKind:
    format = codec.FORMAT

    def run(self, slice: Slice) -> None:
        host = _Host(slice)
        host.commit(run_slice(codec.load_state(slice.task.memory), _queue(slice), host.world))

    def cancel(self, slice: Slice, actor: Actor, reason: str) -> None:
        _Host(slice).commit(step(codec.load_state(slice.task.memory), Close(actor.name, reason, _queue(slice))))

    def erase(self, task: str) -> bool:
        if done := store.erase_some(task, ROWS_AT_ONCE):
            Thread.objects.filter(task=task).delete()
        return done


def _queue(slice: Slice) -> tuple[Queued, ...]:
    return tuple(codec.load_input(input.kind, input.body) for input in slice.inputs)


def has_room(task: Row) -> bool:
    return waits.has_room(codec.load_state(task.memory), queued_from_outside(task.id))


def wake_those_without_a_model() -> None:
    if provider():
        queue.wake(Task.objects.waiting_in("model"))


class _Host:
    def __init__(self, slice: Slice) -> None:
        self.slice, self.task = slice, slice.task
        self.world = ServerWorld(slice.task)
        self.purse = self.world.purse

    def commit(self, change: Change) -> None:
        state = change.state
        store.append(state.id, change.entries)
        self.memory = store.memory(state, change.entries, self.task.memory)
        for effect in change.effects:
            self._carry_out(effect)
        waiting_on = waits.waiting_on(state, self.task.halted_by)
        self.slice.save(waits.status(state), self.memory, phase=state.blocked or "", waits=waiting_on)
        if state.blocked == turns.PHASE or any(isinstance(effect, e.Charge) for effect in change.effects):
            turns.call_next_after_the_commit()
        notices.tell_of(self.task, waits.status(state))

    def _carry_out(self, effect: e.Effect) -> None:
        slice, task = self.slice, self.task
        match effect:
            case e.Ask(key, offer):
                self._meter(Cost(), offer.most)
                slice.launch(key, self.world.request(key), config().threads_timeout_s + GRACE_S)
            case e.Charge(cost, reserved):
                if self.purse.room == "reserved":
                    queue.wake(Task.objects.waiting_in("room").filter(mission=task.mission))
                self._meter(cost, -reserved)
            case e.Send(call):
                self.world.send(slice, call)
            case e.Consult(call):
                slice.launch(call.rule_key, *self.world.consultation(call))
            case e.FileItem(kind, call, shown):
                about = {"tool": call.tool, "arguments": json.loads(call.arguments), "shown": shown}
                about |= self.world.terms(call)
                items.file(
                    kind, f"call:{task.id}:{call.id}", id=call.item, task_id=task.id, **self._on(task.id), **about
                )
            case e.Halt(kind, detail):
                is_the_roots = kind == "budget" and Task.objects.live().filter(id=task.mission).exists()
                holder = task.mission if is_the_roots else task.id  # a fork can outlive its root
                task.halted_by = stops.halt(task.mission, kind, task_id=holder, detail=detail, **self._on(holder))
            case e.SetTimer(key, seconds):
                slice.set_timer(key, seconds)
            case e.CancelTimer(key):
                slice.cancel_timer(key)
            case e.Spawn():
                self._spawn(effect)
            case e.Tell(thread, input):
                queue.post(thread, *codec.dump_input(input))
            case e.Unsubscribe(call):
                errands.end_those_of(task.id, "The subscription was cancelled.", key_prefix=f"{call}-")
            case e.CloseChild(thread):
                actions.end(actions.locked(thread), "Its parent closed.", actor=SYSTEM)
            case _:
                assert_never(effect)

    def _meter(self, cost: Cost, reserved: Cost) -> None:
        self.purse = self.purse.settle(cost, -reserved)
        self.slice.spend.add(cost.tokens, cost.usd_micros, reserved.tokens, reserved.usd_micros or 0)

    def _spawn(self, spawn: e.Spawn) -> None:
        child, task = spawn.child, self.task
        queue.start(child.id, KIND, task.owner, codec.dump_state(child), mission=task.mission, parent_id=task.id)
        inherited = Thread.objects.values("setup_id", "graph_id", "instructions").get(task=task.id)
        Thread.objects.create(task_id=child.id, title=title_for(spawn.entries[-1].body["text"]), **inherited)
        store.append(child.id, spawn.entries)

    def _on(self, thread: str) -> dict[str, Any]:
        """What a person needs to know of the thread that an item is about, as it is now."""
        first = Entry.objects.filter(thread=thread, kind="words").select_related("thread").earliest("seq")
        memory = self.memory if thread == self.task.id else first.thread.task.memory
        context = {
            "title": first.thread.title,
            "request": excerpt(first.body["text"], MAX_CONTEXT_BYTES),
            "last_words": excerpt(reply_of(thread, memory), MAX_CONTEXT_BYTES),
            "spent": asdict(self.purse.spent),
            "budget": asdict(self.purse.budget),
        }
        return {"thread": thread, "context": context}
