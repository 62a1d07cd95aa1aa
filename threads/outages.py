"""Models that are down. Their threads share one backoff and one inbox item, and go on when a request succeeds.

A model is down once its latest requests have all failed. One request at a time then finds out whether it is back.
While every failure is one thread's, the cause may be that thread's prompt, so the others are not held up.
"""

import logging
from datetime import timedelta
from functools import cached_property, partial

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet

from flowrs.core import build, clock, database
from flowrs.core.text import to_json
from journal import limiter, tasks
from journal.models import Task, TaskQuerySet
from journal.slice import Slice
from review import items
from review.models import Item
from threads import store
from threads.machine import limits
from threads.machine.transcript import Failure
from threads.models import Outage
from threads.providers.settings import all_models

DOWN_AFTER = 3  # failures in a row
REPORT_AFTER_S = 15
MAX_WAIT_S = 60  # between two requests to a model that is down, unless it asks for longer
FORGET_AFTER = timedelta(days=1)  # with no request, since nothing then says that it is still down
GROUP, GROUP_GAP_S = 10, 0.5  # how many threads go on together when a model is back, and how often
GROUPS_AHEAD = 12  # enough to last until the periodic jobs run again
LOCK = "outages"
ITEM = "outage:"  # starts the dedupe key of an outage's item, which ends in the model's name

log = logging.getLogger(__name__)


class Outages:
    """The outages as one slice reads and changes them."""

    def __init__(self, slice: Slice) -> None:
        self._slice, self._thread = slice, slice.task.id

    @cached_property
    def _failing(self) -> list[str]:
        return store.failing_models()

    def _of(self, model: str) -> Outage | None:
        """The model's outage, if it is down for this thread."""
        outage = Outage.objects.filter(model=model).first() if model in self._failing else None
        return outage if outage and outage.failures >= DOWN_AFTER and outage.only_thread in ("", self._thread) else None

    def is_down(self, model: str) -> bool:
        return bool(self._of(model))

    def take_turn(self, model: str) -> bool:
        """Return whether this thread may send the model a request now. If it is another's turn, wake that one."""
        if not self.is_down(model):
            return True
        limiter.lock(LOCK)
        if not (outage := self._of(model)) or outage.retry_at > clock.now():
            return not outage
        # Threads take turns to try, or one whose prompt always fails would keep the rest waiting.
        was_woken_for_its_turn = not self._slice.inputs
        if not was_woken_for_its_turn and _waiting_for(model).exclude(id=self._thread).exists():
            transaction.on_commit(partial(_wake_one, model, but=self._thread), robust=True)
            return False
        return True

    def sending(self, model: str) -> None:
        """Keep other threads from trying a model that is down, until this one's request has had time to end."""
        if self.is_down(model):
            Outage.objects.filter(model=model).update(retry_at=clock.after(MAX_WAIT_S))

    def end_wait(self, models: list[str]) -> None:
        if any(map(self.is_down, models)):
            limiter.lock(LOCK)
            Outage.objects.filter(model__in=models).update(retry_at=clock.now())

    def answered(self, model: str) -> None:
        if model in self._failing:
            limiter.lock(LOCK)
            if self.is_down(model):
                transaction.on_commit(partial(log.warning, "The model %s is back, and its threads go on.", model))
            Outage.objects.filter(model=model).delete()
            transaction.on_commit(follow_outages, robust=True)

    def is_first_refusal(self, model: str) -> bool:
        """Note that the model has refused the account, and return whether no other thread's request has just failed."""
        limiter.lock(LOCK)
        times = dict.fromkeys(("since", "retry_at", "report_at"), clock.now())
        outage, _ = Outage.objects.get_or_create(model=model, defaults={"only_thread": self._thread, **times})
        return outage.only_thread == self._thread and outage.failures < DOWN_AFTER

    def failed(self, model: str, failure: Failure, key: str) -> None:
        """Count a failure of the request with that key. If the model is now down, set a timer for the next attempt."""
        limiter.lock(LOCK)
        now = clock.now()
        outage = Outage.objects.filter(model=model).first() or Outage(model, only_thread=self._thread)
        if was_up := outage.failures < DOWN_AFTER:
            outage.since, outage.report_at = now, clock.after(REPORT_AFTER_S)
        is_down_at_once = bool(failure.retry_after or failure.refused)
        outage.failures = max(outage.failures + 1, DOWN_AFTER * is_down_at_once)
        if is_down_at_once or outage.only_thread != self._thread:
            outage.only_thread = ""
        # The wait grows with the outage's age and not with its failures, of which many may come at once.
        wait_s = min(max((now - outage.since).total_seconds() / (2 if failure.kind == "cut_off" else 8), 2), MAX_WAIT_S)
        wait_s = min(failure.retry_after, limits.RETRY_AFTER_S) if failure.retry_after else wait_s
        outage.retry_at, outage.detail = clock.after(wait_s), failure.detail.partition("It said:")[0].strip()
        outage.save()
        self._failing.append(model)
        if outage.failures >= DOWN_AFTER:
            self._slice.set_timer(f"outage-{key}", wait_s)
            if was_up:
                transaction.on_commit(partial(log.warning, "The model %s is down. %s", model, outage.detail))


