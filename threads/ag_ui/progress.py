"""Whether a run is over: what a thread and the tasks under it are doing, and which items they wait on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from django.db.models import Exists, OuterRef

from flowrs.core import clock
from journal import store as journal
from journal.models import Input, Task
from review.models import Item
from threads import store
from threads.ag_ui.translating import Event, error, interrupted, success
from threads.following import Reading, Viewer
from threads.models import KIND
from threads.trees import ids_under, items_under

SHORT_SLEEP_S = 60  # a run waits out a sleep that ends this soon
NO_MODEL = "The model is not available just now. The message is kept, and is answered when the model is back."

Interrupts = Callable[[list[Item]], list[dict[str, Any]]]  # gets no items for a thread that is held


class Progress(NamedTuple):
    has_input: bool = True  # the thread has yet to take something that was sent to it
    is_thinking: bool = True  # its model has a turn
    is_working: bool = True  # it, or a child, will move on soon and unprompted
    lacks_model: bool = False
    items: tuple[Item, ...] = ()


def progress_of(thread: str) -> Progress:
    queued = Input.objects.filter(task=OuterRef("pk"), body__isnull=False)
    # One statement, so that an input which a slice takes meanwhile shows either as queued or in its task's state.
    threads = Task.objects.live().filter(mission=journal.mission_of(thread), kind=KIND)
    now, soon = (Exists(queued.filter(due_at__lte=clock.after(seconds))) for seconds in (0, SHORT_SLEEP_S))
    live: dict[str, Any] = {task.id: task for task in threads.annotate(has_input=now, wakes_soon=soon)}
    if not (own := live.get(thread)):
        return Progress()
    tasks = [live[id] for id in ids_under(thread, {id: task.parent_id for id, task in live.items()})]
    able = [task for task in tasks if not _lacks_model(task)]  # an outage has timers too, and may last days
    return Progress(
        has_input=own.has_input and not own.quarantined,
        is_thinking=_is_thinking(own),
        # A task that waits on an item which is no longer open is about to receive the decision.
        is_working=any(task.wakes_soon or _is_thinking(task) or _waits_on(task, "tool", "person") for task in able),
        lacks_model=len(able) < len(tasks),
        items=tuple(items_under(thread).filter(state=Item.State.OPEN).order_by("created_at")),
    )


def _waits_on(task: Task, *kinds: str) -> bool:
    return any(wait["kind"] in kinds for wait in task.waits)


def _lacks_model(task: Task) -> bool:
    return task.saved_state.get("blocked") in ("outage", "model")


def _is_thinking(task: Task) -> bool:
    is_due = task.state in (Task.State.READY, Task.State.RUNNING)
    return not task.quarantined and (is_due or (_waits_on(task, "model") and not _lacks_model(task)))


@dataclass
class RunViewer:
    """Shows a thread as another viewer sees it, with the run's last event as its state."""

    id: str
    viewer: Viewer
    interrupts: Interrupts
    is_resumed: bool  # then it also waits for children, one of which may be what was interrupted
    _progress: Progress = field(default_factory=Progress)

    is_shared: ClassVar[bool] = False

    def thread(self, reading: Reading) -> store.Summary:
        self._progress = progress_of(self.id)  # first, so that the entries are as new as what ends the run
        return self.viewer.thread(Reading([self.viewer]))  # and so not from the shared reading, which is older

    def entry(self, entry: dict[str, Any]) -> dict[str, Any] | None:
        return self.viewer.entry(entry)

    def state(self, thread: store.Summary) -> dict[str, Any]:
        return {"last_event": self._last_event(thread)}

    def _last_event(self, thread: store.Summary) -> Event | None:
        progress, is_answered = self._progress, store.is_answered(thread)
        if thread.ended_at:
            by_itself = any(each["by"] == "model" for each in store.history_of(thread, thread.saved_state["seq"] - 1))
            return success() if is_answered or by_itself else error("closed", "This conversation has been closed.")
        if thread.state == "held":
            return interrupted(self.interrupts([]))
        if progress.has_input:
            return None
        if progress.items:
            return None if progress.is_thinking else interrupted(self.interrupts(list(progress.items)))
        if is_answered and not (self.is_resumed and progress.is_working):
            return success()
        if progress.is_working:
            return None
        return error("model_unavailable", NO_MODEL) if progress.lacks_model else success()
