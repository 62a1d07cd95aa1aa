"""What an actor can do to a thread: start it, send it words or an event, and answer what it waits on."""

from dataclasses import asdict, dataclass, field
from typing import Any

from django.db import transaction
from django.db.models import Sum

from flowrs import clock, ids, rows, sql
from flowrs.actors import Actor, sees
from flowrs.config import config
from flowrs.refusals import Refusal, not_found, require_person
from flowrs.text import digest, title_for
from journal import actions as tasks
from journal import queue
from journal import store as journal
from journal.models import Mission, Task
from lab import graphs
from lab.models import Graph
from review.deciding import decide as decide_item
from review.kinds import Decision
from review.models import Item
from threads import store
from threads.host import KIND
from threads.machine import codec, limits, own_tools, reading, waits
from threads.machine import start as begin
from threads.machine.inputs import Event, Words
from threads.models import Setup, Thread
from threads.providers.choice import has_a_price
from toolbox import profiles, registry


@dataclass(frozen=True)
class Start:
    request: str
    graph: str | dict[str, Any] | None = None  # an id, or a document to store
    budget: dict[str, int] = field(default_factory=dict)
    tools: list[str] | None = None
    subscriptions: list[str] = field(default_factory=list)
    instructions: str = ""
    title: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)
    key: str | None = None


def get(id: str, *, actor: Actor) -> Task:
    task = rows.find(Task, id)
    if not (task and task.is_readable and sees(actor.name, task.owner) and (thread := rows.find(Thread, id))):
        raise not_found("thread")
    task.thread, task.mission = thread, rows.get(Mission, task.mission_id)
    return task


def has_news(id: str, after: int, actor: Actor) -> bool:
    """False while it is a live thread of theirs with no later entry."""
    task = journal.load(id)
    is_open = task and task.kind == KIND and task.state != Task.State.CLOSED and sees(actor.name, task.owner)
    return not (task and is_open) or task.memory["seq"] > after


def start(asked: Start, *, actor: Actor) -> tuple[str, bool]:
    """The thread's id, and whether this request made it."""
    key, content = asked.key and digest([actor.name, asked.key]), digest(asdict(asked))
    if key and (earlier := started_by(key, content, locked=False)):
        return earlier, False  # even when no new thread would be admitted
    tokens = admitted_tokens(asked.budget, actor)
    with transaction.atomic():
        if key and (earlier := started_by(key, content)):
            return earlier, False
        id = ids.new("th")
        queue.start_mission(id, actor.name, tokens, asked.budget.get("usd_micros"))
        graph = _graph(asked.graph, actor)
        shown = graph and graphs.as_a_model_reads(graph)
        first = begin.root(id, asked.request, actor.name, shown, tuple(asked.subscriptions))
        queue.start(id, KIND, actor.name, codec.dump_state(first.state), mission=id)
        thread = Thread(
            task_id=id,
            setup=_setup(asked.tools, graph is not None, actor),
            graph=graph,
            instructions=asked.instructions.strip(),
            title=asked.title or title_for(asked.request),
            metadata=asked.metadata,
            key=key,
            asked=content if key else "",
        )
        rows.insert(thread)
        store.append(id, first.entries)
    return id, True


def started_by(key: str, content: str, *, locked: bool = True) -> str | None:
    if locked:
        sql.lock(key)
    if (earlier := Thread.objects.filter(key=key).first()) and earlier.asked != content:
        raise Refusal(409, f"key: It already started {earlier.pk} with other content. Use a new one.")
    return earlier.pk if earlier else None


