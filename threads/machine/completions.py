"""A request to the model, from its reservation to its charge."""

import re
from dataclasses import asdict, replace

from flowrs.core.text import excerpt, from_json, to_json
from threads.machine import failing, limits
from threads.machine.budget import Cost
from threads.machine.effects import Charge, RequestCompletion
from threads.machine.inputs import Complete, Failed, ModelFound, Replied
from threads.machine.state import DEFAULT_MODEL, FINAL_RESULT, OpenCall, Request, State, TokenEstimate
from threads.machine.step_result import StepResult
from threads.machine.transcript import Failure, Reply
from threads.machine.transitions import Stage

ONE_AT_A_TIME = "Error: not run, one at a time. Make this call again now, alone, if you still need it."


def start_request(result: StepResult, input: Complete) -> None:
    state, prepared = result.state, input.prepared
    running = tuple((call.signature, call.id) for call in state.calls)
    result.move_turn("asks", request_count=state.request_count + 1, request=Request(prepared, state.seq, running))
    if state.calls and prepared.purpose != "probe":
        result.set(calls=tuple(replace(call, late=True) for call in state.calls))
    if prepared.purpose == "turn":
        result.set(unread=False, backlog=0)
    result.effects.append(RequestCompletion(result.state.key, input))


def _awaited(state: State, key: str) -> Request | None:
    return state.request if key == state.key else None


def cost_of(request: Request, outcome: Replied | Failure) -> Cost:
    """The cost to charge: what the provider reported or, where that is unknown, the whole reservation."""
    if isinstance(outcome, Failure):
        return request.prepared.most if outcome.kind == "cut_off" else Cost()
    usage = outcome.reply.usage
    return Cost(usage.input + usage.output, outcome.usd_micros) if usage else request.prepared.most


def model_found(result: StepResult, input: ModelFound) -> None:
    if _awaited(result.state, input.key):
        result.move_turn("answered", request=None)


def replied(result: StepResult, input: Replied) -> None:
    if not (request := _awaited(result.state, input.key)):
        return
    cost = cost_of(request, input)
    result.effects.append(Charge(cost, request.prepared.most))
    if result.state.failed_on or request.prepared.model != result.state.model:
        result.set(model=request.prepared.model, failed_on=())
    if input.reply.stop == "overflow":
        failing.retry_or_stop(
            result, Failure("overflow", "The reply ran into the end of the model's window. Check its setting."), cost
        )
    elif request.prepared.purpose == "turn":
        _take_turn(result, request, input, cost)
    elif input.reply.stop == "refusal":
        failing.retry_or_stop(result, Failure("refused", _refusal(input.reply)), cost)
    elif input.reply.stop not in ("end", "unknown"):
        failing.retry_or_stop(result, Failure("busy", f"The model's summary was cut off ({input.reply.stop})."), cost)
    elif input.reply.text.strip():
        _take_summary(result, request, input, cost)
    else:
        failing.retry_or_stop(result, Failure("busy", "The model's summary of the conversation was empty."), cost)


def failed(result: StepResult, input: Failed) -> None:
    if request := _awaited(result.state, input.key):
        cost = cost_of(request, input.failure)
        result.effects.append(Charge(cost, request.prepared.most))
        failing.retry_or_stop(result, input.failure, cost, input.host_retries)


def _take_summary(result: StepResult, request: Request, input: Replied, cost: Cost) -> None:
    state, through = result.state, request.prepared.summarised_through
    open_calls = [(call.seq, call.id, call.tool, call.arguments, None) for call in state.calls]
    sources = [(s.seq, s.call, s.tool, s.arguments, f"{s.kind} {s.name}") for s in state.sources if s.seq]
    kept = [
        {"id": id, "tool": tool, "arguments": from_json(arguments), "live": live}
        for seq, id, tool, arguments, live in (*sources, *open_calls)
        if seq <= through
    ]
    body = {"text": input.reply.text, "through": through, "open": kept, "graph": input.graph}
    result.record("compaction", "model", **body, model=input.model, cost=asdict(cost))
    estimate = TokenEstimate(rate=state.estimate.rate, overflows=state.estimate.overflows)
    result.move_turn("answered", request=None, failures=0, summarised_through=through, estimate=estimate)


def _take_turn(result: StepResult, request: Request, input: Replied, cost: Cost) -> None:
    state, reply = result.state, input.reply
    calls = [_parse(state, index, reply) for index in range(min(len(reply.calls), limits.CALLS_IN_A_REPLY))]
    shown = [{"id": call.id, "tool": call.tool, "arguments": from_json(call.arguments)} for call in calls]
    body = {"text": reply.text, "calls": shown, "saw": request.sent_through, "model": input.model, "cost": asdict(cost)}
    if request.prepared.model != DEFAULT_MODEL:
        body["model_name"] = request.prepared.model
    if reply.opaque:
        body |= {"opaque": reply.opaque, "signer": input.signer}
    if reply.stop != "end":
        body["stop"] = reply.stop
    result.record("completion", "model", **body)
    estimate = _estimate(state.estimate, request, reply)
    result.move_turn("answered", request=None, failures=0, answered_through=request.sent_through, estimate=estimate)
    if state.parent and reply.text.strip():
        result.set(reply=reply.text)
    if state.wants_result:  # a result ends the work, so any other call goes first
        calls.sort(key=lambda call: call.tool == FINAL_RESULT)
    for extra in calls[1:]:
        result.record("result", "system", call=extra.id, tool=extra.tool, text=ONE_AT_A_TIME)
    if calls:
        _open_call(result, request, calls[0])
    if reply.stop == "refusal":
        _stop_for_a_person(result, _refusal(reply), "Your last reply was stopped. Answer as far as you may.")
    elif not calls:
        _end_turn(result, request, reply)


