import sqlite3
import time

from django.db.backends.sqlite3 import base

LOOK_MS = 1


class DatabaseWrapper(base.DatabaseWrapper):
    def _start_transaction_under_autocommit(self) -> None:
        """SQLite's own wait backs off to 100 ms, so whoever has waited longest is the least likely to get the lock."""
        patience_s = self.settings_dict["OPTIONS"]["timeout"]
        deadline, execute = time.monotonic() + patience_s, self.connection.execute
        with self.wrap_database_errors:
            execute(f"PRAGMA busy_timeout = {LOOK_MS}")
            try:
                while not self.connection.in_transaction:
                    try:
                        execute("BEGIN IMMEDIATE")
                    except sqlite3.OperationalError as error:
                        if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                            raise
            finally:
                execute(f"PRAGMA busy_timeout = {int(patience_s * 1000)}")
