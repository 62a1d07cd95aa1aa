"""What a person can do about a delivery."""

from django.db import transaction

from audit import log as audit
from flowrs.actors import Actor
from flowrs.refusals import Refusal, not_found, require_person
from journal import queue, store
from journal.models import Task
from journal.outbox import lanes, urls
from journal.outbox.channels import channels
from journal.outbox.kind import RETRY
from journal.outbox.models import Delivery, Lane

# None of these waits for the audit file: the attempt that follows syncs it before anything is sent.


@transaction.atomic
def retry_now(id: str, *, actor: Actor) -> None:
    require_person(actor)
    delivery = _locked(id)
    lane = delivery.lane
    if delivery.state != Delivery.State.RETRYING or not lane.retry_at:
        raise Refusal(409, "This delivery is not waiting for a retry.")
    Lane.objects.filter(pk=lane.pk).update(retry_at=None)
    store.drop_input(lane.pk, f"timer:{RETRY}")
    queue.wake(Task.objects.filter(id=lane.pk))
    audit.record("delivery.retried", id, actor=actor, origin=lane.origin)


@transaction.atomic
def resend(id: str, *, actor: Actor) -> None:
    """The delivery moves to a lane of its own, with its id, its past attempts and a fresh allowance."""
    require_person(actor)
    delivery = _locked(id)
    old, channel = delivery.lane, channels[delivery.lane.channel]
    if not delivery.settled_at:
        raise Refusal(409, "This delivery is still under way, so it needs no resend.")
    if not delivery.is_kept:
        raise Refusal(409, "This delivery's body has been erased, so it cannot be sent again.")
    url = channel.current_url(delivery.url)
    if cause := channel.refusal(urls.parse(url).origin):
        raise Refusal(409, f"Nothing was sent: {cause}.")
    lane = lanes.start(old.channel, url, old.about, old.task.owner, single=True, is_resend=True)
    fresh = {"state": Delivery.State.QUEUED, "failures": 0, "cut_offs": 0, "settled_at": None, "erase_at": None}
    Delivery.objects.filter(id=id).update(lane=lane, position=1, origin=lane.origin, url="", **fresh)
    audit.record("delivery.resent", id, actor=actor, origin=lane.origin)


@transaction.atomic
def send_test(*, actor: Actor) -> Delivery:
    require_person(actor)
    if not (lane := next(filter(None, (channel.send_test(actor.name) for channel in channels.values())), None)):
        raise Refusal(409, "There is no webhook to test. Set FLOWRS_WEBHOOK_URL and FLOWRS_WEBHOOK_SECRET.")
    delivery = Delivery.objects.get(lane=lane)
    audit.record("delivery.tested", delivery.id, actor=actor, origin=delivery.origin)
    return delivery


def _locked(id: str) -> Delivery:
    if not (lane := Delivery.objects.filter(id=id).values_list("lane", flat=True).first()):
        raise not_found("delivery")
    store.lock_trees(lane)
    # The row's own lock keeps the chore from erasing the body under a resend.
    if not (delivery := Delivery.objects.select_for_update().filter(id=id, lane=lane).first()):
        raise Refusal(409, "Someone else has just resent this delivery.")
    return delivery
