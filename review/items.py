"""Finding, filing and ending items. Whoever changes an item must hold the lock on its task's tree."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from django.db import transaction

from audit import log as audit
from audit.models import Entry
from flowrs.core import clock, database, ids, notify, tracing
from flowrs.core.actors import SYSTEM
from flowrs.core.errors import not_found
from flowrs.core.text import digest
from journal import store as journal, tasks
from journal.models import Mission, Task
from review import store, webhook, wired
from review.models import RECOVERED, SINCE_BACKUP, Item
from review.notices.models import Announcement
from review.records import keeping

INBOX = "review"  # the topic of the notification that says the inbox has changed


def get(id: str) -> Item:
    if not (item := Item.objects.filter(id=id).first()):
        raise not_found("review item")
    return item


def locked(item: Item) -> Item:
    """Take the lock that guards an item, and read it again."""
    if item.task_id:
        journal.lock_trees(item.task_id)
    else:
        database.lock(item.dedupe_key)
    return get(item.id)


def file(kind: str, dedupe_key: str, *, id: str | None = None, is_covered: bool = False, **fields: Any) -> Item:
    """Create an open item, and notify its approvers, the webhook and the inbox.

    One that `is_covered` by a standing approval is about to end, and its approvers are told only if it stays open.
    """
    item = Item(id=id or ids.new("rv"), kind=kind, dedupe_key=dedupe_key, **fields)
    if kind == Item.Kind.APPROVAL:
        _warn_of_a_lost_approval(item)
    item.save(force_insert=True)
    if not is_covered:
        webhook.notify_of_item(item)
    if not webhook.is_about_a_notice(item):
        Announcement.objects.create(item=item, approvers=item.approvers)
    notify.changed(INBOX)
    return item


def _warn_of_a_lost_approval(item: Item) -> None:
    """Say so if a restored task asks for a call that it was already allowed to make after its backup."""
    for lost in Entry.objects.filter(subject=item.task_id, action=RECOVERED).values_list("data", flat=True):
        is_the_same = (lost.get("tool"), lost.get("arguments_sha256")) == (item.tool, digest(item.arguments))
        if is_the_same and lost["decision"] == "approve":
            fact = f"After the backup, {lost['by']} approved this same call. It may have run already."
            item.shown = (item.shown or {}) | {SINCE_BACKUP: fact}


def settle(item: Item, state: Item.State) -> None:
    """End an item, and wake the tree that it had halted."""
    item.state, item.settled_at = state, clock.now()
    item.save()
    webhook.notify_of_item(item)
    if item.task and Mission.objects.filter(id=item.task.mission_id, halted_by=item.id).update(halted_by=""):
        tasks.wake(Task.objects.filter(mission=item.task.mission_id))
    keeping.record(item)
    if item.task and tracing.is_on():
        transaction.on_commit(partial(_trace_the_wait, item, item.task.trace or ""), robust=True)
    notify.changed(INBOX)
    if item.is_outside:
        notify.changed(str(item.task_id))  # its client may be polling, and needs no worker to learn of this


def _trace_the_wait(item: Item, traceparent: str) -> None:
    assert item.settled_at
    attributes = {"flowrs.item.id": item.id, "flowrs.item.kind": item.kind, "flowrs.item.state": str(item.state)}
    with tracing.under(traceparent):
        named = attributes | {"gen_ai.tool.name": item.tool or None}
        tracing.past_span(f"wait_for_person {item.kind}", named, item.created_at, item.settled_at)


def end_undecided(items: Iterable[Item], state: Item.State) -> None:
    for item in (item for item in items if item.is_open):
        void_decision(item)
        settle(item, state)


def void_decision(item: Item) -> None:
    """Take back a decision that has been recorded and has not been carried out."""
    if item.audit_seq:
        audit.record("review.voided", item.id, actor=SYSTEM, entry=item.audit_seq)
    clear_decision(item)


def clear_decision(item: Item) -> None:
    item.decision, item.decision_digest, item.decided_by, item.audit_seq = None, "", "", None


def withdraw_all_of(task: str) -> None:
    end_undecided(store.items_of(task), Item.State.WITHDRAWN)


def expire_all_of_tree(mission: str) -> None:
    end_undecided(Item.objects.filter(task__mission=mission, state=Item.State.OPEN), Item.State.EXPIRED)


def erase_contents(task: str) -> None:
    """Erase the contents of a task's items. Who decided what, and when, is kept."""
    contents = dict.fromkeys(("arguments", "shown", "context", "decision", "edit"))
    for item in store.items_of(task):
        votes = [vote | {"text": "", "note": ""} for vote in item.votes]
        Item.objects.filter(id=item.id).update(detail="", votes=votes, **contents)


def stale_among(items: Iterable[Item]) -> dict[str, str]:
    """The open items that approving would end as stale: the reason for each, by its id."""
    open_items, stale = [item for item in items if item.is_open], dict[str, str]()
    for name, kind in wired.item_kinds.items():
        stale |= kind.stale_among([item for item in open_items if item.kind == name])
    return stale
