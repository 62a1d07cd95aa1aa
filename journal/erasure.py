"""Erasing what a task was asked and what it answered. That it ran stays, in its row and in the audit log."""

import time

from django.db import connection, transaction
from django.db.models import Exists, OuterRef

from audit import log as audit
from flowrs import clock, doorbell, rows, sql
from flowrs.actors import SYSTEM, Actor
from flowrs.crash_points import Point, reach
from flowrs.refusals import require_person
from journal import actions, registry, store
from journal.models import KEPT_STILL, Mission, Task
from journal.outbox.models import Lane

TASKS_AT_ONCE = 20
ROWS_AT_ONCE = 500
CHORE_S = 0.5


def erase_tree(task: str, *, actor: Actor) -> None:
    """Close the whole tree that the task is in, and erase it now."""
    require_person(actor)
    with transaction.atomic():
        mission = actions.locked(task).mission
    audit.announce("tree.deleted", mission, actor=actor)
    with transaction.atomic():
        _condemn(mission, "The tree was deleted.", actor)
    while _erase(_due(mission=mission), actor):
        pass
    forget_old_pages()


def erase_small_task(task: str) -> None:
    """Now, in the caller's transaction. For an ended task whose delivery is already in the audit log."""
    if not rows.get(Task, task).erased_at:
        while not _erase_a_batch(task):
            pass
        audit.record("task.erased", task, actor=SYSTEM)


def expire_still_trees() -> None:
    out_of_reach = Task.objects.live().in_a_newer_format().filter(mission=OuterRef("id"))
    lane = Lane.objects.filter(task=OuterRef("id"))  # it must outlast the task that feeds it, so it has its own chore
    restored = Task.objects.restored().filter(mission=OuterRef("id"))  # or an old backup would erase itself
    still = Mission.objects.filter(
        ~Exists(out_of_reach), ~Exists(lane), ~Exists(restored), moved_at__lt=clock.now() - KEPT_STILL
    )
    for mission in list(still.values_list("id", flat=True)[:TASKS_AT_ONCE]):
        with transaction.atomic():
            store.lock_trees(mission)
            if still.filter(id=mission).exists():
                for hook in registry.when_expiring:
                    hook(mission)
                _condemn(mission, f"Nothing moved for {KEPT_STILL.days} days.", SYSTEM)
                audit.record("tree.expired", mission, actor=SYSTEM)


def erase_what_is_due() -> None:
    stop, erased = time.monotonic() + CHORE_S, False
    while time.monotonic() < stop and _erase(_due(), SYSTEM):
        erased = True
    if erased:
        forget_old_pages()


def _due(**having: str) -> list[str]:
    return list(Task.objects.filter(erase_at__lte=clock.now(), **having).values_list("id", flat=True)[:TASKS_AT_ONCE])


def _condemn(mission: str, reason: str, actor: Actor) -> None:
    """From this commit on nobody can read the tree, and a crash leaves the rest to the chore."""
    actions.end_tree(mission, reason, actor=actor)
    Task.objects.filter(mission=mission, erased_at=None).update(erase_at=clock.now())


def _erase(tasks: list[str], actor: Actor) -> bool:
    if not tasks:
        return False
    audit.sync()
    with transaction.atomic():
        for task in tasks:
            audit.record("task.erased", task, actor=actor)
    audit.sync()
    reach(Point.ERASURE_AUDITED)
    for task in tasks:
        while not _erase_a_batch(task):
            reach(Point.ERASURE_BATCH)
    return True


@transaction.atomic(savepoint=False)
def _erase_a_batch(task: str) -> bool:
    kind = registry.kinds[actions.locked(task).kind]
    some = "DELETE FROM journal_input WHERE id IN (SELECT id FROM journal_input WHERE task_id = %s LIMIT %s)"
    if sql.run(some, task, ROWS_AT_ONCE) == ROWS_AT_ONCE or not kind.erase(task):
        return False
    for hook in registry.when_erased:
        hook(task)
    rows.update(Task, task, memory=None, erase_at=None, erased_at=clock.now())
    doorbell.ring("change", task)
    return True


def forget_old_pages() -> None:
    """SQLite's write-ahead log still holds the erased bytes. Emptying it stops all writers, so it waits little."""
    if connection.vendor == "sqlite":
        ((patience,),) = sql.rows("PRAGMA busy_timeout")
        sql.rows("PRAGMA busy_timeout = 250")
        try:
            sql.rows("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            sql.rows(f"PRAGMA busy_timeout = {patience}")
