"""Deciding an item: checking the decision, recording it and carrying it out.

Nothing else writes a decision. The audit file must have it before anything follows from it, so there are three steps:
one commit puts it in the audit table and on the item, which shuts other decisions out; the file is synced; a second
commit carries it out. Whoever finds an item between the steps finishes them, so a crash there loses nothing.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import asdict
from typing import Any

from django.db import transaction

from audit import log as audit
from flowrs.core import clock, database, notify
from flowrs.core.actors import SYSTEM, Actor
from flowrs.core.auth import why_factor_is_needed
from flowrs.core.batches import Batches
from flowrs.core.crash_points import Point, reach
from flowrs.core.errors import ApiError, require_person
from flowrs.core.text import digest
from review import approvers, edits, items, restoring, votes, webhook, wired
from review.kinds import END_STATES, Decision, Findings, post_decision
from review.models import SINCE_BACKUP, Item

EXPIRY_BATCH = 200

_interrupted = Batches("Finishing the decision on", EXPIRY_BATCH)
_overdue = Batches("Expiring the item", EXPIRY_BATCH)


def decide(id: str, decision: Decision, *, actor: Actor) -> Item:
    """Record a person's decision and carry it out. An exact repeat succeeds, and changes nothing."""
    require_decider(actor)
    item = items.get(id)
    if item.task and item.task.is_restored:
        restoring.catch_up()
        item = items.get(id)
    _check_fits_kind(item, decision)
    fingerprint = digest([actor.name, asdict(decision)])
    while item.is_open and not votes.is_repeat(item, fingerprint):
        _check_approver(item, actor)
        audit.sync()
        findings = wired.item_kinds[item.kind].examine(item, decision) if decision.approves else Findings()
        _record(item, decision, edits.require_confirmed(item, decision, findings, actor), actor, fingerprint)
        reach(Point.DECISION_AUDITED)
        item = _finish(items.get(id))
    is_recorded = item.decision_digest == fingerprint or votes.is_repeat(item, fingerprint)
    if is_recorded and item.state in (END_STATES[decision.decision], Item.State.OPEN):
        return item
    raise ApiError(409, _why_too_late(item))


def decide_under(standing: str, item: Item, *, actor: Actor) -> None:
    """Record a standing approval's decision in the transaction that files the item, and carry it out after that."""
    decision = Decision("approve", under=standing)
    _put_on_record(item, decision, actor, digest([actor.name, asdict(decision)]))
    transaction.on_commit(lambda: _finish(items.get(item.id)), robust=True)


def require_decider(actor: Actor) -> None:
    """Refuse a client and, under FLOWRS_REQUIRE_MFA, a person who has shown no factor."""
    require_person(actor)
    if cause := why_factor_is_needed(actor):
        raise ApiError(403, cause)


def finish_interrupted() -> None:
    """Carry out the decisions that a crash left recorded but not applied."""
    recorded = Item.objects.filter(state=Item.State.OPEN, audit_seq__isnull=False)
    _interrupted.run_next(recorded, lambda id: _finish(items.get(id)))


def expire_overdue() -> None:
    overdue = Item.objects.filter(state=Item.State.OPEN, deadline__lte=clock.now(), audit_seq=None)
    _overdue.run_next(overdue, transaction.atomic(lambda id: _expire_if_overdue(items.locked(items.get(id)))))


def _expire_if_overdue(item: Item) -> None:
    """Expire an item that is past its deadline, unless a decision was recorded in time."""
    if item.is_open and not item.audit_seq and item.deadline and item.deadline <= clock.now():
        assert item.task_id
        post_decision(item.task_id, item, Item.State.EXPIRED, SYSTEM)
        items.settle(item, Item.State.EXPIRED)
        audit.record("review.expired", item.id, actor=SYSTEM)


def _check_fits_kind(item: Item, decision: Decision) -> None:
    kind = wired.item_kinds[item.kind]
    if decision.decision not in kind.decisions:
        raise ApiError(400, f"decision: An item of kind {item.kind} takes {' or '.join(kind.decisions)}.")
    if decision.standing is not None and not (decision.approves and kind.takes_standing):
        raise ApiError(400, f"standing: Has no meaning when you {decision.decision} an item of kind {item.kind}.")
    for field in ("arguments", "budget"):
        if getattr(decision, field) is not None and not (decision.approves and kind.approves_with == field):
            raise ApiError(400, f"{field}: Has no meaning when you {decision.decision} an item of kind {item.kind}.")


@transaction.atomic
def _record(examined: Item, decision: Decision, findings: Findings, actor: Actor, fingerprint: str) -> None:
    """Put the decision on record, unless the item has been decided or edited since it was examined."""
    _expire_if_overdue(item := items.locked(examined))
    if not item.is_open or item.audit_seq or item.revision != examined.revision or votes.is_repeat(item, fingerprint):
        return
    before = item.approvers
    _check_approver(item, actor)
    approvers.announce_change(item, before)
    votes.check(item, decision, actor)
    _check_late_words(item, decision)
    wired.item_kinds[item.kind].check(item, decision)
    if decision.standing is not None and not wired.item_kinds[item.kind].standing_choices(
        _as_approved(item, decision), actor
    ):
        cause = "Its gate must have `standing`, and you alone must be enough to approve it."
        raise ApiError(403, f"standing: You cannot give a standing approval with this item. {cause}")
    _keep_findings(item, findings)
    _put_on_record(item, decision, actor, fingerprint)


