"""The threads of one worker process: one for each flight, one that lands them, and one that keeps the lease."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Sequence
from functools import cache, partial

from django.db import connection

from flowrs import build, clock, ids, rows, sql
from flowrs.config import config
from flowrs.logs import log_bug
from journal import runner, timings
from journal.cluster import BEAT_S, LEASE_S
from journal.cluster.pilots import Pilots
from journal.models import Worker
from journal.runner import Landing
from journal.slice import Work
from journal.store import Claim, Queued

GROUP = 8  # landings in one commit, during which SQLite has no other writer

log = logging.getLogger(__name__)


class Crew:
    def __init__(self) -> None:
        self.id = ids.new("wk")
        self._landings: queue.SimpleQueue[Landing] = queue.SimpleQueue()
        self._out: set[tuple[str, str]] = set()
        self._pilots = Pilots()
        self._draining = False
        self._retired = threading.Event()

    def start(self, pulse: Callable[[], None]) -> None:
        self._beat()
        threading.Thread(target=self._land_for_ever, name="lander", daemon=True).start()
        self._keeper = threading.Thread(target=self._keep, args=[pulse], name="keeper", daemon=True)
        self._keeper.start()

    def take_off(self, task: str, key: str, work: Work) -> None:
        self._out.add((task, key))
        try:
            self._pilots.send(partial(self._fly, task, key, work))
        except RuntimeError as error:  # the system has no more threads to give
            log.error("Cannot send for %s: %s", task, error)
            self._landings.put(runner.cut_off(task, key, "crash"))

    def wait_for_landings(self) -> None:
        """Landings are taken as they come, so a backlog is better left in the journal, where shares take turns."""
        deadline = time.monotonic() + 1
        while self._landings.qsize() > GROUP and time.monotonic() < deadline:
            time.sleep(0.002)

    def drain(self) -> None:
        """Record what lands in time, start nothing new, and give up the lease so that the rest is taken up at once."""
        self._draining = True
        deadline = time.monotonic() + config().drain_s
        while self._out and time.monotonic() < deadline:
            time.sleep(0.02)
        self._retired.set()
        self._keeper.join()
        Worker.objects.filter(id=self.id).delete()

    def _fly(self, task: str, key: str, work: Work) -> None:
        try:
            landing = Landing(task, key, Queued(*work()))
        except Exception as error:
            log_bug(log, f"A flight of {task} failed", error)
            landing = runner.cut_off(task, key, "crash")
            connection.close()
        self._landings.put(landing)
        sql.let_go()

    def _land_for_ever(self) -> None:
        while True:
            landings = [self._landings.get()]
            while len(landings) < GROUP and not self._landings.empty():
                landings.append(self._landings.get())
            try:
                runner.land(None if self._draining else self, landings)
            except runner.OUTAGE as error:
                log.error("Cannot record %d results yet: %s", len(landings), error)
                connection.close()
                time.sleep(1)
                for landing in landings:
                    self._landings.put(landing)
                continue
            except Exception as error:  # their deadlines will cut them off
                log_bug(log, "A result could not be stored", error)
            self._out.difference_update((landing.task, landing.key) for landing in landings)

    def _keep(self, pulse: Callable[[], None]) -> None:
        beaten = patient_until = clock.now()
        while True:
            pulse()
            try:
                if (silence := (clock.now() - beaten).total_seconds()) >= BEAT_S or silence < 0:
                    self._beat()
                    # What kept this worker from the journal may have kept the others, who are alive too.
                    if (clock.now() - beaten).total_seconds() > LEASE_S - BEAT_S:
                        patient_until = clock.after(2 * BEAT_S)
                    beaten = clock.now()
                if clock.now() >= patient_until:
                    runner.cut_off_lost_flights()
            except Exception as error:
                log_bug(log, "A worker's heartbeat failed", error)
                connection.close()
            if self._retired.wait(1):
                return

    def _beat(self) -> None:
        if not rows.update(Worker, self.id, leased_until=clock.after(LEASE_S), timings=timings.so_far()):
            Worker.objects.filter(leased_until__lt=clock.now()).delete()
            url = config().public_url or ""
            Worker.objects.create(id=self.id, build=build.current(), url=url, leased_until=clock.after(LEASE_S))


@cache
def of_this_process() -> Crew:
    return Crew()


def run_claims(claims: Sequence[Claim]) -> None:
    try:
        runner.run_claims(of_this_process(), claims)
        of_this_process().wait_for_landings()
    except runner.OUTAGE as error:
        log.error("Cannot run %d slices yet: %s", len(claims), error)
