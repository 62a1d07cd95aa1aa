"""A request to the model, from its reservation to its charge."""

import re
from dataclasses import asdict, replace
from typing import Any

from flowrs.text import from_json, to_json
from threads.machine import limits
from threads.machine.budget import Cost
from threads.machine.change import Change
from threads.machine.effects import Ask, Charge, SetTimer
from threads.machine.inputs import Complete, Failed, Probed, Replied
from threads.machine.state import Gauge, OpenCall, Request, State
from threads.machine.transcript import Failure, Reply
from threads.machine.transitions import Stage

ONE_AT_A_TIME = "Error: not run, one at a time. Only the first call of a reply runs; ask for this one again if needed."


def complete(change: Change, input: Complete) -> None:
    state, offer = change.state, input.offer
    running = tuple((call.signature, call.id) for call in state.calls)
    change.turn("asks", asks=state.asks + 1, request=Request(offer, state.seq, running))
    if offer.purpose != "probe":
        change.set(calls=tuple(replace(call, late=True) for call in state.calls))
    if offer.purpose == "turn":
        change.set(unread=False, backlog=0)
    change.effects.append(Ask(change.state.key, offer))


def awaited(state: State, key: str) -> Request | None:
    return state.request if key == state.key else None


def cost_of(request: Request, outcome: Replied | Failure) -> Cost:
    """What was reported, and the reservation wherever the true cost is unknown."""
    if isinstance(outcome, Failure):
        return request.offer.most if outcome.kind == "cut_off" else Cost()
    usage = outcome.reply.usage
    return Cost(usage.input + usage.output, outcome.usd_micros) if usage else request.offer.most


def probed(change: Change, input: Probed) -> None:
    if awaited(change.state, input.key):
        change.turn("answered", request=None)


def replied(change: Change, input: Replied) -> None:
    if not (request := awaited(change.state, input.key)):
        return
    cost = cost_of(request, input)
    change.effects.append(Charge(cost, request.offer.most))
    if request.offer.purpose == "turn":
        _turn(change, request, input, cost)
    elif input.reply.stop not in ("end", "unknown"):
        _retry(change, Failure("busy", f"The model's summary was cut off ({input.reply.stop})."), cost)
    elif input.reply.text.strip():
        _summary(change, request, input, cost)
    else:
        _retry(change, Failure("busy", "The model's summary of the conversation was empty."), cost)


def failed(change: Change, input: Failed) -> None:
    if request := awaited(change.state, input.key):
        cost = cost_of(request, input.failure)
        change.effects.append(Charge(cost, request.offer.most))
        _retry(change, input.failure, cost)


def _retry(change: Change, failure: Failure, cost: Cost) -> None:
    state, gauge = change.state, change.state.gauge
    change.note(f"The completion failed: {failure.detail}", failure=failure.kind, cost=asdict(cost))
    change.set(request=None, unread=True, failures=state.failures + 1)
    if failure.kind == "overflow" and not gauge.overflows:
        denser = min(1.0, max(gauge.rate, 1 / 3) * 1.5)
        change.turn("needs a person or a compaction", gauge=Gauge(rate=denser, overflowed=True, overflows=1))
    elif failure.kind == "overflow":
        trouble = f"The prompt is still too long. Check FLOWRS_THREADS_WINDOW. {failure.detail}"
        change.turn("needs a person or a compaction", trouble=trouble)
    elif failure.kind == "refused":
        change.turn("needs a person or a compaction", trouble=failure.detail)
    elif change.state.failures >= limits.ATTEMPTS:
        trouble = f"{limits.ATTEMPTS} attempts at a completion failed. The last: {failure.detail}"
        change.turn("needs a person or a compaction", trouble=trouble)
    else:
        change.turn("busy or cut off")
        change.effects.append(SetTimer(state.key, limits.wait_s(state.failures, failure.retry_after)))


