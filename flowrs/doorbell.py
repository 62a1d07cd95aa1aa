"""Hints between processes, sent after a commit. One may be lost, so every listener also polls.

On PostgreSQL a bell is NOTIFY. On SQLite it is a datagram to each listener's socket, in a folder named for the
journal; a socket's path is too short to lie beside the journal itself.
"""

import glob
import os
import secrets
import select
import socket
import tempfile
import time
from contextlib import suppress
from functools import cache, lru_cache, partial
from typing import Literal, Protocol

from django.db import connection, transaction

from flowrs import sql
from flowrs.text import digest

Bell = Literal["work", "change"]
LISTED_S = 0.25  # for which a new listener may go unrung


class Listener(Protocol):
    def wait(self, seconds: float) -> list[str]:
        """The subjects that were rung, as soon as there are any."""

    def close(self) -> None: ...


def ring(bell: Bell, subject: str = "") -> None:
    if sql.on_postgres():
        sql.rows("SELECT pg_notify(%s, %s)", f"flowrs_{bell}", subject)
    else:
        transaction.on_commit(partial(_send, bell, subject))


def listen(bell: Bell) -> Listener:
    return _Notifications(bell) if sql.on_postgres() else _Datagrams(bell)


@cache
def _folder(bell: Bell, journal: str) -> str:
    return os.path.join(tempfile.gettempdir(), f"flowrs-{digest(journal)[:12]}-{bell}")


@cache
def _sender() -> socket.socket:
    sender = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    sender.setblocking(False)
    return sender


def _send(bell: Bell, subject: str) -> None:
    for listener in _listeners(bell, time.monotonic() // LISTED_S):
        with suppress(OSError):  # it has gone, or has bells enough to answer
            try:
                _sender().sendto(subject.encode(), listener)
            except ConnectionRefusedError:
                os.unlink(listener)  # its process was killed


@lru_cache(maxsize=4)
def _listeners(bell: Bell, when: float) -> list[str]:
    return glob.glob(os.path.join(glob.escape(_folder(bell, connection.settings_dict["NAME"])), "*"))


class _Datagrams:
    def __init__(self, bell: Bell) -> None:
        folder = _folder(bell, connection.settings_dict["NAME"])
        self.path = os.path.join(folder, secrets.token_hex(4))
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.setblocking(False)
        os.makedirs(folder, mode=0o700, exist_ok=True)
        self.socket.bind(self.path)
        time.sleep(LISTED_S)

    def wait(self, seconds: float) -> list[str]:
        subjects = []
        if select.select([self.socket], [], [], seconds)[0]:
            with suppress(BlockingIOError):
                while True:
                    subjects.append(self.socket.recv(256).decode())
        return subjects

    def close(self) -> None:
        self.socket.close()
        with suppress(OSError):
            os.unlink(self.path)
            os.rmdir(os.path.dirname(self.path))


class _Notifications:
    def __init__(self, bell: Bell) -> None:
        self.database = connection.copy()
        with self.database.cursor() as cursor:
            cursor.execute(f"LISTEN flowrs_{bell}")

    def wait(self, seconds: float) -> list[str]:
        with self.database.wrap_database_errors:
            return [heard.payload for heard in self.database.connection.notifies(timeout=seconds, stop_after=1)]

    def close(self) -> None:
        self.database.close()
