"""What a lane does after its commit, on a thread of its own."""

from typing import Any

from audit import log as audit
from flowrs import sql
from flowrs.refusals import Refusal
from journal.outbox import sender, urls
from journal.outbox.channels import channels
from journal.outbox.models import Delivery, Error, Lane
from journal.outbox.sender import Outcome


def deliver(lane: Lane, delivery: Delivery, key: str) -> tuple[str, dict[str, Any]]:
    return "attempted", _attempt(lane, delivery, key)._asdict()


def _attempt(lane: Lane, delivery: Delivery, key: str) -> Outcome:
    channel = channels[lane.channel]
    if channel.refusal(lane.origin):
        return Outcome(Error.UNLISTED, duration_ms=0)
    try:
        audit.sync()
    except Refusal:
        return Outcome(Error.AUDIT)
    if not sql.rows("SELECT 1 FROM journal_flight WHERE task_id = %s AND key = %s", lane.pk, key):
        return Outcome(Error.CUT_OFF)  # cancelled since the commit, or taken over by another worker
    headers = channel.headers(delivery)
    sql.let_go()
    return sender.post(urls.parse(channel.current_url(lane.url)), channel, bytes(delivery.body or b""), headers)