def _waiting_for(model: str) -> TaskQuerySet:
    waiting = Task.objects.waiting_in("outage").filter(build=build.current(), quarantined=False)
    return waiting.filter(thread__model_names__contains=to_json(model))


def _wake_one(model: str, but: str = "") -> None:
    tasks.wake_across(
        Task.objects.filter(id=_waiting_for(model).exclude(id=but).order_by("?").values_list("id", flat=True).first())
    )


def _wake_at_a_pace(waiting: TaskQuerySet) -> None:
    """Wake threads in small groups, the oldest first, since all at once could bring their model down again."""
    ids = list(waiting.order_by("created_at").values_list("id", flat=True)[: GROUP * GROUPS_AHEAD])
    for number, start in enumerate(range(0, len(ids), GROUP)):
        tasks.wake_across(Task.objects.filter(id__in=ids[start : start + GROUP]), after_s=number * GROUP_GAP_S)


def follow_outages() -> None:
    """Wake the threads whose model is back, and one for each that is due a try. Keep the items current."""
    now = clock.now()
    down = {
        each.model: each for each in Outage.objects.filter(failures__gte=DOWN_AFTER, retry_at__gt=now - FORGET_AFTER)
    }
    down = {model: outage for model, outage in down.items() if model in all_models()}
    for model, outage in down.items():
        if outage.retry_at <= now:
            _wake_one(model)
    if Task.objects.waiting_in("outage").exists():
        if down:
            for model in all_models().keys() - down.keys():
                _wake_at_a_pace(_waiting_for(model))
        else:  # all go on, which includes the threads of a model that is no longer configured
            _wake_at_a_pace(Task.objects.waiting_in("outage").filter(build=build.current(), quarantined=False))
    reported = {key.removeprefix(ITEM) for key in _open_items().values_list("dedupe_key", flat=True)}
    for model in reported - down.keys():
        _withdraw(model)
    for model in down.keys() - reported:
        if down[model].report_at <= now:
            _report(down[model])


def forget_old_outages() -> None:
    """Delete the failures of long ago, and those of a thread that has ended, which say nothing of the model now."""
    has_ended = Exists(Task.objects.filter(id=OuterRef("only_thread")).exclude(ended_at=None))
    if (old := Outage.objects.filter(Q(retry_at__lte=clock.now() - FORGET_AFTER) | has_ended)).exists():
        old.delete()


def _open_items() -> QuerySet[Item]:
    return Item.objects.filter(state=Item.State.OPEN, kind=Item.Kind.TROUBLE, dedupe_key__startswith=ITEM)


@transaction.atomic
def _report(outage: Outage) -> None:
    database.lock(key := ITEM + outage.model)
    if not _open_items().filter(dedupe_key=key).exists():
        detail = (
            f"The model {outage.model} has been down since {outage.since:%Y-%m-%d %H:%M:%S} UTC. Its threads wait, or "
            f"use their next model, and go on by themselves when it is back. {outage.detail}"
        )
        items.file(
            Item.Kind.TROUBLE,
            key,
            detail=detail,
            shown={"model": outage.model, "heading": f"The model {outage.model} is down"},
        )


@transaction.atomic
def _withdraw(model: str) -> None:
    database.lock(key := ITEM + model)
    for item in _open_items().filter(dedupe_key=key):
        items.end_undecided([item], Item.State.WITHDRAWN)


def try_now(model: str) -> None:
    """End the wait for a model that is down. Call it outside a transaction."""
    Outage.objects.filter(model=model).update(retry_at=clock.now(), report_at=clock.after(REPORT_AFTER_S))
    _wake_one(model)
