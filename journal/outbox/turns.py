"""The cap on attempts in flight to one origin. Lanes past it stand in line, first come first served, at no cost."""

from datetime import datetime

from django.db import transaction

from flowrs import clock, doorbell, sql
from journal.outbox.models import Lane

PER_ORIGIN = 16

_IN_LINE = (
    "FROM journal_lane l JOIN journal_task t ON t.id = l.task_id "
    "WHERE l.origin = %s AND l.in_line_since IS NOT NULL AND NOT t.parked"
)


def has_come(origin: str, in_line_since: datetime | None) -> bool:
    if (room := _room(origin)) <= 0:
        return False
    earlier = ("AND l.in_line_since < %s", in_line_since) if in_line_since else ("",)
    return len(sql.rows(f"SELECT 1 {_IN_LINE} {earlier[0]} LIMIT %s", origin, *earlier[1:], room)) < room


def call_next(origin: str) -> None:
    """Wake as many lanes as there is room for."""
    if (room := _room(origin)) <= 0:
        return
    # Their trees are not locked, so this must not wait for a row. One that is skipped is left to the chore.
    if sql.run(
        "UPDATE journal_task SET run_at = %s WHERE id IN (SELECT id FROM journal_task WHERE run_at IS NULL "
        f"AND id IN (SELECT l.task_id {_IN_LINE} ORDER BY l.in_line_since LIMIT %s){sql.skip_locked()})",
        *(clock.now(), origin, room),
    ):
        doorbell.ring("work")


def call_the_overlooked() -> None:
    for origin in list(Lane.objects.filter(in_line_since__isnull=False).values_list("origin", flat=True).distinct()):
        with transaction.atomic():
            call_next(origin)


def _room(origin: str) -> int:
    # An attempt takes the audit log's lock anyway, and a second lock would need an order among a group's origins.
    sql.lock("audit")
    ((sending,),) = sql.rows("SELECT COUNT(*) FROM journal_delivery WHERE state = 'sending' AND origin = %s", origin)
    return PER_ORIGIN - int(sending)
