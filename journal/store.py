"""The journal's SQL, which SQLite and PostgreSQL both run: the hot path, and what the ORM cannot say."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from django.db import connections
from pydantic_core import from_json

from flowrs.core import clock, database, sql, tracing
from flowrs.core.text import to_json
from journal import retention
from journal.models import ANY_BUILD
from journal.outbox.models import Delivery, DeliveryQueue

_DUE = "build IN (%s, %s) AND (leased_until IS NULL OR leased_until < %s) AND NOT quarantined AND run_at <= %s"
# SQLite uses a partial index only if the query repeats the index's condition. The `||` keeps it off the index on build.
_ANY_WAITING = "NOT (t.waiting_for = '')"
_WAITING = f"{_ANY_WAITING} AND t.waiting_for = %s AND NOT t.quarantined AND t.build || '' IN (%s, %s)"


class Claim(NamedTuple):
    task: str
    version: int  # its slice runs only while the task's `claim` column has this value
    attempts: int


class Due(NamedTuple):
    task: str
    version: int
    attempts: int
    since: datetime


class QueuedInput(NamedTuple):
    kind: str
    body: dict[str, Any]
    id: int | None = None  # None for an operation's outcome, which is taken without being stored
    from_outside: bool = False  # if so its row outlives it, so that a repeat of its key is recognised


@dataclass(slots=True)
class TaskSnapshot:
    """A task and its mission's budget, as they were when a slice began."""

    id: str
    kind: str
    owner: str
    mission: str
    parent: str | None
    build: str
    state: str
    format: int
    claim: int
    quarantined: bool
    last_reported: str
    waiting_for: str
    halted_by: str
    budget_tokens: int
    budget_usd_micros: int | None
    spent_tokens: int
    spent_usd_micros: int | None
    reserved_tokens: int
    reserved_usd_micros: int
    day: int
    recently_active: bool | None
    trace: str
    waits: list[dict[str, str]]
    saved_state: Any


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
    """Lock the tasks' missions, as any change to a task must first. They are taken in order, so as not to deadlock."""
    if database.on_postgres():
        sql.rows(
            "SELECT 1 FROM journal_mission WHERE id IN (SELECT COALESCE(q.lock_mission, t.mission_id) "
            "FROM journal_task t LEFT JOIN journal_deliveryqueue q ON q.task_id = t.id "
            f"WHERE t.id IN ({sql.marks(len(tasks))})) ORDER BY id FOR UPDATE",
            *tasks,
        )


def insert_mission(root: str, owner: str, tokens: int = 0, usd_micros: int | None = None) -> None:
    """Start a tree's mission, with that budget."""
    sql.run(
        "INSERT INTO journal_mission (id, owner, first_tokens, first_usd_micros, budget_tokens, budget_usd_micros, "
        "moved_at, spent_tokens, spent_usd_micros, reserved_tokens, reserved_usd_micros, day, day_tokens, halted_by) "
        f"VALUES ({sql.marks(7)}, 0, 0, 0, 0, 0, 0, '')",
        *(root, owner, tokens, usd_micros, tokens, usd_micros, clock.now()),
    )


def insert_task(
    id: str,
    kind: str,
    owner: str,
    mission: str,
    build: str,
    saved_state: Any,
    format: int,
    *,
    parent: str | None = None,
    caller: str | None = None,
    call_key: str = "",
    fairness_key: str = "",
    is_idle: bool = False,
) -> None:
    now = clock.now()
    sql.run(
        "INSERT INTO journal_task (id, kind, owner, mission_id, build, saved_state, format, parent_id, caller_id, "
        "call_key, fairness_key, state, run_at, created_at, trace, phase, waits, claim, attempts, quarantined, "
        f"last_reported, waiting_for) VALUES ({sql.marks(15)}, '', '[]', 0, 0, FALSE, '', '')",
        *(id, kind, owner, mission, build, to_json(saved_state), format, parent, caller, call_key),
        *(fairness_key or mission, "idle" if is_idle else "ready", None if is_idle else now, now, tracing.current()),
    )


def continue_trace(task: str) -> None:
    """Make the task's later spans children of the current one."""
    if trace := tracing.current():
        sql.run("UPDATE journal_task SET trace = %s WHERE id = %s", trace, task)


