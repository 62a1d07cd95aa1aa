"""Putting messages in the outbox. Each function needs the caller's transaction, and nothing leaves until it commits.

A lane about a task is covered by the lock of that task's tree, so start the task before opening its lane.
"""

from typing import Any

from flowrs import clock, doorbell, ids, rows, sql
from flowrs.actors import SYSTEM
from journal import actions, queue, store
from journal.models import Task
from journal.outbox import urls
from journal.outbox.models import KIND, Delivery, Lane


def open(channel: str, url: str, *, about: str, owner: str) -> str:
    """Returns the lane's id. `about` is the id of the task or item that it is for."""
    return start(channel, url, about, owner).task_id


def send(channel: str, url: str, body: str, *, about: str, owner: str, label: str) -> str:
    """A lane of one message. Returns the lane's id."""
    lane = start(channel, url, about, owner, single=True)
    _add(lane.task_id, 1, lane.origin, body, label, droppable=False)
    return lane.task_id


def put(lane: str, body: str, *, label: str, last: bool = False, droppable: bool = False) -> None:
    """A lane that has been cancelled, or has had its last message, takes nothing."""
    store.lock_trees(lane)
    for position, origin in sql.rows(
        "UPDATE journal_lane SET length = length + 1, sealed = %s WHERE task_id = %s AND NOT sealed "
        "RETURNING length, origin",
        *(last, lane),
    ):
        _add(lane, position, origin, body, label, droppable)
        # In any other state it has a slice to come, which will find the message.
        wake = "UPDATE journal_task SET state = 'ready', run_at = %s WHERE id = %s AND state = 'idle'"
        if sql.run(wake, clock.now(), lane):
            doorbell.ring("work")


def drop_oldest(lane: str, keep: int) -> int:
    """Drop droppable messages until `keep` are undelivered, and return how many. One in flight counts, and stays."""
    store.lock_trees(lane)
    undelivered = Delivery.objects.filter(lane=lane, settled_at=None, droppable=True).order_by("position")
    states = dict(undelivered.values_list("id", "state"))
    if (excess := len(states) - keep) <= 0:
        return 0
    oldest = [id for id, state in states.items() if state != Delivery.State.SENDING][:excess]
    return Delivery.objects.filter(id__in=oldest).update(
        state=Delivery.State.DROPPED, settled_at=clock.now(), body=None
    )


def cancel(lane: str) -> None:
    """No further attempt starts. Harmless on a lane that has ended."""
    actions.end(actions.locked(lane), "Nothing more is to be sent.", actor=SYSTEM)


def start(channel: str, url: str, about: str, owner: str, *, single: bool = False, is_resend: bool = False) -> Lane:
    """With `single` it is sealed and due, and the caller gives it its one delivery."""
    id, origin = ids.new("ln"), urls.parse(url).origin
    guard = next((mission for (mission,) in sql.rows("SELECT mission_id FROM journal_task WHERE id = %s", about)), id)
    queue.start_mission(id, owner)
    at_rest: dict[str, Any] = {} if single else {"state": Task.State.IDLE, "run_at": None}
    queue.start(id, KIND, owner, None, mission=id, any_build=True, share=origin, **at_rest)
    where = {"channel": channel, "about": about, "guard": guard, "origin": origin, "url": url}
    return rows.insert(Lane(task_id=id, **where, length=int(single), sealed=single, is_resend=is_resend))


def _add(lane: str, position: int, origin: str, body: str, label: str, droppable: bool) -> None:
    where = {"lane_id": lane, "position": position, "origin": origin}
    delivery = Delivery(id=ids.new("dl"), label=label, droppable=droppable, **where)
    delivery.set_body(body)
    rows.insert(delivery)
