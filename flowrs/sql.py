"""The few statements that every slice runs, which cost a fifth as much on the cursor as through the ORM."""

import zlib
from datetime import UTC, datetime
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connection, connections

from flowrs.config import config
from flowrs.sqlite.base import patiently


def on_postgres() -> bool:
    return config().on_postgres


def run(statement: str, *parameters: Any) -> int:
    """Returns how many rows it changed."""
    return _execute(statement, parameters)[1]


def rows(statement: str, *parameters: Any) -> list[tuple[Any, ...]]:
    return _execute(statement, parameters)[0]


def _execute(statement: str, parameters: tuple[Any, ...]) -> tuple[list[tuple[Any, ...]], int]:
    database = connections[DEFAULT_DB_ALIAS]
    if database.vendor != "sqlite" or database.force_debug_cursor or database.connection is None:
        with database.cursor() as cursor:
            cursor.execute(statement, [_adapted(database.ops, each) for each in parameters])
            return cursor.fetchall() if cursor.description else [], cursor.rowcount
    # Django's cursor costs more than SQLite takes over one of these statements.
    database.validate_no_broken_transaction()
    values = [str(each.astimezone(UTC))[:-6] if isinstance(each, datetime) else each for each in parameters]
    with database.wrap_database_errors:
        done = patiently(database.connection.execute, statement.replace("%s", "?"), values)
        return done.fetchall(), done.rowcount


def marks(count: int) -> str:
    return ", ".join(["%s"] * count)


def skip_locked() -> str:
    return " FOR UPDATE SKIP LOCKED" if on_postgres() else ""


def lock(name: str) -> None:
    """Exclude other holders of the name until the transaction ends. On SQLite a transaction excludes all others."""
    assert connection.in_atomic_block
    if on_postgres():
        rows("SELECT pg_advisory_xact_lock(%s)", zlib.crc32(name.encode()))


def _adapted(operations: Any, value: Any) -> Any:
    return operations.adapt_datetimefield_value(value) if isinstance(value, datetime) else value


def let_go() -> None:
    """Before a long wait, which must not hold one of PostgreSQL's few connections."""
    if on_postgres():
        connection.close()
