"""What a runtime can do: start a call, cancel one, and close a thread. All are scoped to its token."""

from dataclasses import dataclass
from typing import Any

from django.db import transaction

from flowrs import ids, rows, sql
from flowrs.actors import Actor
from flowrs.config import config
from flowrs.refusals import Refusal
from flowrs.text import digest
from journal import actions, queue, store
from journal.outbox import lanes
from journal.outbox.models import Lane
from lab import workspaces
from rap import callbacks, catalogue, messages
from rap.client import sending
from rap.models import CALL, SUBSCRIPTION, Ending, Invocation

CANCELLED = "The runtime cancelled it."


@dataclass(frozen=True)
class Asked:
    operation: str
    id: str
    group_id: str
    callback_url: str
    arguments: Any = None
    call_id: str | None = None


def group_of(actor: Actor, group_id: str) -> str:
    return digest([actor.name, group_id])


def key_of(group: str, id: str) -> str:
    return digest([group, id])


def invoke(asked: Asked, *, actor: Actor) -> None:
    names = {"group_id": asked.group_id, "id": asked.id, "call_id": asked.call_id}
    if not messages.has_room(names, config().rap_max_result_bytes):
        raise Refusal(400, "The identifiers alone would fill a callback of FLOWRS_RAP_MAX_RESULT_BYTES. Shorten them.")
    callbacks.admit(asked.callback_url)
    group, arguments = group_of(actor, asked.group_id), {} if asked.arguments is None else asked.arguments
    key, content = key_of(group, asked.id), digest([asked.operation, arguments, asked.callback_url])
    with transaction.atomic():
        sql.lock(group)
        ended = {each.digest for each in rows.where(Ending, "digest IN (%s, %s)", group, key)}
        if group in ended:
            raise Refusal(409, "group_id: That thread has been closed. Use a new one.")
        for (earlier,) in sql.rows("SELECT asked FROM rap_invocation WHERE key = %s", key):
            if earlier != content:
                raise Refusal(409, "id: Another invocation in this thread has it. Use a new one.")
            return
        task = _start(
            SUBSCRIPTION if asked.operation in catalogue.watchable() else CALL,
            actor,
            door=Invocation.Door.RAP,
            key=key,
            group=group,
            asked=content,
            operation=asked.operation,
            arguments=arguments,
            names=names,
            callback_url=asked.callback_url,
        )
        if key in ended:
            actions.end(actions.locked(task), CANCELLED, actor=actor)


@transaction.atomic
def call_over_mcp(operation: str, arguments: dict[str, Any], *, actor: Actor) -> str:
    return _start(CALL, actor, door=Invocation.Door.MCP, operation=operation, arguments=arguments)


def _start(kind: str, actor: Actor, **fields: Any) -> str:
    ((unfinished,),) = sql.rows("SELECT COUNT(*) FROM rap_invocation WHERE is_live")
    if unfinished >= (most := config().rap_queue):
        raise Refusal(429, f"{most} calls are unfinished, the limit in FLOWRS_RAP_QUEUE. Send it later.", retry_after=5)
    id = ids.new("iv")
    queue.start_mission(id, actor.name)
    outlives_a_build = kind == SUBSCRIPTION  # it must be able to say "held"
    queue.start(id, kind, actor.name, {}, mission=id, any_build=outlives_a_build, share=actor.name)
    rows.insert(Invocation(task_id=id, **fields))
    return id


@transaction.atomic
def cancel(group_id: str, id: str, *, actor: Actor) -> None:
    sql.lock(group := group_of(actor, group_id))
    if not (invocation := Invocation.objects.filter(key=key_of(group, id)).first()):
        Ending.objects.get_or_create(digest=key_of(group, id))
        return
    task = actions.locked(invocation.pk)
    confirmed = hasattr(invocation, "subscription")
    actions.end(task, CANCELLED, actor=actor)
    if confirmed:
        _send_nothing_more([task.id])


@transaction.atomic
def close(group_id: str, *, actor: Actor) -> None:
    sql.lock(group := group_of(actor, group_id))
    Ending.objects.get_or_create(digest=group)
    of_group = Invocation.objects.filter(group=group)
    if tasks := list(of_group.filter(task__erased_at=None).values_list("pk", flat=True)):
        store.lock_trees(*tasks)
    for task in tasks:
        actions.end(actions.locked(task), "The runtime closed its thread.", actor=actor)
    workspaces.close_those_opened_by(of_group.values_list("pk", flat=True))
    sending.close_group(group)
    _send_nothing_more(of_group.values("pk"))  # the last messages that those have just queued are among it


def _send_nothing_more(tasks: Any) -> None:
    for lane in list(Lane.objects.filter(about__in=tasks, task__ended_at=None).values_list("pk", flat=True)):
        lanes.cancel(lane)
