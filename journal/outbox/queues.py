"""Queueing messages in the caller's transaction, and the outbox's periodic cleanup. Nothing leaves before the commit.

A queue about a task is covered by the lock of that task's tree, so start the task before its queue.
"""

from datetime import timedelta

from django.db import transaction

from flowrs.core import clock, database, ids, notify
from flowrs.core.actors import SYSTEM
from flowrs.core.batches import Batches
from journal import actions, erasure, retention, store, tasks
from journal.models import Mission
from journal.outbox import smtp, urls
from journal.outbox.models import KIND, Delivery, DeliveryQueue

KEPT_SETTLED = timedelta(days=30)
LONGEST_WAIT_S = 30 * 86_400  # of a task that feeds a queue, such as a subscription, however short the retention
JUST_SETTLED = timedelta(seconds=15)  # a few rounds of the periodic jobs

_abandoned = Batches("Ending the delivery queue", erasure.TASKS_PER_BATCH)


def send(channel: str, url: str, body: str, *, about: str, owner: str, label: str) -> str:
    """Start a queue that holds just this message, and return the queue's id."""
    queue = start(channel, url, about, owner, single=True)
    _add(queue.task_id, 1, queue.origin, body, label, droppable=False)
    return queue.task_id


def put(queue: str, body: str, *, label: str, last: bool = False, droppable: bool = False) -> None:
    """Add a message to a queue. One that has been cancelled, or has had its last message, takes nothing."""
    store.lock_trees(queue)
    if place := store.extend_queue(queue, last=last):
        _add(queue, *place, body, label, droppable)
        if store.wake_if_idle(queue):  # in any other state it has a slice to come, which will find the message
            notify.work_is_due()


def drop_oldest(queue: str, keep: int) -> int:
    """Drop droppable messages until `keep` are undelivered, and return how many. One being sent counts but stays."""
    store.lock_trees(queue)
    undelivered = Delivery.objects.filter(queue=queue, settled_at=None, droppable=True).order_by("position")
    states = dict(undelivered.values_list("id", "state"))
    if (excess := len(states) - keep) <= 0:
        return 0
    oldest = [id for id, state in states.items() if state != Delivery.State.SENDING][:excess]
    return undelivered.filter(id__in=oldest).update(state=Delivery.State.DROPPED, settled_at=clock.now(), body=None)


def cancel(queue: str) -> None:
    """End a queue, so that no further attempt starts. Harmless if it has ended already."""
    actions.end(actions.locked(queue), "Nothing more is to be sent.", actor=SYSTEM)


def start(
    channel: str, url: str, about: str, owner: str, *, single: bool = False, is_resend: bool = False
) -> DeliveryQueue:
    """Create a queue for the task or item `about`. With `single` it is sealed and due, and needs its one delivery."""
    id, origin = ids.new("ln"), origin_of(url)
    store.insert_mission(id, owner)
    tasks.start(id, KIND, owner, None, mission=id, any_build=True, fairness_key=origin, is_idle=not single)
    where = {"channel": channel, "about": about, "origin": origin, "url": url}
    filled = {"length": int(single), "sealed": single, "is_resend": is_resend}
    return DeliveryQueue.objects.create(task_id=id, lock_mission=store.mission_of(about) or id, **where, **filled)


def origin_of(url: str) -> str:
    """The origin of an HTTP URL. A mail server is only ever named by its origin, so that is returned as it is."""
    return url if smtp.is_origin(url) else urls.parse(url).origin


def _add(queue: str, position: int, origin: str, body: str, label: str, droppable: bool) -> None:
    where = {"queue_id": queue, "position": position, "origin": origin}
    delivery = Delivery(id=ids.new("dl"), label=label, droppable=droppable, **where)
    delivery.set_body(body)
    delivery.save(force_insert=True)


def erase_kept_bodies() -> None:
    due = Delivery.objects.filter(erase_at__lte=clock.now())
    if batch := list(due.values_list("id", flat=True)[: erasure.ROWS_PER_BATCH]):
        due.filter(id__in=batch).update(body=None, url="", erase_at=None)
        database.truncate_wal()


def prune_settled() -> None:
    old = Delivery.objects.filter(settled_at__lt=clock.now() - KEPT_SETTLED, erase_at=None)
    if batch := list(old.values_list("id", flat=True)[: erasure.ROWS_PER_BATCH]):
        old.filter(id__in=batch).delete()


def end_abandoned_queues() -> None:
    """Cancel the queues that have been idle for twice as long as the tasks that feed them can be inactive."""
    cutoff = retention.cutoff(2 * max(retention.quiet_s(), LONGEST_WAIT_S))
    abandoned = Mission.objects.filter(moved_at__lt=cutoff, tasks__queue__isnull=False, tasks__state="idle")

    @transaction.atomic
    def end(queue: str) -> None:
        store.lock_trees(queue)
        if abandoned.filter(id=queue).exists():
            cancel(queue)

    _abandoned.run_next(abandoned, end)


def truncate_wal_after_deliveries() -> None:
    """Empty SQLite's write-ahead log, which still has the bodies that were blanked as their deliveries settled."""
    if Delivery.objects.filter(settled_at__gt=clock.now() - JUST_SETTLED, erase_at=None).exists():
        database.truncate_wal()
