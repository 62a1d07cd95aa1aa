"""A subscription as a kind of journal task: a confirmation, numbered events within a bound, and a last one."""

from typing import Any

from flowrs import clock, sql
from flowrs.actors import Actor
from flowrs.config import config
from flowrs.text import to_json
from journal.models import ANY_BUILD, Task
from journal.outbox import lanes
from journal.slice import Slice
from journal.store import Queued
from rap import answering, catalogue, messages
from rap.callbacks import CHANNEL, UNHEARD
from rap.models import SUBSCRIPTION, Invocation, Subscription
from toolbox import outcomes
from toolbox.call import ToolError
from toolbox.sources import News, sources

MAX_UNDELIVERED = 32
END, AGAIN = "end", "again"  # the keys of its timers


class SubscriptionKind:
    format = 1

    def run(self, slice: Slice) -> None:
        invocation = _invocation(slice)
        if hasattr(invocation, "subscription"):
            _Stream(slice, invocation).take(News(slice.task.memory), slice.inputs)
            return
        try:
            news = _confirm(slice, invocation)
        except ToolError as error:
            answering.answer(slice, invocation, f"Error: {error}")
        else:
            _Stream(slice, invocation).take(news, slice.inputs)

    def cancel(self, slice: Slice, actor: Actor, reason: str) -> None:
        if hasattr(invocation := _invocation(slice), "subscription"):
            _Stream(slice, invocation).end({"ended": "cancelled", "reason": reason})
        else:
            answering.answer(slice, invocation, outcomes.cancelled(reason, sends=0))

    def erase(self, task: str) -> bool:
        return answering.erase(task)


def _invocation(slice: Slice) -> Invocation:
    return Invocation.objects.select_related("subscription").get(pk=slice.task.id)


def _confirm(slice: Slice, invocation: Invocation) -> News:
    if not (source := catalogue.watchable().get(invocation.operation)):
        raise ToolError(f"this server no longer offers {invocation.operation}.")
    if not isinstance(invocation.arguments, dict):
        raise ToolError("the arguments must be one JSON object.")
    arguments = dict(invocation.arguments)
    seconds = _duration(arguments.pop("duration_s", None))
    values = source.signature.validate(arguments)
    _require_room()
    subject, news = source.open(answering.call_of(slice, invocation), values)
    _open(slice, invocation, subject, seconds)
    return news


def relay(slice: Slice, invocation: Invocation, text: str, later: list[Queued]) -> None:
    """A remote tool's result has started a subscription, so the call becomes one. Ending it cancels the remote one."""
    try:
        if not invocation.callback_url:
            raise ToolError("this tool starts a subscription, whose events MCP cannot carry. It is cancelled.")
        _require_room()
    except ToolError as error:
        return answering.answer(slice, invocation, f"Error: {error}")
    Task.objects.filter(id=invocation.pk).update(kind=SUBSCRIPTION, build=ANY_BUILD)
    _open(slice, invocation, "", catalogue.MAX_DURATION_S, text)
    return _Stream(slice, invocation).take(News({}), later)


def _require_room() -> None:
    sql.lock("audit")  # the last lock of any transaction: one of its own would need an order against that
    if Subscription.objects.filter(is_live=True).count() >= (most := config().rap_subscriptions):
        raise ToolError(f"{most} subscriptions are live, the limit in FLOWRS_RAP_SUBSCRIPTIONS. Cancel one first.")


def _open(slice: Slice, invocation: Invocation, subject: str, seconds: float, text: str | None = None) -> None:
    lane = lanes.open(CHANNEL, invocation.callback_url, about=invocation.pk, owner=slice.task.owner)
    Invocation.objects.filter(pk=invocation.pk).update(callback_url="")
    Subscription.objects.create(
        invocation=invocation, lane=lane, subject=subject, ends_at=(end := clock.after(seconds))
    )
    slice.set_timer(END, seconds)
    text = text or to_json({"subscription": invocation.pk, "task": subject or None, "ends_at": clock.iso(end)})
    body = messages.result(invocation.names, text, config().rap_max_result_bytes, subscription=True)
    lanes.put(lane, body, label="tool_result")


def _duration(given: Any) -> float:
    if given is None:
        return catalogue.DEFAULT_DURATION_S
    if type(given) not in (int, float) or not 0 < given <= catalogue.MAX_DURATION_S:
        raise ToolError(
            f"duration_s must be a number above 0 and at most {catalogue.MAX_DURATION_S}, which is 30 days."
        )
    return float(given)


class _Stream:
    def __init__(self, slice: Slice, invocation: Invocation) -> None:
        self.slice, self.invocation, self.subscription = slice, invocation, invocation.subscription

    def take(self, news: News, queued: list[Queued]) -> None:
        """Send that news, and then the news in each input, until one of them is the last."""
        inputs = iter(queued)
        while True:
            for event in news.events[: -1 if news.final else None]:
                self._send(event, final=False)
            if news.final:
                return self.end(news.events[-1])
            if news.again_in_s:
                self.slice.set_timer(f"{AGAIN}-{self.slice.task.claim}", news.again_in_s)
            if not (input := next(inputs, None)):
                break
            if input.kind == UNHEARD:
                self.end({"ended": "cancelled", "reason": "Its confirmation could not be delivered."})
                return lanes.cancel(self.subscription.lane)
            if input.kind == "timer" and input.body["key"] == END:
                return self.end({"ended": "expired", "reason": "Its duration is over."})
            if input.kind == "event":
                news = News({}, [{"event": input.body["event"]}], final=input.body["final"])
            else:
                news = sources[self.invocation.operation].hear(news.state, input.body)
        self.subscription.save()
        return self.slice.save(Task.State.WAITING, news.state, phase="subscribed", waits=[{"kind": "event"}])

    def end(self, event: dict[str, Any]) -> None:
        self._send(event, final=True)
        self.subscription.is_live = False
        self.subscription.save()
        answering.close(self.slice)

    def _send(self, event: dict[str, Any], final: bool) -> None:
        subscription = self.subscription
        subscription.seq += 1
        subscription.dropped += lanes.drop_oldest(subscription.lane, keep=MAX_UNDELIVERED - 1)
        counts = {"seq": subscription.seq, "dropped": subscription.dropped}
        body = messages.event(self.invocation.names, counts | event, final, config().rap_max_result_bytes)
        lanes.put(subscription.lane, body, label="subscription_event", last=final, droppable=not final)