def load(task: str) -> TaskSnapshot | None:
    for *columns, waits, saved_state in sql.rows(
        "SELECT t.id, t.kind, t.owner, t.mission_id, t.parent_id, t.build, t.state, t.format, t.claim, "
        "t.quarantined, t.last_reported, t.waiting_for, m.halted_by, m.budget_tokens, m.budget_usd_micros, "
        "m.spent_tokens, m.spent_usd_micros, m.reserved_tokens, m.reserved_usd_micros, m.day, m.moved_at > %s, "
        "COALESCE(t.trace, ''), t.waits, t.saved_state "
        "FROM journal_task t JOIN journal_mission m ON m.id = t.mission_id WHERE t.id = %s",
        *(clock.now() - retention.touch_interval(), task),
    ):
        return TaskSnapshot(*[*columns, from_json(waits), saved_state and from_json(saved_state)])
    return None


def due(build: str, count: int, *, fairly: bool) -> list[Due]:
    """The first `count` due tasks. This only reads, so that an idle server takes no write lock.

    With `fairly` the owners take turns, and so do each owner's fairness keys. That reads all the tasks that are due.
    """
    now, columns = clock.now(), "id, claim, attempts, run_at"
    order = "run_at, created_at"  # tasks that were woken together have the same `run_at`
    if fairly:
        place = f"ROW_NUMBER() OVER (PARTITION BY fairness_key ORDER BY {order})"
        turn = f"ROW_NUMBER() OVER (PARTITION BY owner ORDER BY place, {order})"
        placed = f"SELECT {columns}, created_at, owner, {place} AS place FROM journal_task WHERE {_DUE}"
        source = f"({placed}) AS due ORDER BY {turn}, {order} LIMIT %s"
    else:  # chosen by `run_at` alone, so that SQLite stops early in its index
        first = f"SELECT {columns}, created_at FROM journal_task WHERE {_DUE} ORDER BY run_at LIMIT %s"
        source = f"({first}) AS due ORDER BY {order}"
    rows = sql.rows(f"SELECT {columns} FROM {source}", build, ANY_BUILD, now, now, count)
    return [Due(id, version, attempts, clock.aware(since)) for id, version, attempts, since in rows]


def claim(build: str, tasks: list[str], lease_s: float) -> list[Claim]:
    """Lease those of the tasks that are still due and that no other host has locked."""
    now = clock.now()
    rows = sql.rows(
        "UPDATE journal_task SET leased_until = %s, claim = claim + 1, attempts = attempts + 1 WHERE id IN ("
        f"SELECT id FROM journal_task WHERE id IN ({sql.marks(len(tasks))}) AND {_DUE}{sql.skip_locked()}"
        ") RETURNING id, claim, attempts",
        *(clock.after(lease_s), *tasks, build, ANY_BUILD, now, now),
    )
    return sorted((Claim(*row) for row in rows), key=lambda claim: tasks.index(claim.task))


def next_due(build: str, after: datetime, within_s: float) -> datetime | None:
    """When the first task falls due that was not due at `after`, if that is within so many seconds."""
    statement = f"SELECT run_at FROM journal_task WHERE {_DUE} AND run_at > %s ORDER BY run_at LIMIT 1"
    rows = sql.rows(statement, build, ANY_BUILD, clock.now(), clock.after(within_s), after)
    return clock.aware(rows[0][0]) if rows else None


def due_inputs(task: str) -> list[QueuedInput]:
    rows = sql.rows(
        "SELECT kind, body, id, digest FROM journal_input "
        "WHERE task_id = %s AND body IS NOT NULL AND due_at <= %s ORDER BY id",
        *(task, clock.now()),
    )
    return [QueuedInput(kind, from_json(body), id, bool(digest)) for kind, body, id, digest in rows]


def dequeue(inputs: list[QueuedInput]) -> None:
    """Remove inputs from their task's queue."""
    if kept := [input.id for input in inputs if input.from_outside]:
        sql.run(f"UPDATE journal_input SET body = NULL WHERE id IN ({sql.marks(len(kept))})", *kept)
    if dropped := [input.id for input in inputs if input.id and not input.from_outside]:
        sql.run(f"DELETE FROM journal_input WHERE id IN ({sql.marks(len(dropped))})", *dropped)


