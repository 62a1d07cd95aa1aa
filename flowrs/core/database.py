"""Migrating the journal, and what SQLite and PostgreSQL do differently: locks, durability and connections."""

import fcntl
import subprocess
import sys
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager

from django.apps import apps
from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import DatabaseError, InterfaceError, OperationalError, connection
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.migrations.executor import MigrationExecutor

from flowrs.core import sql
from flowrs.core.config import BadSetting, config, wrong_folder_hint

OUTAGE = (OperationalError, InterfaceError)  # the errors that mean "the database is unavailable", and not a bug
_MIGRATION_LOCK = 0x666C6F77
_MIGRATING = """
from flowrs.core import heap
heap.pause_collecting()
import django
django.setup()
from flowrs.core.database import migrate
migrate()
"""


def on_postgres() -> bool:
    return config().on_postgres


def lock(name: str) -> None:
    """Wait for a named lock, and hold it until the transaction ends. On SQLite each transaction excludes all others."""
    assert connection.in_atomic_block
    if on_postgres():
        sql.rows("SELECT pg_advisory_xact_lock(%s)", zlib.crc32(name.encode()))


def try_lock(name: str) -> bool:
    """Like `lock`, but return False at once if another transaction holds it."""
    return not on_postgres() or sql.rows("SELECT pg_try_advisory_xact_lock(%s)", zlib.crc32(name.encode()))[0][0]


@contextmanager
def _migration_lock() -> Iterator[None]:
    """Let one process at a time migrate. The lock is held across transactions."""
    if on_postgres():
        sql.rows("SELECT pg_advisory_lock(%s)", _MIGRATION_LOCK)
        try:
            yield
        finally:
            sql.rows("SELECT pg_advisory_unlock(%s)", _MIGRATION_LOCK)
    else:
        with open(f"{connection.settings_dict['NAME']}.lock", "w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield


def release_connection() -> None:
    """Close this thread's PostgreSQL connection before a long wait, since a server allows only so many."""
    if on_postgres():
        connection.close()


def commit_without_sync() -> None:
    """Let this connection's commits return before they are on the disk."""
    sql.run("SET synchronous_commit = off" if on_postgres() else "PRAGMA synchronous = NORMAL")


def truncate_wal() -> None:
    """Empty SQLite's write-ahead log, which still holds erased bytes. That blocks writers, so it waits briefly."""
    if not on_postgres():
        ((timeout_ms,),) = sql.rows("PRAGMA busy_timeout")
        sql.rows("PRAGMA busy_timeout = 250")
        try:
            sql.rows("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            sql.rows(f"PRAGMA busy_timeout = {timeout_ms}")


def pg_notify(channel: str, payload: str) -> None:
    sql.rows("SELECT pg_notify(%s, %s)", channel, payload)


def pg_listen(channel: str) -> BaseDatabaseWrapper:
    """Open a new connection that listens on a channel."""
    listener = connection.copy()
    with listener.cursor() as cursor:
        cursor.execute(f"LISTEN {channel}")
    return listener


def migrate() -> None:
    if not config().journal:
        advice = "Run `flowrs init`, or set it to a SQLite path or postgres:// URL."
        raise BadSetting(f"FLOWRS_JOURNAL: is not set. {advice}{wrong_folder_hint()}")
    with _as_bad_setting():
        _require_own_sessions()
        with _migration_lock():
            if is_behind():
                call_command("migrate", verbosity=0, interactive=False, skip_checks=True)


def migrate_for_a_server() -> None:
    """Migrate in another process, since migrating leaves some 20 MB in use for as long as its process lives."""
    with _as_bad_setting():
        if config().journal and is_behind():
            subprocess.run([sys.executable, "-P", "-c", _MIGRATING], capture_output=True)
    migrate()  # which meets again, and reports, whatever stopped that process


def _require_own_sessions() -> None:
    """Refuse a pooler that shares sessions among connections, which breaks LISTEN, settings and the migration lock.

    Such a pooler hands out the session that was freed last. A busy one can escape notice, but none is blamed wrongly.
    """
    if not on_postgres():
        return
    with closing(connection.copy()) as other:
        first, second, again = map(_session_id, (connection, other, connection))
    if first == second or first != again:
        raise BadSetting(
            "FLOWRS_JOURNAL: leads through a pooler in transaction or statement mode, and flowRS needs a session for "
            "each connection. Set PgBouncer's pool_mode to session, or connect to PostgreSQL directly."
        )


def _session_id(database: BaseDatabaseWrapper) -> int:
    with database.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        return int(cursor.fetchone()[0])


def require_a_journal() -> None:
    """Stop a command if the journal is missing, empty or another program's, which it would take for the real one."""
    ours = {model._meta.db_table for model in apps.get_models() if model._meta.app_label in settings.SOURCE_PACKAGES}
    with _as_bad_setting():
        if not config().journal or ours.isdisjoint(connection.introspection.table_names()):
            raise CommandError("FLOWRS_JOURNAL holds no journal. Check its path, or run this in the server's folder.")


def is_behind() -> bool:
    executor = MigrationExecutor(connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))


@contextmanager
def _as_bad_setting() -> Iterator[None]:
    try:
        yield
    except DatabaseError as error:
        raise BadSetting(f"FLOWRS_JOURNAL: cannot be opened: {error}") from None
