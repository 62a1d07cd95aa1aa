"""The statements of the hot path, in SQL that SQLite and PostgreSQL both run."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from pydantic_core import from_json

from flowrs import clock, sql
from flowrs.text import to_json
from journal.models import ANY_BUILD

_LATELY = timedelta(minutes=1)  # how closely a mission knows when it last moved


class Claim(NamedTuple):
    task: str
    version: int
    attempts: int


class Due(NamedTuple):
    task: str
    version: int
    attempts: int
    since: datetime


class Queued(NamedTuple):
    kind: str
    body: dict[str, Any]
    id: int | None = None  # None for a landing that is taken without being stored
    kept: bool = False


@dataclass(slots=True)
class Row:
    id: str
    kind: str
    owner: str
    mission: str
    parent: str | None
    build: str
    state: str
    format: int
    claim: int
    parked: bool
    told: str
    halted_by: str
    budget_tokens: int
    budget_usd_micros: int | None
    spent_tokens: int
    spent_usd_micros: int | None
    reserved_tokens: int
    reserved_usd_micros: int
    day: int
    moved_lately: bool | None
    waits: list[dict[str, str]]
    memory: Any


@dataclass(slots=True)
class Spend:
    """What one slice adds to its mission's meters."""

    tokens: int = 0
    usd_micros: int | None = 0
    reserved_tokens: int = 0
    reserved_usd_micros: int = 0

    def add(self, tokens: int, usd_micros: int | None, reserved_tokens: int, reserved_usd_micros: int) -> None:
        self.tokens += tokens
        self.usd_micros = None if self.usd_micros is None or usd_micros is None else self.usd_micros + usd_micros
        self.reserved_tokens += reserved_tokens
        self.reserved_usd_micros += reserved_usd_micros


def lock_trees(*tasks: str) -> None:
    """Whatever changes a task locks its mission first. One lock for a tree, taken in one order, cannot deadlock."""
    if sql.on_postgres():
        sql.rows(
            "SELECT 1 FROM journal_mission WHERE id IN (SELECT COALESCE(l.guard, t.mission_id) FROM journal_task t "
            f"LEFT JOIN journal_lane l ON l.task_id = t.id WHERE t.id IN ({sql.marks(len(tasks))})) "
            "ORDER BY id FOR UPDATE",
            *tasks,
        )


def load(task: str) -> Row | None:
    for *columns, waits, memory in sql.rows(
        "SELECT t.id, t.kind, t.owner, t.mission_id, t.parent_id, t.build, t.state, t.format, t.claim, t.parked, "
        "t.told, m.halted_by, m.budget_tokens, m.budget_usd_micros, m.spent_tokens, m.spent_usd_micros, "
        "m.reserved_tokens, m.reserved_usd_micros, m.day, m.moved_at > %s, t.waits, t.memory "
        "FROM journal_task t JOIN journal_mission m ON m.id = t.mission_id WHERE t.id = %s",
        *(clock.now() - _LATELY, task),
    ):
        return Row(*[*columns, from_json(waits), memory and from_json(memory)])
    return None


_DUE = "build IN (%s, %s) AND (leased_until IS NULL OR leased_until < %s) AND NOT parked AND run_at <= %s"


def due(build: str, count: int) -> list[Due]:
    """The first that fell due. A read, so that an idle server takes no write lock."""
    return _due(f"journal_task WHERE {_DUE} ORDER BY run_at", build, count)


def due_in_turn(build: str, count: int) -> list[Due]:
    """The first of each share, then the second of each, and so on. It reads all that are due."""
    placed = "SELECT id, claim, attempts, run_at, ROW_NUMBER() OVER (PARTITION BY share ORDER BY run_at) AS place"
    return _due(f"({placed} FROM journal_task WHERE {_DUE}) AS due ORDER BY place, run_at", build, count)


def _due(source: str, build: str, count: int) -> list[Due]:
    now = clock.now()
    rows = sql.rows(f"SELECT id, claim, attempts, run_at FROM {source} LIMIT %s", build, ANY_BUILD, now, now, count)
    return [Due(id, version, attempts, clock.aware(since)) for id, version, attempts, since in rows]


def claim(build: str, tasks: list[str], lease_s: float) -> list[Claim]:
    """Those that are still due, and that no other host has locked."""
    now = clock.now()
    rows = sql.rows(
        "UPDATE journal_task SET leased_until = %s, claim = claim + 1, attempts = attempts + 1 WHERE id IN ("
        f"SELECT id FROM journal_task WHERE id IN ({sql.marks(len(tasks))}) AND {_DUE}{sql.skip_locked()}"
        ") RETURNING id, claim, attempts",
        *(clock.after(lease_s), *tasks, build, ANY_BUILD, now, now),
    )
    return sorted((Claim(*row) for row in rows), key=lambda claim: tasks.index(claim.task))


def next_due(build: str, after: datetime, within_s: float) -> datetime | None:
    for (at,) in sql.rows(
        f"SELECT run_at FROM journal_task WHERE {_DUE} AND run_at > %s ORDER BY run_at LIMIT 1",
        *(build, ANY_BUILD, clock.now(), clock.after(within_s), after),
    ):
        return clock.aware(at)
    return None


def queue(task: str) -> list[Queued]:
    rows = sql.rows(
        "SELECT kind, body, id, digest FROM journal_input "
        "WHERE task_id = %s AND body IS NOT NULL AND due_at <= %s ORDER BY id",
        *(task, clock.now()),
    )
    return [Queued(kind, from_json(body), id, bool(digest)) for kind, body, id, digest in rows]


