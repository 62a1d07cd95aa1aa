"""The outbox's channels for notices: who can be reached through each, and what an attempt sends them.

A delivery stores only the ids of its items. Its words are written afresh for each attempt, so they leave out what has
been decided meanwhile, follow a changed address, and are never in the journal.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from django.urls import reverse

from flowrs.core.actors import SYSTEM
from flowrs.core.auth import name_of
from flowrs.core.config import config
from flowrs.core.text import to_json
from journal.outbox import egress, queues, smtp
from journal.outbox.models import Delivery, DeliveryQueue
from journal.outbox.policy import Address, DeliveryPolicy, Outgoing
from review import accounts, approvers, quorum, wired
from review.models import Item
from review.notices import formats
from review.notices.formats import Link, Notice
from review.notices.models import Channel, GroupWebhook, PendingNotice

NOTICE, TEST = "notice for ", "test for "  # the start of a delivery's label
ALL_REVIEWERS = "reviewer"  # the group whose webhook is told of the items that have no approver groups
MAX_LISTED = 10
IDS_PER_BATCH = 5000


@dataclass(frozen=True)
class Recipient:
    """A user or a group that can be reached now."""

    key: str
    name: str
    origin: str
    is_concerned: Callable[[Item], bool] = field(repr=False)
    outgoing: Callable[[Notice], Outgoing] = field(repr=False)

    def waiting(self, ids: list[str]) -> list[str]:
        """Those of some items that are still open, and still this recipient's to decide."""
        still: set[str] = set()
        for start in range(0, len(ids), IDS_PER_BATCH):
            found = Item.objects.filter(id__in=ids[start : start + IDS_PER_BATCH]).only("state", "approvers", "votes")
            still.update(item.id for item in found if item.is_open and self.is_concerned(item))
        return [id for id in dict.fromkeys(ids) if id in still]


class NoticeChannel(DeliveryPolicy, ABC):
    name: Channel
    delays_s = (10, 30, 120, 600)  # no longer, since the recipient's later notices wait behind this one
    attempts = 150  # about a day
    keep_delivered_s = keep_given_up_s = queues.KEPT_SETTLED.total_seconds()

    @abstractmethod
    def recipients(self, groups: Collection[str]) -> set[str]:
        """The keys of those to tell of an item that has these approvers."""

    @abstractmethod
    def find(self, key: str) -> Recipient | None:
        """The recipient with this key, unless they can no longer be reached or no longer decide anything."""

    def queue(self, recipient: Recipient, ids: list[str] | None, owner: str = SYSTEM.name) -> str:
        """Queue a message about these items, or with None a test. Returns its delivery queue's id."""
        label = ((TEST if ids is None else NOTICE) + recipient.name)[:64]
        return queues.send(self.name, recipient.origin, to_json(ids), about=recipient.key, owner=owner, label=label)

    def outgoing(self, queue: DeliveryQueue, delivery: Delivery) -> Outgoing | None:
        if not (recipient := self.find(queue.about)):
            return None
        if (ids := _item_ids(delivery)) is None:
            return recipient.outgoing(Notice("This is a test from flowRS", [_inbox("Open the inbox")]))
        return recipient.outgoing(_notice(waiting)) if (waiting := recipient.waiting(ids)) else None

    def given_up(self, about: str, delivery: Delivery) -> None:
        """Carry the items over to the next message if the attempts ran out, so that no outage is too long."""
        if delivery.failures >= self.attempts and (ids := _item_ids(delivery)):
            PendingNotice.objects.create(channel=self.name, recipient=about, item_ids=ids)


class Mail(NoticeChannel):
    name = Channel.MAIL

    def retries(self, status: int) -> bool:
        return True  # a final refusal is a class of error of its own

    def recipients(self, groups: Collection[str]) -> set[str]:
        if not config().email_url:
            return set()
        return {user_key(id) for id in approvers.members(groups).exclude(email="").values_list("id", flat=True)}

    def find(self, key: str) -> Recipient | None:
        user = approvers.members([]).filter(id=_id_in(key)).exclude(email="").first()
        if not user or not (server := smtp.server()):
            return None
        groups, name = set(user.groups.values_list("name", flat=True)), name_of(user)

        def is_concerned(item: Item) -> bool:
            has_approved = any(vote["by"] == name and not vote.get("no_longer_counts") for vote in item.votes)
            return quorum.may_decide(item.approvers, groups) and not has_approved

        def outgoing(notice: Notice) -> Outgoing:
            return Outgoing(server.origin, smtp.body(user.email, f"[flowRS] {notice.headline}", formats.mail(notice)))

        return Recipient(key, user.username, server.origin, is_concerned, outgoing)


class Chat(NoticeChannel):
    name = Channel.CHAT

    def may_dial(self, origin: str, address: Address) -> bool:
        """Allow the ranges in which a company runs its own chat server. Link-local and metadata are not among them."""
        return egress.why_not_public(address) in ("private", "shared", "loopback")

    def recipients(self, groups: Collection[str]) -> set[str]:
        found = GroupWebhook.objects.filter(group__name__in=groups or [ALL_REVIEWERS])
        return {group_key(id) for id in found.values_list("group", flat=True)}

    def find(self, key: str) -> Recipient | None:
        if not (webhook := GroupWebhook.objects.filter(group=_id_in(key)).select_related("group").first()):
            return None
        name = webhook.group.name

        def outgoing(notice: Notice) -> Outgoing:
            return Outgoing(webhook.url, to_json(formats.CHAT[webhook.service](notice._replace(group=name))).encode())

        return Recipient(key, name, webhook.origin, lambda item: name in (item.approvers or [ALL_REVIEWERS]), outgoing)


MAIL, CHAT = Mail(), Chat()
BY_NAME: dict[str, NoticeChannel] = {MAIL.name: MAIL, CHAT.name: CHAT}


def user_key(id: int) -> str:
    return f"user:{id}"


def group_key(id: int) -> str:
    return f"group:{id}"


def _id_in(key: str) -> int:
    return int(key.partition(":")[2])


def _item_ids(delivery: Delivery) -> list[str] | None:
    ids: list[str] | None = json.loads(bytes(delivery.body or b"[]"))
    return ids


def _notice(ids: list[str]) -> Notice:
    listed, base = Item.objects.filter(id__in=ids[:MAX_LISTED]).order_by("created_at"), accounts.base_url()
    links = [Link(item.get_kind_display(), base + reverse("item", args=[item.id]), _content(item)) for item in listed]
    if len(ids) == 1:
        return Notice("An item waits for a decision", links)
    more = f"{len(ids) - len(links):,} more in the inbox" if len(ids) > len(links) else "Open the inbox"
    return Notice(f"{len(ids):,} items wait for a decision", [*links, _inbox(more)])


def _content(item: Item) -> str:
    kind = wired.item_kinds[item.kind]
    return ": ".join(filter(None, [kind.heading(item), kind.summary(item)])) if config().notice_content else ""


def _inbox(label: str) -> Link:
    return Link(label, accounts.base_url() + reverse("inbox"))