def admitted_tokens(budget: dict[str, int], actor: Actor) -> int:
    """Looking up a price is slow at first, so call it outside a transaction."""
    settings = config()
    if "usd_micros" in budget and not has_a_price():
        raise Refusal(400, "budget.usd_micros: The model's price is unknown. Set FLOWRS_THREADS_PRICE, or give tokens.")
    if actor.is_person:
        return budget.get("tokens", settings.threads_budget)
    most = settings.threads_agent_max_budget
    if (tokens := budget.get("tokens", min(settings.threads_budget, most))) > most:
        raise Refusal(403, f"budget.tokens: An agent may give at most {most} (FLOWRS_THREADS_AGENT_MAX_BUDGET).")
    now, daily = clock.now(), settings.threads_agent_daily_budget
    today = Mission.objects.filter(day=now.toordinal(), owner=actor.name).aggregate(tokens=Sum("day_tokens"))
    if (today["tokens"] or 0) >= daily:
        detail = f"This agent's threads have spent their {daily} tokens for today (FLOWRS_THREADS_AGENT_DAILY_BUDGET)."
        raise Refusal(429, detail, retry_after=86_400 - int(now.timestamp()) % 86_400)
    return tokens


def _graph(given: str | dict[str, Any] | None, actor: Actor) -> Graph | None:
    if not isinstance(given, str):
        return None if given is None else graphs.create(given, actor=actor)
    return graphs.get(given, actor.name, locked=True)


def _setup(names: list[str] | None, with_graph: bool, actor: Actor) -> Setup:
    allowed = {
        name: tool
        for name, tool in registry.everything().items()
        if tool.for_threads and (actor.is_person or profiles.offers_an_agents_thread(tool.profile))
    }
    specs = [tool.spec() for tool in allowed.values() if with_graph or not (tool.needs_graph or tool.beside_graph)]
    specs += [tool.spec(name) for name, tool in own_tools.TOOLS.items()]
    if names is not None:
        available = [spec["name"] for spec in specs]
        for name in names:
            if name not in available:
                cause = "needs a graph" if name in allowed else "is no tool that it may have"
                cause = f"is not offered. {registry.absent[name][:-1]}" if name in registry.absent else cause
                raise Refusal(400, f"tools: {name!r} {cause}. This thread can have: {', '.join(available)}.")
        specs = [spec for spec in specs if spec["name"] in names]
    defaults = {"system": reading.SYSTEM, "tools": specs}
    return rows.find(Setup, key := digest(defaults)) or Setup.objects.get_or_create(digest=key, defaults=defaults)[0]


def send(thread: str, input: Words | Event) -> bool:
    """Queue words or an event, which must have an id. False if that id has been accepted before."""
    kind, body = codec.dump_input(input)
    key, content = f"id:{input.id}", digest([kind, {name: body[name] for name in body.keys() - {"by"}}])
    with transaction.atomic():
        task = tasks.locked(thread, "thread")
        if task.kind != KIND or task.memory is None or not sees(input.by, task.owner):
            raise not_found("thread")
        if earlier := journal.digest_of_input(thread, key):
            if earlier != content:
                raise Refusal(409, "id: An input with other content has this id already. Use a new one.")
            return False
        tasks.require_readable(task)
        if cause := waits.refusal(codec.load_state(task.memory), input, journal.queued_from_outside(thread)):
            raise _refusal(cause)
        queue.post(thread, kind, body, key=key, digest=content)
    return True


def _refusal(cause: str) -> Refusal:
    if cause == "full":
        detail = f"This thread has {limits.QUEUED_INPUTS} inputs that its model has not read. Send this one later."
        return Refusal(429, detail, retry_after=5)
    if cause == "closed":
        return Refusal(409, "This thread is closed, and takes nothing more. Start a new one.")
    return Refusal(409, "subscription: The thread has no live one of that name. Its `subscriptions` lists them.")


def decide(thread: str, item: str, decision: Decision, *, actor: Actor) -> Item:
    require_person(actor)
    task = get(thread, actor=actor)
    in_its_tree = Item.objects.filter(id=item, task__mission=task.mission_id).first()
    if not in_its_tree or (
        thread not in (in_its_tree.task_id, in_its_tree.thread) and not in_its_tree.slot.startswith("tree:")
    ):
        raise Refusal(404, "item: This thread has no review item with that id. Its `waiting_on` names them.")
    return decide_item(item, decision, actor=actor)


def uses_graph(graph: str) -> bool:
    return Thread.objects.filter(graph=graph, task__ended_at=None).exists()
