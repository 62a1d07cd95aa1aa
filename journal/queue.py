"""Putting work on the journal. Each function needs a transaction in which the task's tree is locked."""

from typing import Any

from django.db import transaction

from flowrs import build, clock, doorbell, rows
from journal import registry, store
from journal.models import ANY_BUILD, Mission, Task, TaskQuerySet


def start(id: str, kind: str, owner: str, memory: Any, *, mission: str, any_build: bool = False, **fields: Any) -> None:
    fields = {"build": ANY_BUILD if any_build else build.current(), "run_at": clock.now(), "share": mission, **fields}
    format = registry.kinds[kind].format
    rows.insert(Task(id=id, kind=kind, owner=owner, mission_id=mission, memory=memory, format=format, **fields))
    doorbell.ring("work")
    doorbell.ring("change", id)


def start_mission(root: str, owner: str, tokens: int = 0, usd_micros: int | None = None) -> None:
    mission = Mission(
        id=root,
        owner=owner,
        first_tokens=tokens,
        first_usd_micros=usd_micros,
        budget_tokens=tokens,
        budget_usd_micros=usd_micros,
        moved_at=clock.now(),
    )
    rows.insert(mission)


def post(task: str, kind: str, body: dict[str, Any], *, key: str | None = None, digest: str = "") -> None:
    """Queue an input. A task that has ended takes nothing."""
    if store.add_input(task, kind, body, key, digest, None):
        store.touch(task)
        doorbell.ring("work")


def post_across(task: str, kind: str, body: dict[str, Any]) -> None:
    """For a task in a tree that is not locked, and must not be: two trees locked out of order can deadlock.

    The task is woken after the commit. A crash can lose that, so its kind needs a chore that calls `wake_if_due`.
    """
    store.insert_input(task, kind, body)
    transaction.on_commit(lambda: wake_if_due(task), robust=True)


def wake_if_due(task: str) -> None:
    if store.queue(task):
        with transaction.atomic():
            store.lock_trees(task)
            wake(Task.objects.filter(id=task))


def wake(tasks: TaskQuerySet) -> None:
    """Give tasks a slice with no input, because what blocked them may be gone."""
    if (asleep := tasks.live()).exists() and asleep.update(run_at=clock.now()):
        doorbell.ring("work")
