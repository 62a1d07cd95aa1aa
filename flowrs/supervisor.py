"""Keeps a django-q2 cluster alive, and never lets one outlive the server.

A small process is forked before the server has any thread or connection, and it forks each cluster. So all of them
share what has been imported, and a replacement starts at once. A cluster that loses a member may be wedged on a lock
that the member held, so its whole process group is replaced.
"""

import logging
import multiprocessing
import os
import resource
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait

from django.core.management import CommandError
from django.db import connections

from flowrs.core import build, database, heap, http_client
from flowrs.core.config import config
from journal.cluster.sentinel import ClusterSentinel
from threads.providers.choice import providers
from toolbox.hosts import current as hosts

POLL_S = 0.25

log = logging.getLogger(__name__)
_forking = multiprocessing.get_context("fork")


class Workers:
    """The server's hold on its cluster. Make it before any thread is started, since it forks."""

    def __init__(self, listener: socket.socket | None) -> None:
        hosts.open_link()
        _load_what_workers_share()
        self._orders, theirs = _forking.Pipe()
        # Every member of a cluster watches this pipe, and dies when the server's end of it closes.
        lifeline, self._lifeline = _forking.Pipe(duplex=False)
        self._is_stopping = False
        self._supervisor = _forking.Process(target=self._supervise, args=(theirs, lifeline, listener))
        self._supervisor.start()
        theirs.close()
        lifeline.close()

    def start(self, on_end: Callable[[], None]) -> None:
        """Start working. `on_end` is called, on another thread, once the workers have stopped for good."""
        self._orders.send("start")

        def wait_for_the_end() -> None:
            self._orders.poll(None)  # the supervisor never writes, so this returns when it has gone
            on_end()

        threading.Thread(target=wait_for_the_end, name="supervisor", daemon=True).start()

    def stop(self) -> None:
        """Let the workers finish what they are doing. Called again, it kills them."""
        if self._is_stopping:
            log.warning("Stopping at once. Whatever is running is cut off.")
            self._lifeline.close()
        else:
            self._is_stopping = True
            with suppress(OSError):
                self._orders.send("stop")

    def close(self) -> None:
        self._lifeline.close()
        self._supervisor.join()
        if self._supervisor.exitcode:
            raise CommandError(f"The workers' supervisor ended with status {self._supervisor.exitcode}.")
        if self._is_stopping:
            # A sandbox holds the journal open, so SQLite would not empty its write-ahead log as the workers leave.
            with suppress(*database.OUTAGE):
                database.truncate_wal()

    def _supervise(self, orders: Connection, lifeline: Connection, listener: socket.socket | None) -> None:
        self._orders.close()
        self._lifeline.close()
        if listener:
            listener.close()
        hosts.leave_to_the_parent()
        for number in (signal.SIGINT, signal.SIGTERM):  # the server gets them too, and decides
            signal.signal(number, signal.SIG_IGN)

        def is_wanted(after_s: float) -> bool:
            return not wait([orders, lifeline], after_s)

        wait([orders, lifeline])  # for the first order, or for the server's end
        pause = 0.0
        with suppress(EOFError):
            if not lifeline.poll() and orders.recv() == "start":
                while is_wanted(pause):
                    started = time.monotonic()
                    _run_cluster(is_wanted, orders, lifeline)
                    pause = 0 if time.monotonic() - started > 10 else min(pause + 0.25, 3)


@contextmanager
def workers(listener: socket.socket | None = None) -> Iterator[Workers]:
    """Workers that have yet to start, and are killed as the block ends. They will not hold the server's listener."""
    held = Workers(listener)
    try:
        yield held
    finally:
        held.close()


def make_room_for_sockets() -> None:
    """Raise the limit on open files, often 1,024, so that the limits on streams and completions are reached first."""
    wanted = max(config().max_streams, 3 * config().threads_in_flight) + 1024  # an operation may also open the journal
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:  # no limit is -1
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(wanted, hard) if hard >= 0 else wanted, hard))


def on_stop_signals(handler: Callable[[], None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: handler())


def _load_what_workers_share() -> None:
    build.current()
    http_client.tls_context()
    for model in providers().values():
        model.price()
    connections.close_all()
    heap.collect_and_freeze()


def _run_cluster(is_wanted: Callable[[float], bool], orders: Connection, lifeline: Connection) -> None:
    cluster = _forking.Process(target=_be_the_cluster, args=(orders, lifeline))
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])  # until the cluster has its handler
    cluster.start()
    while cluster.is_alive() and is_wanted(POLL_S):
        pass
    if is_wanted(0):
        log.warning("The cluster lost a member, and is being replaced.")
    else:
        cluster.terminate()
        while cluster.is_alive() and not lifeline.poll(POLL_S / 5):
            pass
    cluster.kill()
    with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies
        assert cluster.pid
        os.killpg(cluster.pid, signal.SIGKILL)
    cluster.join()


def _be_the_cluster(orders: Connection, lifeline: Connection) -> None:
    os.setsid()
    orders.close()
    # At Python's default of 5 ms, busy threads would stall a slice, and the journal's lock, at each statement.
    sys.setswitchinterval(0.0005)
    ClusterSentinel(lifeline.fileno()).start()
