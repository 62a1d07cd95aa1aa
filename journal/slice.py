"""A slice is one transaction on one task. This file has all that a kind of task implements, and all that it may do."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Protocol

from django.db import transaction

from flowrs.core import clock, notify
from flowrs.core.actors import Actor
from flowrs.core.crash_points import Point, reach
from journal import store
from journal.models import Task
from journal.store import QueuedInput, TaskSnapshot


class TaskKind(ABC):
    """What one kind of task does. `flowrs/wiring.py` lists the kinds."""

    format = 1  # of the state that it saves; it must read every earlier one
    follows_phases = False  # whether its subtasks send it an input of kind `phase` as they move on

    @abstractmethod
    def run(self, slice: "Slice") -> None:
        """Take `slice.inputs`, and call `slice.save`. This runs in a transaction, so it must not wait."""

    @abstractmethod
    def cancel(self, slice: "Slice", actor: Actor, reason: str) -> None:
        """Save the task as closed."""

    @abstractmethod
    def erase(self, task: str) -> bool:
        """Delete one small batch of the task's content, and return whether none is left."""

    def has_room(self, task: TaskSnapshot) -> bool:
        """Whether the task can take one more event from a subtask."""
        return True

    def result(self, task: str) -> str | None:
        """The task's result as its owner may read it, if it has one."""
        return None


class TaskEvents(NamedTuple):
    """What the other apps do when a task of any kind changes. All but `resumed` run in that change's transaction."""

    saved_while_watched: Callable[[str, str, str], None]  # given the task's id, state and phase
    quarantined: Callable[[str], None]  # this and the next two are given the task's id
    ended: Callable[[str], None]
    erased: Callable[[str], None]
    deleted: Callable[[str], None]  # given a mission's id, as a person deletes its tree, erased already or not
    expiring: Callable[[str], None]  # given a mission's id, before its tasks are cancelled
    resumed: Callable[[], None]


@dataclass(frozen=True)
class Operation(ABC):
    """Work that may wait, such as a completion or a tool call. A slice starts it, and it runs after the commit.

    Its fields hold plain data, so that it can be logged or sent to another process. Unless its task closes first, it
    ends as one input: what `run` returns or, if its worker dies or its deadline passes, a `cut_off` with its key.
    """

    kind: ClassVar[str]
    task: str
    key: str  # never used twice in a task, or a late answer could pass for a newer one's
    trace: str = field(default="", kw_only=True)  # its task's, which `Slice.start` fills in

    @property
    def limit(self) -> str:
        """The concurrency limit that it counts against, if any. See `journal/limiter.py`."""
        return ""

    @property
    def name_if_unsafe(self) -> str | None:
        """What it is, in words, if it could not be repeated after being cut off. A stop waits for such a one."""
        return None

    @abstractmethod
    def run(self) -> QueuedInput:
        """Do the work, outside any transaction."""


class Runtime(Protocol):
    """Whatever runs operations. In a server that is `journal.cluster.runtime.WorkerRuntime`."""

    id: str

    def start_operation(self, operation: Operation, timeout_s: float) -> None: ...


class Slice:
    """One task with its due inputs. All that is done through it commits together, and only then does anything leave."""

    def __init__(self, task: TaskSnapshot, format: int, events: TaskEvents, runtime: Runtime | None = None) -> None:
        self.task = task
        self.inputs = store.due_inputs(task.id)
        self.spend = store.Spend()
        self.waiting_for = ""  # the concurrency limit that has refused it an operation
        self._format, self._events, self._runtime = format, events, runtime

    def start(self, operation: Operation, timeout_s: float) -> None:
        """Record an operation, and run it once the slice has committed."""
        assert self._runtime, "only a worker's slice sends anything out"
        operation = replace(operation, trace=self.task.trace) if self.task.trace else operation
        where = self.task.id, operation.key, operation.kind, operation.limit, self._runtime.id
        store.add_operation(*where, deadline=clock.after(timeout_s))
        transaction.on_commit(partial(reach, Point.BEFORE_OPERATION_START))
        transaction.on_commit(partial(self._runtime.start_operation, operation, timeout_s))

    def set_timer(self, key: str, seconds: float) -> None:
        """Queue an input of kind `timer` that is due after so many seconds."""
        store.add_input(self.task.id, "timer", {"key": key}, f"timer:{key}", "", clock.after(seconds))
        notify.work_is_due()

    def cancel_timer(self, key: str) -> None:
        store.drop_input(self.task.id, f"timer:{key}")

    def save(self, state: str, saved_state: Any, *, phase: str = "", waits: list[dict[str, str]] | None = None) -> None:
        """Remove the inputs from the queue, and store the task. `saved_state` is the JSON that the next slice gets."""
        task = self.task
        store.dequeue(self.inputs)
        store.save(task.id, state, phase, self._dated(waits or []), saved_state, self._format, self.waiting_for)
        if task.last_reported:
            self._events.saved_while_watched(task.id, state, phase)
        if self.inputs or self.spend != store.Spend():
            store.record_spend(task, self.spend)
        if state == Task.State.CLOSED:
            store.end(task.id)
            self._events.ended(task.id)
            if not task.parent:  # last, because ending a subtask counts as activity in the tree
                store.clear_expiry_if_ended(task.mission)
        elif state == Task.State.READY:
            notify.work_is_due()
        notify.changed(task.id)

    def _dated(self, waits: list[dict[str, str]]) -> list[dict[str, str]]:
        """Add `since` to each wait. One that continues keeps its old value."""

        def since(wait: dict[str, str]) -> str:
            same = (old["since"] for old in self.task.waits if wait.items() <= old.items())
            return next(same, None) or clock.iso(clock.now())

        return [wait | {"since": since(wait)} for wait in waits]
