"""Erasing a task's content. Its row and its audit entries stay, as the record that it ran."""

import time
from collections.abc import Sequence
from datetime import timedelta
from functools import partial

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet

from audit import log as audit
from audit.models import Entry
from flowrs.core import clock, database, notify
from flowrs.core.actors import PERSON, SYSTEM, Actor
from flowrs.core.auth import require_factor, username_of
from flowrs.core.batches import Batches
from flowrs.core.crash_points import Point, reach
from flowrs.core.errors import ApiError, require_person
from journal import actions, retention, store, wired
from journal.models import Mission, Task
from journal.outbox.models import DeliveryQueue

TASKS_PER_BATCH = 20
ROWS_PER_BATCH = 500
TIME_LIMIT_S = 0.5
SLICE_GRACE = timedelta(minutes=1)  # how long a task that has come due may wait for its slice

_expiring = Batches("Expiring the tree", TASKS_PER_BATCH)
_erasing = Batches("Erasing the task", TASKS_PER_BATCH)


def may_delete(actor: Actor) -> bool:
    """Whether this actor may delete a tree, as an admin and the holder of the person's token may."""
    admins = User.objects.filter(is_active=True, is_superuser=True)
    return actor == PERSON or (actor.is_person and admins.filter(username=username_of(actor.name)).exists())


def erase_tree(task: str, *, actor: Actor) -> None:
    """Close the whole tree that the task is in, and erase it now."""
    require_person(actor)
    if not may_delete(actor):
        raise ApiError(403, "Only an admin, or the person's token, may delete a tree. You can close a thread instead.")
    require_factor(actor)
    with transaction.atomic():
        mission = actions.locked(task).mission
    audit.record_and_sync("tree.deleted", mission, actor=actor)
    with transaction.atomic():
        close_for_erasure(mission, "The tree was deleted.", actor)
        wired.task_events.deleted(mission)
    due = Task.objects.filter(mission=mission, erase_at__lte=clock.now()).values_list("id", flat=True)
    while tasks := list(due[:TASKS_PER_BATCH]):
        _audit_erasure(tasks, actor)
        for each in tasks:
            _erase(each)
    database.truncate_wal()


def erase_small_task(task: str) -> None:
    """Erase an ended task in the caller's transaction. Its delivery must be in the audit log already."""
    if Task.objects.filter(id=task, erased_at=None).exists():
        while not _erase_a_batch(task):
            pass
        audit.record("task.erased", task, actor=SYSTEM)


def keep_with_tree(root: str) -> None:
    """Keep a root and its live descendants, which are about to end, as long as if they had been left quiet."""
    generation = [root]
    while generation:
        Task.objects.live().filter(id__in=generation, mission__is_sensitive=False).update(kept_with_tree=True)
        generation = list(Task.objects.live().filter(parent__in=generation).values_list("id", flat=True))


def mark_sensitive(task: str) -> None:
    """Note that the task's tree holds neural data, so that no setting keeps it longer than the defaults do."""
    Mission.objects.filter(tasks=task, is_sensitive=False).update(is_sensitive=True)


def expire_inactive_trees() -> None:
    """Close the trees in which nothing has moved for FLOWRS_KEEP_QUIET_S, and mark them for erasure."""
    if not Mission.objects.filter(moved_at__lt=retention.cutoff(retention.quiet_s(is_sensitive=True))).exists():
        return  # building the full query is most of what an idle server would do
    for is_sensitive in (False, True):
        _expiring.run_next(_inactive_trees(is_sensitive), partial(_expire, is_sensitive=is_sensitive))


def erase_what_is_due() -> None:
    stop, erased = time.monotonic() + TIME_LIMIT_S, False
    for due in (Task.objects.filter(erase_at__lte=clock.now()), Task.objects.past_retention()):
        while tasks := _erasing.take(due):
            _audit_erasure(tasks, SYSTEM)
            _erasing.run(tasks, _erase)
            erased = True
            if time.monotonic() > stop:
                break
    if erased:
        database.truncate_wal()


def _inactive_trees(is_sensitive: bool) -> QuerySet[Mission]:
    live = Task.objects.live().filter(mission=OuterRef("id"))
    queue = DeliveryQueue.objects.filter(task=OuterRef("id"))  # must outlast its feeder: see `end_abandoned_queues`
    restored = live.restored()  # or an old backup would erase itself
    # The setting may be shorter than a sleep or a call, and a tree in the middle of one is not inactive.
    busy = live.filter(Q(run_at__gt=clock.now() - SLICE_GRACE) | Q(operations__deadline__gt=clock.now()))
    exempt = Exists(live.in_a_newer_format(wired.task_kinds)) | Exists(queue) | Exists(restored) | Exists(busy)
    cutoff = retention.cutoff(retention.quiet_s(is_sensitive))
    return Mission.objects.filter(~exempt, is_sensitive=is_sensitive, moved_at__lt=cutoff)


@transaction.atomic
def _expire(mission: str, is_sensitive: bool) -> None:
    store.lock_trees(mission)
    if _inactive_trees(is_sensitive).filter(id=mission).exists():
        wired.task_events.expiring(mission)
        reason = f"Nothing moved for {retention.in_words(retention.quiet_s(is_sensitive))}."
        # The tasks that ended earlier are left to FLOWRS_KEEP_ENDED_S, which may be the longer setting.
        ended = Task.objects.filter(mission=mission, erased_at=None).exclude(ended_at=None)
        close_for_erasure(mission, reason, SYSTEM, spared=list(ended.values_list("id", flat=True)))
        audit.record("tree.expired", mission, actor=SYSTEM)


def close_for_erasure(mission: str, reason: str, actor: Actor, spared: Sequence[str] = ()) -> None:
    """Close a tree and make it unreadable from this commit on. After a crash, the periodic job erases it."""
    actions.end_tree(mission, reason, actor=actor)
    Task.objects.filter(mission=mission, erased_at=None).exclude(id__in=spared).update(erase_at=clock.now())
    Task.objects.filter(mission=mission, kept_with_tree=True).update(kept_with_tree=False)
    store.clear_expiry_if_ended(mission)
    notify.changed(mission)


def _audit_erasure(tasks: list[str], actor: Actor) -> None:
    """Put the erasure of these tasks on record, once each, and fix its date so that no new setting stops it halfway."""
    audit.sync()
    with transaction.atomic():
        store.lock_trees(*tasks)
        unfixed = Task.objects.filter(id__in=tasks, erased_at=None).exclude(erase_at__lte=clock.now())
        unfixed.update(erase_at=clock.now())
        on_record = Entry.objects.filter(subject__in=tasks).values_list("subject", "action")
        for task in sorted({*tasks} - {subject for subject, action in on_record if action == "task.erased"}):
            audit.record("task.erased", task, actor=actor)
    audit.sync()
    reach(Point.ERASURE_AUDITED)


def _erase(task: str) -> None:
    while not _erase_a_batch(task):
        reach(Point.ERASURE_BATCH)


@transaction.atomic(savepoint=False)
def _erase_a_batch(task: str) -> bool:
    kind = wired.task_kinds[actions.locked(task).kind]
    if not (store.erase_some(task, ROWS_PER_BATCH) and kind.erase(task)):
        return False
    wired.task_events.erased(task)
    store.mark_erased(task)
    notify.changed(task)
    return True
