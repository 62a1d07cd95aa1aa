"""A tool call, from its gate to its one result."""

from dataclasses import replace

from flowrs.text import to_json
from threads.machine import limits, own_tools
from threads.machine.change import Change
from threads.machine.effects import Consult, FileItem, Send, Unsubscribe
from threads.machine.inputs import CutOff, Decision, Dispatch, Result, Ruled, Verdict
from threads.machine.state import Approval, OpenCall, State
from threads.machine.transitions import Stage
from toolbox import outcomes


def dispatch(change: Change, input: Dispatch) -> None:
    state, verdict = change.state, input.verdict
    if not (call := state.call(Stage.READY, id=input.call)):
        return
    if call.sends and (verdict.fault or not verdict.repeatable):
        change.finish(call, "answered at once", outcomes.CUT_OFF)
    elif fault := _fault(state, call, verdict):
        change.finish(call, "answered at once", f"Error: {fault}")
    elif call.tool in own_tools.TOOLS:
        own_tools.run(change, call)
    elif verdict.by_rule and call.ruling is None and not call.approval:
        change.effects.append(Consult(change.move(call, "its gate is a rule")))
    elif verdict.gated and not call.approval and not (verdict.by_rule and call.ruling is False):
        asking = change.move(call, "needs a person", item=state.mint(call.key, prefix="rv"))
        change.effects.append(FileItem("approval", asking, verdict.shown))
    else:
        sent = change.move(call, "sent", sends=call.sends + 1, repeatable=verdict.repeatable, ruling=None)
        change.effects.append(Send(sent))


def _fault(state: State, call: OpenCall, verdict: Verdict) -> str | None:
    if call.tool == own_tools.INJECTED:
        return f"{own_tools.INJECTED} only delivers things to you, and cannot be called."
    if not call.late and len(state.calls) > limits.OPEN_CALLS:
        return f"{limits.OPEN_CALLS} calls are already out, which is the limit. Wait for one to finish."
    return call.fault or verdict.fault


def result(change: Change, input: Result) -> None:
    if call := change.state.call(Stage.SENT, key=input.key):
        text = input.text + (_subscribed(change, call) if input.subscription else "")
        change.finish(call, "result", text, by="tool", display=input.display)


def _subscribed(change: Change, call: OpenCall) -> str:
    try:
        own_tools.add_source(change, call, "subscription", call.id, limits.SUBSCRIPTIONS)
    except own_tools.Fault:
        change.effects.append(Unsubscribe(call.id))
        return f"\n\nThis subscription is cancelled, because a thread may have only {limits.SUBSCRIPTIONS}."
    return f"\n\nEvents will arrive until the last, or until you cancel tool_call_id {call.id}."


def ruled(change: Change, input: Ruled) -> None:
    if call := change.state.call(Stage.CONSULTING, rule_key=input.key):
        change.move(call, "ruled or cut off", ruling=input.asks)


def forget_rulings(change: Change) -> None:
    """A call that must wait is ruled on again when it can go, since the rule may have changed."""
    change.set(calls=tuple(replace(call, ruling=None) for call in change.state.calls))


def cut_off(change: Change, input: CutOff) -> None:
    ruled(change, Ruled(input.key, asks=True))
    if not (call := change.state.call(Stage.SENT, key=input.key)):
        return
    if input.reason == "deadline":
        change.finish(call, "may have happened", outcomes.PAST_DEADLINE)
    elif not call.repeatable:
        change.finish(call, "may have happened", outcomes.CUT_OFF)
    elif call.sends % limits.SENDS:
        change.note(f"The server stopped during {call.tool}, which is safe to repeat.", call=call.id)
        change.move(call, "cut off, repeatable")
    else:
        change.move(call, "cut off too often")
        change.set(trouble=f"The worker has died during this {call.tool} call {call.sends} times. It may be the cause.")


def decided(change: Change, call: OpenCall, decision: Decision) -> None:
    """The only code that moves a call which waits for a person."""
    if decision.state == "approved":
        approval = Approval(decision.by, decision.text, to_json(decision.arguments), decision.edited)
        if decision.result is None:
            change.move(call, "a person approves", approval=approval)
        else:
            change.finish(replace(call, approval=approval), "a person settles it", decision.result, by="tool")
    elif decision.state == "answered":
        change.finish(call, "a person settles it", decision.text, by=decision.by)
    elif decision.state == "rejected":
        text = outcomes.rejected(decision.text, sends=call.sends, question=decision.about == "question")
        change.finish(call, "a person settles it", text, by=decision.by)
    else:
        change.finish(call, "stale or expired", outcomes.lapsed(decision.state, decision.result, sends=call.sends))
