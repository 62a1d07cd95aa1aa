"""Gathering items into messages, so that a lone item is told at once and many are not told one by one."""

from collections import defaultdict
from datetime import timedelta
from functools import cache

from django.db import transaction
from django.db.models import Q

from flowrs.core import clock, database
from flowrs.core.batches import Batches
from journal.outbox.models import Delivery
from review.models import Item
from review.notices import channels
from review.notices.channels import IDS_PER_BATCH, NoticeChannel
from review.notices.models import Announcement, PendingNotice

# The least time between two messages to one recipient, by how many they have had in the last WINDOW.
GAPS_S = (10, 30, 120, 300, 600, 900)
WINDOW = timedelta(hours=1)
LOCK = "notices"

_telling = Batches("The notice to", IDS_PER_BATCH)


def send_what_is_due() -> None:
    """Queue one message for each recipient who has something to be told, and has not just been told something."""
    if Announcement.objects.exists():
        _address_announcements()
    waiting = dict(PendingNotice.objects.values_list("recipient", "channel").distinct())
    due = filter(_is_due, waiting)  # asked before the lock too, since most rounds find that it is not
    _telling.run(due, lambda key: _queue_message(channels.BY_NAME[waiting[key]], key))


@transaction.atomic
def _address_announcements() -> None:
    """Turn announcements into notices for those who may decide their items, and could not before."""
    database.lock(LOCK)
    oldest = Announcement.objects.order_by("id")[:IDS_PER_BATCH]
    rows = list(oldest.values_list("id", "item", "item__state", "approvers", "before"))
    for channel in channels.BY_NAME.values():
        recipients, items_of = cache(channel.recipients), defaultdict(list)
        for _, item, state, groups, before in rows:
            if state == Item.State.OPEN:
                for key in recipients(tuple(groups)) - (set() if before is None else recipients(tuple(before))):
                    items_of[key].append(item)
        notices = [PendingNotice(channel=channel.name, recipient=key, item_ids=ids) for key, ids in items_of.items()]
        PendingNotice.objects.bulk_create(notices)
    Announcement.objects.filter(id__in=[id for id, *_ in rows]).delete()


def _is_due(key: str) -> bool:
    """Whether the recipient's last message has settled, and long enough ago."""
    theirs = Delivery.objects.filter(queue__about=key, label__startswith=channels.NOTICE)
    recent = theirs.filter(Q(settled_at=None) | Q(settled_at__gt=clock.now() - WINDOW))
    times = list(recent.exclude(state=Delivery.State.DROPPED).values_list("settled_at", flat=True))
    if None in times:
        return False
    return not times or max(filter(None, times)) <= clock.after(-GAPS_S[min(len(times), len(GAPS_S)) - 1])


@transaction.atomic
def _queue_message(channel: NoticeChannel, key: str) -> None:
    database.lock(LOCK)
    if not _is_due(key):
        return
    pending = list(PendingNotice.objects.filter(recipient=key).order_by("id")[:IDS_PER_BATCH])
    PendingNotice.objects.filter(id__in=[each.id for each in pending]).delete()
    recipient = channel.find(key)
    if recipient and (ids := recipient.waiting([id for each in pending for id in each.item_ids])):
        channel.queue(recipient, ids)
