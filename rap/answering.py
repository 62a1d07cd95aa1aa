"""The end of an invocation: its answer is queued in the commit that closes its task."""

from typing import Any

from flowrs.config import config
from journal.models import Task
from journal.outbox import lanes
from journal.slice import Slice
from rap import messages
from rap.callbacks import CHANNEL
from rap.models import Invocation
from toolbox import registry
from toolbox.call import Call
from toolbox.sources import sources


def call_of(slice: Slice, invocation: Invocation, **more: Any) -> Call:
    return Call(slice.task.id, (invocation.names or {}).get("group_id"), owner=slice.task.owner, **more)


def answer(slice: Slice, invocation: Invocation, text: str, diff: Any = None) -> None:
    if url := invocation.callback_url:
        body = messages.result(invocation.names, text, config().rap_max_result_bytes, diff=diff)
        lanes.send(CHANNEL, url, body, about=invocation.pk, owner=slice.task.owner, label="tool_result")
    close(slice, text)


def close(slice: Slice, result: str | None = None) -> None:
    Invocation.objects.filter(pk=slice.task.id).update(result=result, is_live=False, callback_url="")
    slice.save(Task.State.CLOSED, {})


def erase(task: str) -> bool:
    invocation = Invocation.objects.filter(pk=task)
    invocation.update(arguments=None, names=None, result=None, graph="")
    invocation.exclude(operation__in=[*registry.tools, *sources]).update(operation="")  # a made-up name is content
    return True
