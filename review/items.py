"""Filing an item, and every way that one ends other than by a decision. Each needs the task's tree locked."""

from typing import Any

from django.db.models import QuerySet

from flowrs import clock, doorbell, ids
from journal import queue
from journal.models import Mission, Task
from review.models import Item

INBOX = "review"  # the subject of the bell that says the inbox has changed


def file(kind: str, slot: str, *, id: str | None = None, **fields: Any) -> Item:
    item = Item.objects.create(id=id or ids.new("rv"), kind=kind, slot=slot, **fields)
    doorbell.ring("change", INBOX)
    return item


def settle(item: Item, state: Item.State) -> None:
    item.state, item.settled_at = state, clock.now()
    item.save()
    if item.task and Mission.objects.filter(id=item.task.mission_id, halted_by=item.id).update(halted_by=""):
        queue.wake(Task.objects.filter(mission=item.task.mission_id))
    doorbell.ring("change", INBOX)


def end_undecided(items: QuerySet[Item], state: Item.State) -> None:
    for item in items.filter(state=Item.State.OPEN):
        forget_decision(item)
        settle(item, state)


def forget_decision(item: Item) -> None:
    item.decision, item.decision_digest, item.decided_by, item.audit_seq = None, "", "", None


def withdraw(task: str) -> None:
    end_undecided(Item.objects.filter(task=task), Item.State.WITHDRAWN)


def expire(mission: str) -> None:
    end_undecided(Item.objects.filter(task__mission=mission), Item.State.EXPIRED)


def blank(task: str) -> None:
    Item.objects.filter(task=task).update(arguments=None, detail="", shown=None, context=None, decision=None)
