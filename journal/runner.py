"""The three ways a task moves on: a claimed slice, a flight that lands, and a flight that never will."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from django.db import InterfaceError, OperationalError, transaction

from flowrs import build, doorbell
from flowrs.crash_points import Point, reach
from flowrs.logs import log_bug
from journal import queue, registry, store, timings
from journal.models import ANY_BUILD, Task
from journal.slice import Launcher, Slice
from journal.store import Claim, Queued

MAX_ATTEMPTS = 5
OUTAGE = (OperationalError, InterfaceError)

log = logging.getLogger(__name__)


class Landing(NamedTuple):
    task: str
    key: str
    input: Queued


Job = TypeVar("Job", Claim, Landing)


def run_claims(launcher: Launcher, claims: Sequence[Claim]) -> None:
    """A slice that fails keeps its lease, so it is tried again when that runs out."""
    reach(Point.CLAIMED)
    _commit(claims, lambda claim: _run(launcher, claim))


def land(launcher: Launcher | None, landings: Sequence[Landing]) -> None:
    """Record what came back and, given a launcher, run the slice that takes it in the same commit."""
    reach(Point.BEFORE_LANDING)
    for landing in _commit(landings, lambda landing: _land(launcher, landing)):
        with transaction.atomic():  # the slice has a bug, which must not cost the result
            store.lock_trees(landing.task)
            _land(None, landing)


def cut_off(task: str, key: str, reason: str) -> Landing:
    return Landing(task, key, Queued("cut_off", {"key": key, "reason": reason}))


def cut_off_lost_flights() -> None:
    lost = [cut_off(task, key, "deadline" if alive else "crash") for task, key, alive in store.lost_flights()]
    for start in range(0, len(lost), 50):
        land(None, lost[start : start + 50])


def do_chores() -> None:
    for chore in registry.chores:
        try:
            chore()
        except Exception as error:
            log_bug(log, f"The chore {chore.__name__} failed", error)


def _commit(jobs: Sequence[Job], do: Callable[[Job], None]) -> list[Job]:
    """One commit for all, or one each if any fails. Returns those that failed."""
    began = time.perf_counter()
    try:
        with transaction.atomic():
            store.lock_trees(*(job.task for job in jobs))
            for job in jobs:
                do(job)
            reach(Point.BEFORE_SLICE_COMMIT)
    except OUTAGE:
        raise
    except Exception as error:
        if len(jobs) > 1:
            return [failed for job in jobs for failed in _commit([job], do)]
        log_bug(log, f"A slice of {jobs[0].task} failed", error)
        return list(jobs)
    timings.observe(time.perf_counter() - began, len(jobs) or 1)
    return []


def _run(launcher: Launcher, claim: Claim) -> None:
    task = store.load(claim.task)
    if not task or task.claim != claim.version:
        return
    if claim.attempts <= MAX_ATTEMPTS:
        registry.kinds[task.kind].run(Slice(task, launcher))
        return
    Task.objects.filter(id=task.id).update(parked=True, state=Task.State.WAITING, attempts=0, leased_until=None)
    for hook in registry.when_parked:
        hook(task.id)
    doorbell.ring("change", task.id)


def _land(launcher: Launcher | None, landing: Landing) -> None:
    if not store.end_flight(landing.task, landing.key):
        return
    task = store.load(landing.task) if launcher else None
    if task and task.build in (build.current(), ANY_BUILD) and not task.parked:
        registry.kinds[task.kind].run(Slice(task, launcher, landing.input))
    else:
        queue.post(landing.task, landing.input.kind, landing.input.body)
