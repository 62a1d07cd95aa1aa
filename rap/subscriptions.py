"""A subscription as a kind of task: a confirmation, then numbered events in a bounded queue, then a final event."""

from typing import Any

from django.utils.text import capfirst

from flowrs.core import clock
from flowrs.core.actors import SYSTEM, Actor
from flowrs.core.config import config
from flowrs.core.text import to_json
from flowrs_sdk import ToolError
from journal import limiter
from journal.models import ANY_BUILD, Task
from journal.outbox import queues
from journal.slice import Slice
from journal.store import QueuedInput
from rap import answering, messages, store
from rap.callbacks import CHANNEL, UNCONFIRMED
from rap.catalogue import DEFAULT_DURATION_S, MAX_DURATION_S, event_sources, why_refused
from rap.models import SUBSCRIPTION, Invocation, Subscription
from review import tokens
from toolbox import gate, wired
from toolbox.definition import EventBatch

MAX_UNDELIVERED = 32  # events; past that, the oldest are dropped
END, AGAIN = "end", "again"  # the keys of its timers


class SubscriptionKind(answering.RuntimeTaskKind):
    def run(self, slice: Slice) -> None:
        request, batch = store.request_of(slice.task.id), EventBatch(slice.task.saved_state)
        client = tokens.current_client(slice.task.owner)
        if not (subscription := Subscription.objects.filter(pk=slice.task.id).first()):
            try:
                subscription, batch = _confirm(slice, request, client)
            except ToolError as error:
                return answering.answer(slice, request, f"Error: {error}")
        elif cause := why_refused(client, request.operation):
            return self.cancel(slice, SYSTEM, capfirst(cause))
        return _Stream(slice, request, subscription).advance(batch, slice.inputs)

    def cancel(self, slice: Slice, actor: Actor, reason: str) -> None:
        request = store.request_of(slice.task.id)
        if subscription := Subscription.objects.filter(pk=slice.task.id).first():
            _Stream(slice, request, subscription).end({"ended": "cancelled", "reason": reason})
        else:
            answering.answer(slice, request, gate.cancelled(reason, sends=0))


def _confirm(slice: Slice, request: store.Request, client: Actor) -> tuple[Subscription, EventBatch]:
    if cause := why_refused(client, request.operation):
        raise ToolError(cause)
    if not (source := event_sources(client).get(request.operation)):
        raise ToolError(f"this server no longer offers {request.operation}.")
    if not isinstance(request.arguments, dict):
        raise ToolError("the arguments must be one JSON object.")
    arguments = dict(request.arguments)
    seconds = _duration(arguments.pop("duration_s", None))
    values = source.signature.validate(arguments)
    _require_room()
    subject, batch = source.open(answering.call_of(slice, request), values)
    return _open(slice, request, subject, seconds), batch


def relay(slice: Slice, request: store.Request, text: str, later: list[QueuedInput]) -> None:
    """Turn a call into a subscription, since its remote tool has started one. Ending it cancels the remote one."""
    try:
        if not request.callback_url:
            raise ToolError("this tool starts a subscription, whose events MCP cannot carry. It is cancelled.")
        _require_room()
    except ToolError as error:
        return answering.answer(slice, request, f"Error: {error}")
    Task.objects.filter(id=request.task).update(kind=SUBSCRIPTION, build=ANY_BUILD)
    subscription = _open(slice, request, "", MAX_DURATION_S, text)
    return _Stream(slice, request, subscription).advance(EventBatch({}), later)


def _require_room() -> None:
    limiter.lock("subscriptions")
    if Subscription.objects.filter(is_live=True).count() >= (most := config().rap_subscriptions):
        raise ToolError(f"{most} subscriptions are live, the limit in FLOWRS_RAP_SUBSCRIPTIONS. Cancel one first.")


def _open(slice: Slice, request: store.Request, subject: str, seconds: float, text: str | None = None) -> Subscription:
    queue = queues.start(CHANNEL, request.callback_url, about=request.task, owner=slice.task.owner).task_id
    Invocation.objects.filter(pk=request.task).update(callback_url="")
    end = clock.after(seconds)
    slice.set_timer(END, seconds)
    text = text or to_json({"subscription": request.task, "task": subject or None, "ends_at": clock.iso(end)})
    body = messages.result(request.names, text, config().rap_max_result_bytes, subscription=True)
    queues.put(queue, body, label="tool_result")
    return Subscription.objects.create(pk=request.task, queue=queue, subject=subject, ends_at=end)


def _duration(given: Any) -> float:
    if given is None:
        return DEFAULT_DURATION_S
    if type(given) not in (int, float) or not 0 < given <= MAX_DURATION_S:
        raise ToolError(f"duration_s must be a number above 0 and at most {MAX_DURATION_S}, which is 30 days.")
    return float(given)


class _Stream:
    def __init__(self, slice: Slice, request: store.Request, subscription: Subscription) -> None:
        self.slice, self.request, self.subscription = slice, request, subscription

    def advance(self, batch: EventBatch, queued: list[QueuedInput]) -> None:
        """Send that batch, and then the events from each input, until one is final. Then save the task."""
        inputs = iter(queued)
        while True:
            for event in batch.events[: -1 if batch.final else None]:
                self._send(event, final=False)
            if batch.final:
                return self.end(batch.events[-1])
            if batch.again_in_s:
                self.slice.set_timer(f"{AGAIN}-{self.slice.task.claim}", batch.again_in_s)
            if not (input := next(inputs, None)):
                break
            if input.kind == UNCONFIRMED:
                self.end({"ended": "cancelled", "reason": "Its confirmation could not be delivered."})
                return queues.cancel(self.subscription.queue)
            if input.kind == "timer" and input.body["key"] == END:
                return self.end({"ended": "expired", "reason": "Its duration is over."})
            if input.kind == "event":
                batch = EventBatch({}, [{"event": input.body["event"]}], final=input.body["final"])
            else:
                batch = wired.event_sources[self.request.operation].handle(batch.state, input.body)
        self.subscription.save()
        return self.slice.save(Task.State.WAITING, batch.state, phase="subscribed", waits=[{"kind": "event"}])

    def end(self, event: dict[str, Any]) -> None:
        self._send(event, final=True)
        self.subscription.is_live = False
        self.subscription.save()
        answering.close(self.slice)

    def _send(self, event: dict[str, Any], final: bool) -> None:
        subscription = self.subscription
        subscription.seq += 1
        subscription.dropped += queues.drop_oldest(subscription.queue, keep=MAX_UNDELIVERED - 1)
        counts = {"seq": subscription.seq, "dropped": subscription.dropped}
        body = messages.event(self.request.names, counts | event, final, config().rap_max_result_bytes)
        queues.put(subscription.queue, body, label="subscription_event", last=final, droppable=not final)