def _refusal(reply: Reply) -> str:
    explanation = reply.explanation or reply.text.strip()
    return "The provider refused to answer. " + (
        f"It said: {excerpt(explanation, 700)}" if explanation else "It gave no reason."
    )


def _stop_for_a_person(result: StepResult, trouble: str, for_model: str) -> None:
    """Stop the thread. If a person lets it go on, the model reads `for_model` and has another turn."""
    result.note(for_model, for_model=True)
    result.set(trouble=trouble, unread=True)


def _end_turn(result: StepResult, request: Request, reply: Reply) -> None:
    """Act on a reply with no call, which must not leave a person unanswered or the thread without its result."""
    state, is_blank = result.state, not reply.text.strip()
    more_will_come = state.calls or state.unread or any(source.kind == "child" for source in state.sources)
    if not is_blank and state.replied_through < state.latest_words:
        result.set(replied_through=request.sent_through)
    if reply.stop == "length" and is_blank:
        result.note("Your reply reached the output limit before it said anything. Be briefer.", for_model=True)
        result.mark_unread()
        if _count_repeat(result, "length"):
            setting = (
                "FLOWRS_THREADS_MAX_OUTPUT"
                if state.model == DEFAULT_MODEL
                else f"{state.model}.max_output in FLOWRS_MODELS"
            )
            result.set(trouble=f"Each reply reaches the output limit with nothing said. See {setting}.")
    elif more_will_come:
        return
    elif state.owes_result and not state.sources:
        reminder = f"You have not given your result. Call {FINAL_RESULT} with it now."
        if state.reminders < limits.REMINDERS:
            result.note(reminder, for_model=True)
            result.set(reminders=state.reminders + 1, unread=True)
        else:
            _stop_for_a_person(result, f"The model ends without calling {FINAL_RESULT}, though reminded.", reminder)
    elif is_blank and state.replied_through < state.latest_words:
        _stop_for_a_person(result, "The model's reply was empty.", "Your last reply was empty. Reply in words.")


def _estimate(old: TokenEstimate, request: Request, reply: Reply) -> TokenEstimate:
    size = request.prepared.size
    if not reply.usage or not size:
        return TokenEstimate(old.size, old.tokens, old.rate)
    # No text has more tokens than bytes, so a larger count says nothing of the text's density.
    return TokenEstimate(size, reply.usage.input, reply.usage.input / size if reply.usage.input <= size else old.rate)


def _parse(state: State, index: int, reply: Reply) -> OpenCall:
    """Turn whatever the model wrote into a call that any provider will accept in a later prompt."""
    name, written = reply.calls[index]
    arguments, problem = {}, None
    try:
        parsed = from_json(written.strip() or "{}", sanitise=True)
        if not isinstance(parsed, dict):
            raise ValueError("they must be one object")
        arguments = parsed
    except ValueError as error:
        problem = f"the arguments are not usable JSON: {error}."
    if reply.stop != "end":
        problem = f"the reply was cut off ({reply.stop}), so its call was not run."
    tool = re.sub(r"[^a-zA-Z0-9_-]", "_", name)[:64] or "unnamed"
    if tool != name:
        problem = f"no tool is named {name[:80]!r}."
    return OpenCall(state.derive_id(state.seq, index), tool, to_json(arguments), state.seq + 1, error=problem)


def _open_call(result: StepResult, request: Request, call: OpenCall) -> None:
    signature = call.signature
    # Judged by what the model was shown: the first may have finished while it wrote the second.
    if not call.error and (twin := dict(request.running).get(signature)):
        call = replace(call, error=f"not run, because the same call is already running as {twin}. Use its result.")
    result.set(calls=(*result.state.calls, call))
    if _count_repeat(result, signature):
        result.move_call(call, "repeats too often")
        result.set(trouble=f"The model has made the same {call.tool} call more than {limits.REPEATS} times in a row.")


def _count_repeat(result: StepResult, signature: str) -> bool:
    """Count one more reply with this signature, and return whether there are now too many in a row."""
    last, count = result.state.repeated
    result.set(repeated=(signature, count + 1 if signature == last else 1))
    return result.state.repeated[1] > limits.REPEATS


def try_again(result: StepResult) -> None:
    """Clear the trouble and release stuck calls, after a person's decision."""
    result.set(
        trouble=None, failures=0, reminders=0, repeated=("", 0), estimate=replace(result.state.estimate, overflows=0)
    )
    while stuck := result.state.call(Stage.STUCK):
        result.move_call(stuck, "a person retries")
