"""Approver groups: who is in them, which items wait for whom, and keeping open items in step with their gates."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import timedelta
from functools import partial

from django.contrib.auth.models import Group, User
from django.db import transaction
from django.db.models import QuerySet
from django.template.defaultfilters import pluralize

from audit import log as audit
from flowrs.core import clock, notify
from flowrs.core.actors import PERSON, SYSTEM, Actor
from flowrs.core.auth import DECIDE, username_of
from flowrs.core.batches import Batches
from review import items, quorum, wired
from review.models import Item
from review.notices.models import Announcement

ESCALATION_BATCH = 200


def groups_of(name: str) -> set[str] | None:
    """The groups of the person with this name as an actor, or None if they may not decide. A token has no groups."""
    if name == PERSON.name:
        return set()
    if not (user := User.objects.filter(username=username_of(name)).first()) or not user.has_perm(DECIDE):
        return None
    return set(user.groups.values_list("name", flat=True))


def members(groups: Collection[str]) -> QuerySet[User]:
    """The users who may decide an item that has these approvers."""
    reviewers = User.objects.with_perm(DECIDE, backend="django.contrib.auth.backends.ModelBackend")
    return reviewers.filter(groups__name__in=groups).distinct() if groups else reviewers


def refusal(item: Item, actor: Actor) -> str | None:
    """Why this person may not decide the item, if they may not."""
    if not item.approvers or quorum.may_decide(item.approvers, groups_of(actor.name)):
        return None
    advice = "A token is in no group, so sign in." if actor == PERSON else "You are not one."
    return " ".join(
        [f"Only members of {' or '.join(item.approvers)} may decide this.", advice, *problems(item.approvers)]
    )


def decidable_by(actor: Actor, among: QuerySet[Item]) -> QuerySet[Item]:
    """Those of some open items that this person may decide."""
    groups, lists = groups_of(actor.name), among.order_by().values_list("approvers", flat=True).distinct()
    return among.filter(approvers__in=[each for each in lists if quorum.may_decide(each, groups)])


def problems(groups: Iterable[str]) -> list[str]:
    """A sentence for each of these groups that does not exist, or has nobody who may decide."""
    return [
        f"The group {name} has no member who may decide."
        if Group.objects.filter(name=name).exists()
        else f"There is no group named {name}."
        for name in groups
        if not members([name]).exists()
    ]


def shortage(groups: Collection[str], people: int) -> str | None:
    """A sentence if fewer may decide than must approve. Groups with nobody at all are left to `problems`."""
    if people == 1 or (count := members(groups).count()) >= people or (groups and not count):
        return None
    who = f"member{pluralize(count)} of {' or '.join(groups)}" if groups else f"user{pluralize(count)}"
    return f"{people} different people must approve, but only {count} {who} may decide."


def apply_gate(item: Item) -> None:
    """Set who may decide an open item, and how many must, by its gate as it now is. This does not save it."""
    if terms := wired.item_kinds[item.kind].terms(item, item.gated_arguments):
        item.approvers, item.required = list(terms.approvers_after(item.waited_s)), max(item.required, terms.people)
        due = None if terms.escalate_s is None else item.gated_since + timedelta(seconds=terms.escalate_s)
        item.escalate_at = due if due and due > clock.now() else None
    else:
        item.escalate_at = None


def announce_change(item: Item, before: Collection[str]) -> None:
    """Audit that an open item has other approvers than before, if it has, and tell them."""
    if set(item.approvers) != set(before):
        audit.record("review.reassigned", item.id, actor=SYSTEM, approvers=item.approvers, before=list(before))
        Announcement.objects.create(item=item, approvers=item.approvers, before=list(before))
        notify.changed(items.INBOX)


_escalating = Batches("Escalating the item", ESCALATION_BATCH)
_following = Batches("Applying its gate to the item", ESCALATION_BATCH)
_behind: set[str] = set()  # the items that this process has yet to bring in step with their gates


def escalate_overdue() -> None:
    overdue = Item.objects.filter(state=Item.State.OPEN, escalate_at__lte=clock.now())
    _escalating.run_next(overdue, lambda id: _update(items.get(id)))


def follow_gates() -> None:
    """Bring every open item in step with its gate, after the operator has changed the tools or their settings."""
    ids = list(Item.objects.filter(state=Item.State.OPEN).exclude(tool="").values_list("id", flat=True))
    _behind.clear()
    _behind.update(ids)
    for start in range(0, len(ids), ESCALATION_BATCH):
        batch, loaded = ids[start : start + ESCALATION_BATCH], {}
        with suppress(ValueError):  # one of them is damaged, so each is loaded by itself
            loaded = Item.objects.in_bulk(batch)
        _following.run(batch, partial(_follow_gate, loaded=loaded))


def retry_following_gates() -> None:
    """Try again the items that `follow_gates` failed on."""
    if _behind:
        _following.run_next(Item.objects.filter(id__in=list(_behind)), partial(_follow_gate, loaded={}))


def _follow_gate(id: str, loaded: dict[str, Item]) -> None:
    if (item := loaded.get(id) or items.get(id)).is_open:
        before = item.approvers, item.required, item.escalate_at
        apply_gate(item)
        if (item.approvers, item.required, item.escalate_at) != before:
            _update(item)
    _behind.discard(id)


@transaction.atomic
def _update(item: Item) -> None:
    if (item := items.locked(item)).is_open and not item.audit_seq:
        before = item.approvers
        apply_gate(item)
        item.save()
        announce_change(item, before)