def add_input(task: str, kind: str, body: Any, key: str | None, digest: str, due_at: datetime | None) -> bool:
    """Queue an input and wake its task, or return False if that has ended. With no `due_at` it is due by any clock."""
    wake = due_at or clock.now()
    if not sql.run(
        "UPDATE journal_task SET run_at = CASE WHEN run_at < %s THEN run_at ELSE %s END, "
        "state = CASE WHEN %s OR quarantined OR state = 'running' THEN state ELSE 'ready' END "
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


def save(task: str, state: str, phase: str, waits: Any, saved_state: Any, format: int, waiting_for: str) -> None:
    """Store a slice's result, release its claim, and make the task due when its next input is."""
    now = clock.now()
    sql.run(
        "UPDATE journal_task SET state = %s, phase = %s, waits = %s, saved_state = %s, format = %s, waiting_for = %s, "
        "waiting_since = CASE WHEN waiting_for = %s THEN waiting_since ELSE %s END, claim = claim + 1, "
        "attempts = 0, leased_until = NULL, run_at = COALESCE(%s, "
        "(SELECT MIN(due_at) FROM journal_input WHERE task_id = %s AND body IS NOT NULL)) WHERE id = %s",
        *(state, phase, to_json(waits), to_json(saved_state), format, waiting_for, waiting_for),
        *(now if waiting_for else None, now if state == "ready" else None, task, task),
    )


def end(task: str) -> None:
    """Mark a task as ended, and drop its queued inputs and its operations."""
    sql.run(
        "UPDATE journal_task SET ended_at = %s, run_at = NULL, quarantined = FALSE, erase_at = CASE WHEN "
        "(SELECT is_sensitive FROM journal_mission m WHERE m.id = mission_id) THEN %s ELSE erase_at END WHERE id = %s",
        *(clock.now(), clock.after(retention.SENSITIVE_ENDED_S), task),
    )
    sql.run("DELETE FROM journal_input WHERE task_id = %s AND body IS NOT NULL", task)
    sql.run("DELETE FROM journal_runningoperation WHERE task_id = %s", task)


def mark_erased(task: str) -> None:
    erased = "saved_state = NULL, erase_at = NULL, kept_with_tree = FALSE, erased_at = %s"
    sql.run(f"UPDATE journal_task SET {erased} WHERE id = %s", clock.now(), task)


def record_spend(task: TaskSnapshot, spend: Spend) -> None:
    """Add a slice's spend to its mission. An indexed column is written only if it must be: it costs a page to sync."""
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
    if not task.recently_active:
        touch(task.id)


def touch(task: str) -> None:
    """Note activity in the task's tree, which puts off its expiry."""
    now = clock.now()
    sql.run(
        "UPDATE journal_mission SET moved_at = %s WHERE id = (SELECT mission_id FROM journal_task WHERE id = %s) "
        "AND (moved_at IS NULL OR moved_at < %s)",
        *(now, task, now - retention.touch_interval()),
    )


def clear_expiry_if_ended(mission: str) -> None:
    """Clear `moved_at` once no task is live or kept with the tree, so that the mission no longer expires."""
    live = "SELECT 1 FROM journal_task WHERE mission_id = %s AND (ended_at IS NULL OR kept_with_tree)"
    sql.run(f"UPDATE journal_mission SET moved_at = NULL WHERE id = %s AND NOT EXISTS ({live})", mission, mission)


def live_subtasks(caller: str) -> list[tuple[str, str]]:
    """The id and the call key of each of the caller's subtasks that has not ended."""
    return sql.rows("SELECT id, call_key FROM journal_task WHERE caller_id = %s AND ended_at IS NULL", caller)


def erase_some(task: str, count: int) -> bool:
    """Delete the task's files and up to `count` of its inputs. Returns whether none is left."""
    sql.run("DELETE FROM journal_artefact WHERE task_id = %s", task)
    some = "SELECT id FROM journal_input WHERE task_id = %s LIMIT %s"
    return sql.run(f"DELETE FROM journal_input WHERE id IN ({some})", task, count) < count


def add_operation(task: str, key: str, kind: str, limit: str, worker: str, deadline: datetime) -> None:
    into = "journal_runningoperation (task_id, key, kind, counts_against, worker, deadline)"
    sql.run(f"INSERT INTO {into} VALUES ({sql.marks(6)})", task, key, kind, limit, worker, deadline)


def is_running(task: str, key: str) -> bool:
    """Whether an operation is still wanted: it has been neither cancelled nor cut off."""
    return bool(sql.rows("SELECT 1 FROM journal_runningoperation WHERE task_id = %s AND key = %s", task, key))


def end_operation(task: str, key: str) -> str | None:
    """Delete an operation's row, and return the limit that it counted against. None if it had ended already."""
    statement = "DELETE FROM journal_runningoperation WHERE task_id = %s AND key = %s RETURNING counts_against"
    return next((limit for (limit,) in sql.rows(statement, task, key)), None)


def lost_operations() -> list[tuple[str, str, bool]]:
    """Each operation that is past its deadline or has no worker: its task, its key and whether its worker lives."""
    now = clock.now()
    return sql.rows(
        "SELECT o.task_id, o.key, w.id IS NOT NULL FROM journal_runningoperation o "
        "LEFT JOIN journal_worker w ON w.id = o.worker AND w.leased_until > %s "
        "WHERE w.id IS NULL OR o.deadline < %s",
        *(now, now),
    )


def usage(limit: str, build: str) -> tuple[int, bool]:
    """How many operations count against a limit, and whether any task that this build can run waits for it."""
    running = "SELECT COUNT(*) FROM journal_runningoperation WHERE counts_against = %s"
    waiting = f"SELECT 1 FROM journal_task t WHERE {_WAITING}"
    return sql.rows(f"SELECT ({running}), EXISTS ({waiting})", limit, limit, build, ANY_BUILD)[0]


def limits_waited_for() -> list[str]:
    return [limit for (limit,) in sql.rows(f"SELECT DISTINCT waiting_for FROM journal_task t WHERE {_ANY_WAITING}")]


def wake_waiting(limit: str, build: str, count: int) -> int:
    """Make `count` tasks that wait for a limit due: the least busy owner's first, then the least busy tree's.

    Subtasks of one owner go by age alone. The trees are not locked, so this passes over a locked row.
    """
    running = (
        "SELECT r.owner, COUNT(*) AS running FROM journal_runningoperation o JOIN journal_task r ON r.id = o.task_id "
        "WHERE o.counts_against = %s GROUP BY r.owner"
    )
    of_one_owner = "CASE WHEN t.caller_id IS NULL THEN m.reserved_tokens ELSE 0 END, t.waiting_since"
    first = (
        "SELECT t.id FROM journal_task t JOIN journal_mission m ON m.id = t.mission_id "
        f"LEFT JOIN ({running}) AS busy ON busy.owner = t.owner WHERE {_WAITING} ORDER BY COALESCE(busy.running, 0) + "
        f"ROW_NUMBER() OVER (PARTITION BY t.owner ORDER BY {of_one_owner}), t.waiting_since LIMIT %s"
    )
    asleep = f"SELECT id FROM journal_task WHERE (run_at IS NULL OR run_at > %s) AND id IN ({first}){sql.skip_locked()}"
    now, statement = clock.now(), f"UPDATE journal_task SET run_at = %s WHERE id IN ({asleep})"
    return sql.run(statement, now, now, limit, limit, build, ANY_BUILD, count)


def mission_of(task: str) -> str | None:
    return next((mission for (mission,) in sql.rows("SELECT mission_id FROM journal_task WHERE id = %s", task)), None)


def extend_queue(queue: str, *, last: bool) -> tuple[int, str] | None:
    """Take the next position in a delivery queue. Returns it with the queue's origin, or None if that is sealed."""
    statement = "UPDATE journal_deliveryqueue SET length = length + 1, sealed = %s WHERE task_id = %s AND NOT sealed"
    return next(iter(sql.rows(f"{statement} RETURNING length, origin", last, queue)), None)


def wake_if_idle(task: str) -> bool:
    statement = "UPDATE journal_task SET state = 'ready', run_at = %s WHERE id = %s AND state = 'idle'"
    return bool(sql.run(statement, clock.now(), task))


def delivery_queue(id: str) -> DeliveryQueue:
    return DeliveryQueue.objects.raw("SELECT * FROM journal_deliveryqueue WHERE task_id = %s", [id])[0]


def next_delivery(queue: str) -> Delivery | None:
    """The first of a queue's deliveries that is not settled."""
    statement = "SELECT * FROM journal_delivery WHERE queue_id = %s AND settled_at IS NULL ORDER BY position LIMIT 1"
    return next(iter(Delivery.objects.raw(statement, [queue])), None)


def copy_sqlite_file(path: str) -> None:
    sql.run("VACUUM INTO %s", path)


def read_one_snapshot() -> None:
    """Make the open PostgreSQL transaction see the journal as it is at one moment."""
    sql.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")


def allow_a_long_transaction(alias: str) -> None:
    with connections[alias].cursor() as cursor:
        cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
