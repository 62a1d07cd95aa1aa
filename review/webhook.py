"""Notices to the operator's webhook. One names an item or a thread, and says nothing of what was asked."""

from typing import Any

from standardwebhooks import Webhook

from flowrs import clock
from flowrs.actors import SYSTEM
from flowrs.config import BadSetting, config
from flowrs.text import to_json
from journal.outbox import lanes, urls
from journal.outbox.addresses import Address
from journal.outbox.channels import Channel
from journal.outbox.models import Delivery, Lane
from journal.outbox.upkeep import KEPT_SETTLED
from review.models import Item

CHANNEL = "webhook"


class Notices(Channel):
    keep_delivered_s = keep_given_up_s = KEPT_SETTLED.total_seconds()

    def retries(self, status: int) -> bool:
        return status != 410

    def headers(self, delivery: Delivery) -> dict[str, str]:
        now, body = clock.now(), bytes(delivery.body or b"").decode()
        return {
            "webhook-id": delivery.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": Webhook(config().webhook_secret or "").sign(delivery.id, now, body),
        }

    def refusal(self, origin: str) -> str | None:
        url = config().webhook_url
        return None if url and urls.parse(url).origin == origin else f"FLOWRS_WEBHOOK_URL no longer leads to {origin}"

    def may_dial(self, origin: str, address: Address) -> bool:
        return True  # no agent has a say in this URL

    def current_url(self, queued: str) -> str:
        return config().webhook_url or queued

    def send_test(self, owner: str) -> str | None:
        return notify("webhook.test", "This is a test from flowRS", "/review/", {}, about="", owner=owner)


def check_url() -> None:
    try:
        if url := config().webhook_url:
            urls.parse(url)
    except ValueError as error:
        raise BadSetting(f"FLOWRS_WEBHOOK_URL: {error}") from None


def notify(
    event: str, words: str, path: str, data: dict[str, Any], *, about: str, owner: str = SYSTEM.name
) -> str | None:
    """Queue a notice in the caller's transaction, if there is a webhook. Returns its lane."""
    if not (url := config().webhook_url):
        return None
    link = (config().public_url or "") + path
    body = {
        "type": event,
        "timestamp": clock.iso(clock.now()),
        "text": f"{words}: {link}",
        "data": data | {"url": link},
    }
    return lanes.send(CHANNEL, url, to_json(body), about=about, owner=owner, label=event)


def requested(item: Item) -> None:
    _about_item(item, "review.requested", "A thread waits for you" if item.thread else "Something waits for you")


def settled(item: Item) -> None:
    _about_item(item, "review.settled", f"A review item is now {item.state}", state=item.state)


def _about_item(item: Item, event: str, words: str, **more: str) -> None:
    # A notice about a notice that cannot be sent would meet the same trouble, and so on without end.
    if item.kind == Item.Kind.TROUBLE and Lane.objects.filter(task=item.task_id, channel=CHANNEL).exists():
        return
    data = {"item": item.id, "kind": item.kind, "thread": item.thread or None, **more}
    notify(event, words, f"/review/{item.id}", data, about=item.id)
