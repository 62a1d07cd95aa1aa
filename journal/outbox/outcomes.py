"""What an attempt's outcome means for its delivery."""

from audit import log as audit
from flowrs import clock, rows
from flowrs.actors import SYSTEM
from journal.outbox import schedule
from journal.outbox.channels import Channel, channels
from journal.outbox.models import Attempt, Delivery, Error, Lane
from journal.outbox.sender import Outcome

State = Delivery.State
_CHANGING = ["state", "tries", "failures", "cut_offs", "status", "error"]


def record(lane: Lane, delivery: Delivery, outcome: Outcome) -> float:
    """Store the outcome. Returns the seconds for which the lane must now rest."""
    channel = channels[lane.channel]
    delivery.status, delivery.error = outcome.status, outcome.error
    if outcome.error == Error.AUDIT:
        return _again(delivery, schedule.AUDIT_DELAY_S)
    note(delivery, outcome)
    if not outcome.error:
        return _settle(lane, delivery, State.DELIVERED, channel.keep_delivered_s)
    if outcome.error == Error.CUT_OFF:
        delivery.cut_offs += 1
        if delivery.cut_offs <= schedule.FREE_CUT_OFFS:
            return _again(delivery, 0)
    delivery.failures += 1
    if delivery.failures < channel.attempts and _may_mend(channel, outcome):
        return _again(delivery, schedule.delay_s(delivery.failures))
    if not lane.is_resend:
        channel.given_up(lane.about, delivery)
    return _settle(lane, delivery, State.GIVEN_UP, channel.keep_given_up_s)


def note(delivery: Delivery, outcome: Outcome) -> None:
    rows.insert(Attempt(delivery_id=delivery.id, at=delivery.tried_at or clock.now(), **outcome._asdict()))
    delivery.tries += 1


def _may_mend(channel: Channel, outcome: Outcome) -> bool:
    if outcome.status is not None:
        return channel.retries(outcome.status)
    return outcome.error not in (Error.UNLISTED, Error.ADDRESS)


def _again(delivery: Delivery, rest_s: float) -> float:
    delivery.state = State.RETRYING
    rows.save(delivery, *_CHANGING)
    return rest_s


def _settle(lane: Lane, delivery: Delivery, state: Delivery.State, keep_s: float) -> float:
    delivery.state, delivery.settled_at = state, clock.now()
    if keep_s:
        delivery.url, delivery.erase_at = lane.url, clock.after(keep_s)
    else:
        delivery.body = None
    rows.save(delivery, *_CHANGING, "settled_at", "url", "erase_at", "body")
    facts = {"origin": lane.origin, "attempts": delivery.tries, "status": delivery.status}
    audit.record(f"delivery.{state}", delivery.id, actor=SYSTEM, **facts, error=str(delivery.error) or None)
    return 0
