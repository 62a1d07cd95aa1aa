"""A job outside its slice: run the engine, and pass on what it reports."""

import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

from django.db import transaction

from flowrs.config import config
from flowrs.text import to_json
from journal import errands, queue, store
from journal.models import Flight, Input
from lab import subprocesses
from lab.engines import Fault, Message
from lab.jobs import withholding
from lab.jobs.trade import trades
from lab.models import Job

MAX_UNHEARD = 16  # chunks that the caller has yet to take, which is what bounds its slice


def work(job: Job, key: str, timeout_s: float) -> tuple[str, dict[str, Any]]:
    began, is_wanted = time.monotonic(), Flight.objects.filter(task=job.pk, key=key).exists
    done = _run(job, key, timeout_s, is_wanted)
    if job.is_neural and (beat_s := trades[job.tool].beat_s(job)):
        withholding.wait_for_the_beat(began, beat_s, is_wanted)
    return "done", done


def _run(job: Job, key: str, timeout_s: float, is_wanted: Callable[[], bool]) -> dict[str, Any]:
    trade = trades[job.tool]
    request = job.request | {"cache": str(config().lab_cache)}
    try:
        with closing(subprocesses.messages(trade.engine, request, timeout_s, is_wanted)) as messages:
            for message in messages:
                # Even how far neural work gets depends on the values.
                if not job.is_neural and ("phase" in message or ("chunk" in message and trade.streams)):
                    _pass_on(job, key, message)
        outcome = trade.conclude(job, message["result"])
    except Fault as fault:
        return {"text": f"Error: {fault}", "ended": "failed"}
    shown = {"evidence": outcome.evidence, "display": outcome.display}
    return {"text": to_json(outcome.result | {"task": job.pk}), "ended": "finished", **shown}


def _pass_on(job: Job, key: str, message: Message) -> None:
    flight = Flight.objects.filter(task=job.pk, key=key)
    unheard = Input.objects.filter(task__errands=job.pk, body__isnull=False)
    while "chunk" in message and unheard.count() >= MAX_UNHEARD and flight.exists():
        time.sleep(0.02)
    with transaction.atomic():
        store.lock_trees(job.pk)
        if not flight.exists():
            raise Fault("it was cancelled.")
        if "phase" in message:
            queue.post(job.pk, "phase", message)
        else:
            errands.tell_caller(job.pk, "news", message)