def take(inputs: list[Queued]) -> None:
    if kept := [input.id for input in inputs if input.kept]:
        sql.run(f"UPDATE journal_input SET body = NULL WHERE id IN ({sql.marks(len(kept))})", *kept)
    if spent := [input.id for input in inputs if input.id and not input.kept]:
        sql.run(f"DELETE FROM journal_input WHERE id IN ({sql.marks(len(spent))})", *spent)


def add_input(task: str, kind: str, body: Any, key: str | None, digest: str, due_at: datetime | None) -> bool:
    """False if the task has ended. With no `due_at` it is due whatever any host's clock says."""
    wake = due_at or clock.now()
    if not sql.run(
        "UPDATE journal_task SET run_at = CASE WHEN run_at < %s THEN run_at ELSE %s END, "
        "state = CASE WHEN %s OR parked OR state = 'running' THEN state ELSE 'ready' END "
        "WHERE id = %s AND ended_at IS NULL",
        *(wake, wake, due_at is not None, task),
    ):
        return False
    insert_input(task, kind, body, key, digest, due_at)
    return True


def insert_input(
    task: str, kind: str, body: Any, key: str | None = None, digest: str = "", due_at: datetime | None = None
) -> None:
    sql.run(
        "INSERT INTO journal_input (task_id, kind, body, key, digest, due_at) VALUES (%s, %s, %s, %s, %s, %s)",
        *(task, kind, to_json(body), key, digest, due_at or clock.EPOCH),
    )


def digest_of_input(task: str, key: str) -> str | None:
    rows = sql.rows("SELECT digest FROM journal_input WHERE task_id = %s AND key = %s", task, key)
    return rows[0][0] if rows else None


def queued_from_outside(task: str) -> int:
    statement = "SELECT COUNT(*) FROM journal_input WHERE task_id = %s AND body IS NOT NULL AND digest <> ''"
    return int(sql.rows(statement, task)[0][0])


def drop_input(task: str, key: str) -> None:
    sql.run("DELETE FROM journal_input WHERE task_id = %s AND key = %s", task, key)


def save(task: Row, state: str, phase: str, waits: Any, memory: Any, format: int, *, has_moved: bool) -> None:
    now = clock.now()
    sql.run(
        "UPDATE journal_task SET state = %s, phase = %s, waits = %s, memory = %s, format = %s, claim = claim + 1, "
        "attempts = 0, leased_until = NULL, saved_at = COALESCE(%s, saved_at, created_at), run_at = COALESCE(%s, "
        "(SELECT MIN(due_at) FROM journal_input WHERE task_id = %s AND body IS NOT NULL)) WHERE id = %s",
        *(state, phase, to_json(waits), to_json(memory), format),
        *(now if has_moved else None, now if state == "ready" else None, task.id, task.id),
    )


def meter(task: Row, spend: Spend) -> None:
    """A column that has an index is written only when it must be, since each index is one more page to sync."""
    now = clock.now()
    if spend != Spend():
        new_day = "" if task.day == now.toordinal() else f", day = {now.toordinal()}"
        sql.run(
            "UPDATE journal_mission SET spent_tokens = spent_tokens + %s, spent_usd_micros = spent_usd_micros + %s, "
            "reserved_tokens = reserved_tokens + %s, reserved_usd_micros = reserved_usd_micros + %s, "
            f"day_tokens = CASE WHEN day = %s THEN day_tokens ELSE 0 END + %s{new_day} WHERE id = %s",
            *(spend.tokens, spend.usd_micros, spend.reserved_tokens, spend.reserved_usd_micros),
            *(now.toordinal(), spend.tokens, task.mission),
        )
    if not task.moved_lately:
        touch(task.id)


def touch(task: str) -> None:
    now = clock.now()
    sql.run(
        "UPDATE journal_mission SET moved_at = %s WHERE id = (SELECT mission_id FROM journal_task WHERE id = %s) "
        "AND (moved_at IS NULL OR moved_at < %s)",
        *(now, task, now - _LATELY),
    )


def stop_the_clock_if_all_have_ended(mission: str) -> None:
    live = "SELECT 1 FROM journal_task WHERE mission_id = %s AND ended_at IS NULL"
    sql.run(f"UPDATE journal_mission SET moved_at = NULL WHERE id = %s AND NOT EXISTS ({live})", mission, mission)


def drop_what_is_pending(task: str) -> None:
    sql.run("DELETE FROM journal_input WHERE task_id = %s AND body IS NOT NULL", task)
    sql.run("DELETE FROM journal_flight WHERE task_id = %s", task)


def add_flight(task: str, key: str, worker: str, deadline: datetime) -> None:
    statement = "INSERT INTO journal_flight (task_id, key, worker, deadline) VALUES (%s, %s, %s, %s)"
    sql.run(statement, task, key, worker, deadline)


def end_flight(task: str, key: str) -> bool:
    return bool(sql.run("DELETE FROM journal_flight WHERE task_id = %s AND key = %s", task, key))


def lost_flights() -> list[tuple[str, str, bool]]:
    """Task, key, and whether its worker still lives, for each flight that is past its deadline or has no worker."""
    now = clock.now()
    return sql.rows(
        "SELECT f.task_id, f.key, w.id IS NOT NULL FROM journal_flight f "
        "LEFT JOIN journal_worker w ON w.id = f.worker AND w.leased_until > %s "
        "WHERE w.id IS NULL OR f.deadline < %s",
        *(now, now),
    )
