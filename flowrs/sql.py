"""The few statements that every slice runs, which cost a fifth as much on the cursor as through the ORM."""

import zlib
from datetime import datetime
from typing import Any

from django.db import connection


def on_postgres() -> bool:
    return connection.vendor == "postgresql"


def run(statement: str, *parameters: Any) -> int:
    """Returns how many rows it changed."""
    with connection.cursor() as cursor:
        cursor.execute(statement, _adapted(parameters))
        return int(cursor.rowcount)


def rows(statement: str, *parameters: Any) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(statement, _adapted(parameters))
        return list(cursor.fetchall())


def marks(count: int) -> str:
    return ", ".join(["%s"] * count)


def lock(name: str) -> None:
    """Exclude other holders of the name until the transaction ends. On SQLite a transaction excludes all others."""
    assert connection.in_atomic_block
    if on_postgres():
        rows("SELECT pg_advisory_xact_lock(%s)", zlib.crc32(name.encode()))


def _adapted(parameters: tuple[Any, ...]) -> list[Any]:
    return [connection.ops.adapt_datetimefield_value(p) if isinstance(p, datetime) else p for p in parameters]