def _summary(change: Change, request: Request, input: Replied, cost: Cost) -> None:
    state, through = change.state, request.offer.through
    out = [(call.seq, call.id, call.tool, call.arguments, None) for call in state.calls]
    standing = [(s.seq, s.call, s.tool, s.arguments, f"{s.kind} {s.name}") for s in state.sources if s.seq]
    kept = [
        {"id": id, "tool": tool, "arguments": from_json(arguments), "live": live}
        for seq, id, tool, arguments, live in (*standing, *out)
        if seq <= through
    ]
    body = {"text": input.reply.text, "through": through, "open": kept, "graph": input.graph}
    change.record("compaction", "model", **body, model=input.model, cost=asdict(cost))
    gauge = Gauge(rate=state.gauge.rate, overflows=state.gauge.overflows)
    change.turn("answered", request=None, failures=0, through=through, gauge=gauge)


def _turn(change: Change, request: Request, input: Replied, cost: Cost) -> None:
    state, reply = change.state, input.reply
    calls = [_parse(state, index, reply) for index in range(min(len(reply.calls), limits.CALLS_IN_A_REPLY))]
    body: dict[str, Any] = {"opaque": reply.opaque} if reply.opaque else {}
    if reply.stop != "end":
        body["stop"] = reply.stop
    shown = [{"id": call.id, "tool": call.tool, "arguments": from_json(call.arguments)} for call in calls]
    change.record(
        "completion",
        "model",
        text=reply.text,
        calls=shown,
        saw=request.saw,
        model=input.model,
        cost=asdict(cost),
        **body,
    )
    change.turn("answered", request=None, failures=0, seen=request.saw, gauge=_gauge(state.gauge, request, reply))
    if state.parent and reply.text.strip():
        change.set(reply=reply.text)
    for extra in calls[1:]:
        change.record("result", "system", call=extra.id, tool=extra.tool, text=ONE_AT_A_TIME)
    if calls:
        _open(change, request, calls[0])
    elif reply.stop == "length" and not reply.text.strip():
        change.note("Your reply reached the output limit before it said anything. Be briefer.", for_model=True)
        change.news()
        if _repeats(change, "length"):
            change.set(trouble="Each reply reaches the output limit with nothing said. See FLOWRS_THREADS_MAX_OUTPUT.")


def _gauge(old: Gauge, request: Request, reply: Reply) -> Gauge:
    size = request.offer.size
    if not reply.usage or not size:
        return Gauge(old.size, old.tokens, old.rate)
    # No text has more tokens than bytes, so a larger count says nothing of the text's density.
    return Gauge(size, reply.usage.input, reply.usage.input / size if reply.usage.input <= size else old.rate)


def _parse(state: State, index: int, reply: Reply) -> OpenCall:
    """Whatever the model wrote becomes a call that any provider will take back."""
    name, written = reply.calls[index]
    arguments, fault = {}, None
    try:
        parsed = from_json(written.strip() or "{}", mend=True)
        if not isinstance(parsed, dict):
            raise ValueError("they must be one object")
        arguments = parsed
    except ValueError as error:
        fault = f"the arguments are not usable JSON: {error}."
    if reply.stop != "end":
        fault = f"the reply was cut off ({reply.stop}), so its call was not run."
    tool = re.sub(r"[^a-zA-Z0-9_-]", "_", name)[:64] or "unnamed"
    if tool != name:
        fault = f"no tool is named {name[:80]!r}."
    return OpenCall(state.mint(state.seq, index), tool, to_json(arguments), state.seq + 1, fault=fault)


def _open(change: Change, request: Request, call: OpenCall) -> None:
    signature = call.signature
    # Judged by what the model was shown: the first may have finished while it wrote the second.
    if not call.fault and (twin := dict(request.running).get(signature)):
        call = replace(call, fault=f"not run, because the same call is already out as {twin}. Use its result.")
    change.set(calls=(*change.state.calls, call))
    if _repeats(change, signature):
        change.move(call, "repeats too often")
        change.set(trouble=f"The model has made the same {call.tool} call more than {limits.REPEATS} times in a row.")


def _repeats(change: Change, signature: str) -> bool:
    last, count = change.state.repeated
    change.set(repeated=(signature, count + 1 if signature == last else 1))
    return change.state.repeated[1] > limits.REPEATS


def try_again(change: Change) -> None:
    change.set(trouble=None, failures=0, repeated=("", 0), gauge=replace(change.state.gauge, overflows=0))
    while stuck := change.state.call(Stage.STUCK):
        change.move(stuck, "a person retries")
