"""What a task's kind may do while it has the task: all of it commits together, and only then does anything leave."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from django.db import transaction

from flowrs import clock, doorbell, rows
from flowrs.crash_points import Point, reach
from journal import registry, store
from journal.models import KEPT_AFTER_END, Task

Work = Callable[[], tuple[str, dict[str, Any]]]  # may wait; returns the kind and body of the input that it ends as


class Launcher(Protocol):
    id: str

    def take_off(self, task: str, key: str, work: Work) -> None: ...


class Slice:
    def __init__(self, task: store.Row, launcher: Launcher | None = None, landed: store.Queued | None = None) -> None:
        self.task = task
        self.inputs = store.queue(task.id) + ([landed] if landed else [])
        self.spend = store.Spend()
        self._launcher = launcher

    def launch(self, key: str, work: Work, timeout_s: float) -> None:
        """Run `work` after the commit. It ends as one input: its own, or a `cut_off` with this key."""
        assert self._launcher, "only a worker's slice sends anything out"
        store.add_flight(self.task.id, key, self._launcher.id, clock.after(timeout_s))
        transaction.on_commit(partial(reach, Point.BEFORE_TAKEOFF))
        transaction.on_commit(partial(self._launcher.take_off, self.task.id, key, work))

    def set_timer(self, key: str, seconds: float) -> None:
        store.add_input(self.task.id, "timer", {"key": key}, f"timer:{key}", "", clock.after(seconds))
        doorbell.ring("work")

    def cancel_timer(self, key: str) -> None:
        store.drop_input(self.task.id, f"timer:{key}")

    def save(self, state: str, memory: Any, *, phase: str = "", waits: list[dict[str, str]] | None = None) -> None:
        task = self.task
        store.take(self.inputs)
        format = registry.kinds[task.kind].format
        store.save(task, state, phase, self._dated(waits or []), memory, format, has_moved=bool(self.inputs))
        if task.told:
            for hook in registry.when_watched_saves:
                hook(task.id, state, phase)
        if self.inputs or self.spend != store.Spend():
            store.meter(task, self.spend)
        if state == Task.State.CLOSED:
            self._end()
        elif state == Task.State.READY:
            doorbell.ring("work")
        doorbell.ring("change", task.id)

    def _dated(self, waits: list[dict[str, str]]) -> list[dict[str, str]]:
        def since(wait: dict[str, str]) -> str:
            same = (old["since"] for old in self.task.waits if wait.items() <= old.items())
            return next(same, None) or clock.iso(clock.now())

        return [wait | {"since": since(wait)} for wait in waits]

    def _end(self) -> None:
        id, now = self.task.id, clock.now()
        rows.update(Task, id, ended_at=now, erase_at=now + KEPT_AFTER_END, run_at=None, parked=False)
        store.drop_what_is_pending(id)
        for hook in registry.when_ended:
            hook(id)
        if not self.task.parent:  # last, since ending an errand counts as moving
            store.stop_the_clock_if_all_have_ended(self.task.mission)
