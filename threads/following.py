"""A thread's history as server-sent events."""

from typing import Any

from django.http import HttpResponse

from flowrs.text import to_json
from flowrs.web.handler import Follow
from journal.models import Task, Worker
from threads.models import waits_of
from threads.shapes import history_of

AT_ONCE = 200


def response(task: Task, after: int, told: Any) -> HttpResponse:
    """The next part of the stream. `told` is the state that it has last given."""
    last = task.memory["seq"]
    if task.ended_at and after >= last and told is None:
        return HttpResponse(status=204)  # which tells a browser not to connect again
    entries = history_of(task, after, AT_ONCE)
    parts = [f"id: {entry['seq']}\ndata: {to_json(entry)}\n\n" for entry in entries]
    is_behind = len(entries) == AT_ONCE
    state = {"state": task.shown_state(Worker.objects.builds()), "waiting_on": waits_of(task)}
    if state != told and not is_behind:
        parts.append(f"event: state\ndata: {to_json(told := state)}\n\n")
    answer = HttpResponse("".join(parts) or ":\n\n", "text/event-stream", headers={"X-Accel-Buffering": "no"})
    if is_behind or not task.ended_at:
        cursor = (entries[-1]["seq"] if entries else after, told or {})
        answer.follow = Follow(task.id, cursor, at_once=is_behind)  # type: ignore[attr-defined]
    return answer
