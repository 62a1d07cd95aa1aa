"""What higher packages plug into the journal, from their `AppConfig.ready()`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from flowrs.actors import Actor

if TYPE_CHECKING:
    from journal.slice import Slice


class TaskKind(Protocol):
    format: int  # of the state that it writes; it reads every earlier one

    def run(self, slice: "Slice") -> None:
        """Take `slice.inputs` and save. It runs in a transaction, so it must not wait."""

    def cancel(self, slice: "Slice", actor: Actor, reason: str) -> None:
        """Save the task as closed."""

    def erase(self, task: str) -> bool:
        """Delete one small batch of the task's content. True when none is left."""


kinds: dict[str, TaskKind] = {}
chores: list[Callable[[], object]] = []  # each runs every few seconds, and must be safe to run twice at once
before_forking: list[Callable[[], object]] = []  # each loads what the workers will then share
when_parked: list[Callable[[str], object]] = []
when_ended: list[Callable[[str], object]] = []
when_expiring: list[Callable[[str], object]] = []  # with the mission's id, before its tasks are cancelled
when_erased: list[Callable[[str], object]] = []
when_resumed: list[Callable[[], object]] = []
when_watched_saves: list[Callable[[str, str, str], object]] = []  # with the task's id, state and phase
