"""Putting work on the journal. Each function needs a transaction in which the task's tree is locked."""

from typing import Any

from flowrs import build, clock, doorbell
from journal import registry, store
from journal.models import Mission, Task, TaskQuerySet


def start(id: str, kind: str, owner: str, memory: Any, *, mission: str, parent: str | None = None) -> None:
    Task.objects.create(
        id=id,
        kind=kind,
        owner=owner,
        mission_id=mission,
        parent_id=parent,
        build=build.current(),
        memory=memory,
        format=registry.kinds[kind].format,
        run_at=clock.now(),
    )
    doorbell.ring("work")
    doorbell.ring("change", id)


def start_mission(root: str, owner: str, tokens: int = 0, usd_micros: int | None = None) -> None:
    Mission.objects.create(
        id=root,
        owner=owner,
        first_tokens=tokens,
        first_usd_micros=usd_micros,
        budget_tokens=tokens,
        budget_usd_micros=usd_micros,
        moved_at=clock.now(),
    )


def post(task: str, kind: str, body: dict[str, Any], *, key: str | None = None, digest: str = "") -> None:
    """Queue an input. A task that has ended takes nothing."""
    if store.add_input(task, kind, body, key, digest, None):
        store.touch(task)
        doorbell.ring("work")


def wake(tasks: TaskQuerySet) -> None:
    """Give tasks a slice with no input, because what blocked them may be gone."""
    if (asleep := tasks.live()).exists() and asleep.update(run_at=clock.now()):
        doorbell.ring("work")
