"""A job as a kind of journal task: it waits its turn in a lane, flies, and answers its caller once."""

from functools import partial
from typing import Any

from django.db import transaction

from flowrs import ids, sql
from flowrs.actors import Actor
from flowrs.config import config
from journal import errands, queue, store
from journal.models import Task
from journal.slice import Slice
from lab.engines import Message
from lab.jobs import flight, withholding
from lab.jobs.trade import WAITING, trades
from lab.models import Job
from toolbox.call import Call, ToolError

KIND = "job"
MAX_WAITING = 8
MAX_UNFINISHED = 1000
GRACE_S = 30  # an engine keeps its own deadline; the flight's is for one that somehow does not
CUT_OFF = "Error: the server stopped or restarted, which cut this run off."


def start(call: Call, tool: str, request: Message, **fields: Any) -> str:
    if Job.objects.exclude(lane="").count() >= MAX_UNFINISHED:
        raise ToolError(f"{MAX_UNFINISHED} lab jobs are unfinished, which is the limit. Try again later.")
    id, trade = ids.new("jb"), trades[tool]
    # A subscription outlives an upgrade, so what feeds it must too.
    errands.start(id, KIND, {"sends": 0, "phase": "queued"}, caller=call.task, key=call.key, any_build=trade.streams)
    Job.objects.create(task_id=id, tool=tool, thread=call.thread or "", request=request, lane=trade.lane, **fields)
    return id


class JobKind:
    format = 1

    def run(self, slice: Slice) -> None:
        job, memory = Job.objects.get(pk=slice.task.id), dict(slice.task.memory)
        trade = trades[job.tool]
        for input in slice.inputs:
            if input.kind == "done":
                return _finish(slice, job, **input.body)
            if input.kind == "phase":
                memory["phase"] = input.body["phase"]
            elif memory["sends"] >= trade.sends:
                return _finish(slice, job, CUT_OFF, ended="cut_off")
            else:
                memory["phase"] = "queued"
        if memory["phase"] == "queued" and _takes_a_place(job):
            memory = {"sends": memory["sends"] + 1, "phase": "running"}
            key, timeout_s = f"send-{memory['sends']}", trade.timeout_s(job.request)
            slice.launch(key, partial(flight.work, job, key, timeout_s), timeout_s + trade.beat_s(job) + GRACE_S)
        if memory != slice.task.memory or slice.task.state == Task.State.READY:
            errands.tell_caller(job.pk, "phase", {"phase": memory["phase"]})
        state = Task.State.RUNNING if job.is_running else Task.State.WAITING
        return slice.save(state, memory, phase=memory["phase"])

    def cancel(self, slice: Slice, actor: Actor, reason: str) -> None:
        _finish(slice, Job.objects.get(pk=slice.task.id), f"Error: this was cancelled. {reason}", ended="cancelled")

    def erase(self, task: str) -> bool:
        Job.objects.filter(pk=task).delete()
        return True


def _capacity(lane: str) -> int:
    return MAX_WAITING if lane == WAITING else config().lab_jobs


def _takes_a_place(job: Job) -> bool:
    sql.lock("audit")  # the last lock of any transaction: one of its own would need an order against that
    others = Job.objects.filter(lane=job.lane, is_running=True).exclude(pk=job.pk)
    job.is_running = others.count() < _capacity(job.lane)
    job.save(update_fields=["is_running"])
    return job.is_running


def _finish(slice: Slice, job: Job, text: str, ended: str, evidence: Any = None, display: Any = ()) -> None:
    depends = ended == "finished" or (ended == "failed" and trades[job.tool].faults_depend_on_values)
    job.result = job.answer = text
    if job.is_neural and depends:
        job.answer, ended, display = withholding.notice(job), "withheld", ()
    job.request, job.lane, job.is_running, job.evidence = None, "", False, evidence or {}
    job.save()
    errands.finish(slice, job.answer, ended=ended, display=[*display, {"type": "job", "task": job.pk}])
    transaction.on_commit(call_the_next, robust=True)


def call_the_next() -> None:
    """Also a chore, since a crash can come between a job's end and this."""
    for lane in set(Job.objects.exclude(lane="").values_list("lane", flat=True)):
        jobs = Job.objects.filter(lane=lane)
        free = _capacity(lane) - jobs.filter(is_running=True).count()
        line = jobs.filter(is_running=False, task__parked=False).exclude(task__in=Task.objects.held())
        for id in line.order_by("task__created_at").values_list("pk", flat=True)[: max(free, 0)]:
            with transaction.atomic():
                store.lock_trees(id)
                queue.wake(Task.objects.filter(id=id))


def free_lost_places() -> None:
    """A job that was cut off and is now held by an upgrade runs nothing, and must not keep others waiting."""
    lost = Job.objects.filter(is_running=True, task__flights=None)
    if lost.exists():
        lost.update(is_running=False)
