"""Starting a thread from a copy of another's history."""

from dataclasses import asdict, dataclass, field

from django.db import transaction

from flowrs import ids
from flowrs.actors import Actor
from flowrs.refusals import Refusal
from flowrs.text import digest
from journal import actions as tasks
from journal import queue
from journal import store as journal
from journal.models import Task
from threads import actions, store
from threads.host import KIND
from threads.machine import codec, forking
from threads.machine.inputs import Words
from threads.models import Thread

MAX_IN_A_TREE = 64


@dataclass(frozen=True)
class Fork:
    at: int
    text: str | None = None
    budget: dict[str, int] = field(default_factory=dict)
    key: str | None = None


def fork(original: str, asked: Fork, *, actor: Actor) -> tuple[str, bool]:
    """A person's fork is a new tree. An agent's joins the original's, so it gets round no budget and no erasure."""
    if asked.budget and not actor.is_person:
        raise Refusal(403, "budget: An agent's fork shares the original's budget, which only a person raises.")
    key, content = asked.key and digest([actor.name, asked.key]), digest([original, asdict(asked)])
    if key and (earlier := actions.started_by(key, content, locked=False)):
        return earlier, False
    tokens = actions.admitted_tokens(asked.budget, actor)
    with transaction.atomic():
        if key and (earlier := actions.started_by(key, content)):
            return earlier, False
        row = tasks.locked(original, "thread")
        source, id = actions.get(original, actor=actor).thread, ids.new("th")
        tasks.require_readable(row)
        state = codec.load_state(row.memory)
        if not state.firsts[-1] <= asked.at <= state.seq:
            raise Refusal(400, f"at: Must be the seq of an entry, from {state.firsts[-1]} to {state.seq}.")
        if actor.is_person:
            queue.start_mission(id, actor.name, tokens, asked.budget.get("usd_micros"))
        elif Task.objects.readable().filter(mission=row.mission, kind=KIND, parent=None).count() > MAX_IN_A_TREE:
            raise Refusal(409, f"This tree has {MAX_IN_A_TREE} forks, which is the limit. Start a new thread.")
        first = forking.fork(state, id, history := store.history(state, asked.at), actor.name)
        memory = store.memory(first.state, history, {})
        queue.start(id, KIND, actor.name, memory, mission=id if actor.is_person else row.mission)
        journal.touch(id)
        kept = {name: getattr(source, name) for name in ("setup_id", "graph_id", "instructions", "title", "metadata")}
        Thread.objects.create(task_id=id, **kept, key=key, asked=content if key else "")
        store.copy(state, asked.at, id)
        store.append(id, first.entries)
        if asked.text:
            actions.send(id, Words(asked.text, actor.name, ids.new("in")))
    return id, True
