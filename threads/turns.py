"""The cap on completions in flight. Threads past it stand in line at no cost, and the least busy tree goes first."""

from typing import Final

from django.db import transaction

from flowrs import build, clock, doorbell, sql
from flowrs.config import config

PHASE: Final = "turn"

_IN_LINE = "t.phase = 'turn' AND NOT (t.phase = '') AND NOT t.parked"  # the second is what lets SQLite use the index
_ANYONE = f"SELECT 1 FROM journal_task t WHERE {_IN_LINE}"
_OUT = "SELECT COUNT(*) FROM journal_flight WHERE SUBSTR(key, 1, 4) = 'ask-'"


def has_come(*, was_in_line: bool) -> bool:
    ((out, is_a_line),) = sql.rows(f"SELECT ({_OUT}), EXISTS ({_ANYONE})")
    return bool((was_in_line or not is_a_line) and out < config().threads_in_flight)


def call_next_after_the_commit() -> None:
    if _is_a_line():
        transaction.on_commit(call_next, robust=True)


def call_next() -> None:
    """Also a chore. Their trees are not locked, so this must not wait for a row."""
    if not _is_a_line() or (room := _room()) <= 0:
        return
    first = (
        f"SELECT t.id FROM journal_task t JOIN journal_mission m ON m.id = t.mission_id WHERE {_IN_LINE} "
        "AND t.build = %s ORDER BY m.reserved_tokens, t.saved_at LIMIT %s"
    )
    asleep = f"SELECT id FROM journal_task WHERE (run_at IS NULL OR run_at > %s) AND id IN ({first}){sql.skip_locked()}"
    now = clock.now()
    if sql.run(f"UPDATE journal_task SET run_at = %s WHERE id IN ({asleep})", now, now, build.current(), room):
        doorbell.ring("work")


def _is_a_line() -> bool:
    return bool(sql.rows(f"{_ANYONE} LIMIT 1"))


def _room() -> int:
    return config().threads_in_flight - int(sql.rows(_OUT)[0][0])
