"""The end of an invocation: its answer is queued in the commit that closes its task."""

from base64 import b64encode
from typing import Any

from flowrs import rows
from flowrs.config import config
from journal.models import Artefact, Task
from journal.outbox import lanes
from journal.slice import Slice
from rap import messages
from rap.callbacks import CHANNEL
from rap.models import Invocation
from toolbox import registry
from toolbox.call import Call
from toolbox.sources import sources


def call_of(slice: Slice, invocation: Invocation, **more: Any) -> Call:
    return Call(
        slice.task.id, (invocation.names or {}).get("group_id"), owner=slice.task.owner, task=slice.task.id, **more
    )


def answer(slice: Slice, invocation: Invocation, text: str, diff: Any = None, display: Any = ()) -> None:
    if url := invocation.callback_url:
        limit = config().rap_max_result_bytes
        body = messages.result(invocation.names, text, limit, diff=diff, images=images_in(display))
        lanes.send(CHANNEL, url, body, about=invocation.pk, owner=slice.task.owner, label="tool_result")
    close(slice, text, display)


def images_in(display: Any) -> list[dict[str, str]]:
    kept = [segment["artefact"] for segment in display or () if segment["type"] == "image"]
    found = Artefact.objects.in_bulk(kept) if kept else {}
    return [
        {"data": b64encode(found[id].data).decode(), "mediaType": found[id].media_type} for id in kept if id in found
    ]


def close(slice: Slice, result: str | None = None, display: Any = ()) -> None:
    rows.update(Invocation, slice.task.id, result=result, display=display or None, is_live=False, callback_url="")
    slice.save(Task.State.CLOSED, {})


def erase(task: str) -> bool:
    name = rows.get(Invocation, task).operation
    kept = name if registry.find(name) or name in sources else ""  # a made-up name is content
    rows.update(Invocation, task, operation=kept, arguments=None, names=None, result=None, display=None, graph="")
    return True