def _as_approved(item: Item, decision: Decision) -> Item:
    """A copy of the item, with the decision's edit."""
    approved = copy(item)
    approved.decision = asdict(decision)
    return approved


def _put_on_record(item: Item, decision: Decision, actor: Actor, fingerprint: str) -> None:
    edit = item.edit if decision.approves and decision.arguments is None else decision.arguments
    contents = {"arguments": item.arguments, "edited": edit, "text": decision.text or None}
    facts: dict[str, Any] = {"kind": item.kind, "task": item.task_id, "tool": item.tool or None}
    facts |= {"budget": decision.budget, "owner": item.task and item.task.owner}
    facts["required"] = item.required if item.required > 1 else None
    facts["signed_in_with"] = list(actor.signed_in_with) or None
    facts["approvers"], facts["standing"] = item.approvers or None, decision.under
    facts |= {f"{name}_sha256": digest(value) for name, value in contents.items() if value is not None}
    known = {name: value for name, value in facts.items() if value is not None}
    item.audit_seq = audit.record("review.decided", item.id, actor=actor, decision=decision.decision, **known).seq
    item.decision, item.decision_digest, item.decided_by = asdict(decision), fingerprint, actor.name
    item.save()


def _keep_findings(item: Item, findings: Findings) -> None:
    if findings.resolved:
        item.shown["edits"] = item.shown.get("edits", {}) | findings.resolved
    if findings.stale_because:
        item.shown = (item.shown or {}) | {"stale_because": findings.stale_because}


def _finish(found: Item) -> Item:
    """Sync the audit file, then carry out the recorded decision. If either fails, the item is open to another."""
    if not found.is_open or not found.audit_seq:
        return found
    try:
        audit.sync()
        reach(Point.DECISION_SYNCED)
        return _if_still_pending(found, _carry_out)
    except database.OUTAGE:
        raise  # the decision stands, and is finished once the database is back
    except Exception:
        _if_still_pending(found, items.void_decision)
        raise


@transaction.atomic
def _if_still_pending(found: Item, act: Callable[[Item], None]) -> Item:
    if (item := items.locked(found)).is_open and item.audit_seq == found.audit_seq:
        was_covered = item.decision.get("under")
        act(item)
        item.save()
        if was_covered and item.is_open:  # it was filed with no notice, and now needs a person after all
            webhook.notify_of_item(item)
    return item


def _carry_out(item: Item) -> None:
    recorded, kind, actor = Decision(**item.decision), wired.item_kinds[item.kind], Actor("person", item.decided_by)
    if recorded.approves and (cause := (item.shown or {}).get("stale_because")):
        post_decision(str(item.task_id), item, Item.State.STALE, actor, text=recorded.text, result=cause)
        return _settle(item, Item.State.STALE)
    if not (decision := votes.count(item, recorded) if recorded.approves else recorded):
        items.clear_decision(item)
        return notify.changed(items.INBOX)
    item.decision = asdict(decision)
    # Closed first: a decision that ends the task would otherwise withdraw this very item.
    Item.objects.filter(id=item.id).update(state=END_STATES[decision.decision])
    return _settle(item, kind.carry_out(item, decision, actor))


def _settle(item: Item, state: Item.State) -> None:
    if state == Item.State.STALE:
        audit.record("review.stale", item.id, actor=SYSTEM, entry=item.audit_seq)
    items.settle(item, state)
    if state == Item.State.STALE:
        item.votes = []  # only now, since the decision's record names them


def _check_approver(item: Item, actor: Actor) -> None:
    """Refuse anyone but the approvers that the item's gate now names."""
    approvers.apply_gate(item)
    if cause := approvers.refusal(item, actor):
        raise ApiError(403, cause)


def _check_late_words(item: Item, decision: Decision) -> None:
    """Refuse all but a rejection from someone who has not seen the latest words. The tree's lock keeps more out."""
    if decision.decision == "reject" or decision.late_words is None:
        return
    if wired.context_of(item).late_words > decision.late_words:
        raise ApiError(409, "New words have arrived since you opened this. Read them, then decide again.")


def _why_too_late(item: Item) -> str:
    if item.state == Item.State.STALE:
        return "This is stale: its tool, or what it would change, has moved on. Nothing ran; the caller is told."
    if item.state == Item.State.WITHDRAWN and SINCE_BACKUP in (item.shown or {}):
        return f"This item is withdrawn. {item.restore_warning}"
    if item.decided_by:
        return f"This item was already {item.state} by {item.decided_by}."
    return f"This item is {item.state}: nothing waits on it any more."
