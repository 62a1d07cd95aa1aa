"""What the outbox forgets, and when."""

from datetime import timedelta

from django.db import transaction

from flowrs import clock
from journal import erasure, store
from journal.models import KEPT_STILL, Mission
from journal.outbox import lanes
from journal.outbox.models import Delivery

KEPT_SETTLED = timedelta(days=30)
KEPT_IDLE = 2 * KEPT_STILL  # longer than the task that feeds a lane can itself be still
LATELY = timedelta(seconds=15)  # a few rounds of chores


def erase_kept_bodies() -> None:
    due = Delivery.objects.filter(erase_at__lte=clock.now())
    if batch := list(due.values_list("id", flat=True)[: erasure.ROWS_AT_ONCE]):
        due.filter(id__in=batch).update(body=None, url="", erase_at=None)
        erasure.forget_old_pages()


def prune_settled() -> None:
    old = Delivery.objects.filter(settled_at__lt=clock.now() - KEPT_SETTLED, erase_at=None)
    if batch := list(old.values_list("id", flat=True)[: erasure.ROWS_AT_ONCE]):
        old.filter(id__in=batch).delete()


def end_abandoned_lanes() -> None:
    still = Mission.objects.filter(moved_at__lt=clock.now() - KEPT_IDLE, tasks__lane__isnull=False, tasks__state="idle")
    for lane in list(still.values_list("id", flat=True)[: erasure.TASKS_AT_ONCE]):
        with transaction.atomic():
            store.lock_trees(lane)
            if still.filter(id=lane).exists():
                lanes.cancel(lane)


def forget_settled_bodies() -> None:
    """A body is blanked as it settles, but SQLite's write-ahead log has its bytes until that is emptied."""
    if Delivery.objects.filter(settled_at__gt=clock.now() - LATELY, erase_at=None).exists():
        erasure.forget_old_pages()
