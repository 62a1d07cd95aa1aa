"""An errand is a task that carries out one call for another task, which holds nothing while it waits.

The two are in one tree, and so under one lock. An errand ends when its caller does, and is resumed with it.
"""

from collections.abc import Callable
from typing import Any

from flowrs import sql
from flowrs.actors import SYSTEM
from journal import actions, queue, store
from journal.models import Task
from journal.slice import Slice

follow_phases: set[str] = set()  # the kinds of caller that take an input of kind `phase`
room_checks: dict[str, Callable[[store.Row], bool]] = {}  # by a caller's kind: whether it can take one more event


def start(id: str, kind: str, memory: Any, *, caller: str, key: str, any_build: bool = False) -> None:
    """The caller gets one input of kind `result`, with this key."""
    owner, mission = Task.objects.values_list("owner", "mission").get(id=caller)
    queue.start(id, kind, owner, memory, mission=mission, any_build=any_build, caller_id=caller, call_key=key)


def tell_caller(errand: str, kind: str, body: dict[str, Any]) -> None:
    caller, key, its_kind = Task.objects.values_list("caller", "call_key", "caller__kind").get(id=errand)
    if kind != "phase" or its_kind in follow_phases:
        queue.post(caller, kind, {"key": key, **body})


def caller_has_room(errand: str) -> bool:
    caller = store.load(Task.objects.values_list("caller", flat=True).get(id=errand))
    return caller is not None and (caller.kind not in room_checks or room_checks[caller.kind](caller))


def finish(slice: Slice, text: str, **more: Any) -> None:
    tell_caller(slice.task.id, "result", {"text": text, **more})
    slice.save(Task.State.CLOSED, {})


def end_those_of(caller: str, reason: str = "Its caller has ended.", key_prefix: str = "") -> None:
    for errand, key in sql.rows(
        "SELECT id, call_key FROM journal_task WHERE caller_id = %s AND ended_at IS NULL", caller
    ):
        if key.startswith(key_prefix):
            actions.end(actions.locked(errand), reason, actor=SYSTEM)
