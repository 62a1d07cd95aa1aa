"""A tool call, from its gate to its one result."""

from dataclasses import replace

from flowrs.text import to_json
from threads.machine import limits, own_tools
from threads.machine.change import Change
from threads.machine.effects import Consult, FileItem, Send
from threads.machine.inputs import CutOff, Decision, Dispatch, Result, Ruled, Verdict
from threads.machine.state import Approval, OpenCall, State
from threads.machine.transitions import Stage

MAY_HAVE_HAPPENED = "It may possibly have happened, and it will not be sent again. Check before you repeat it."


def dispatch(change: Change, input: Dispatch) -> None:
    state, verdict = change.state, input.verdict
    if not (call := state.call(Stage.READY, id=input.call)):
        return
    if call.sends and (verdict.fault or not verdict.repeatable):
        change.finish(call, "answered at once", f"Error: the server stopped during this call. {MAY_HAVE_HAPPENED}")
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
        change.finish(call, "result", input.text, by="tool")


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
        change.finish(call, "may have happened", f"Error: this call ran past its deadline. {MAY_HAVE_HAPPENED}")
    elif not call.repeatable:
        change.finish(call, "may have happened", f"Error: the server stopped during this call. {MAY_HAVE_HAPPENED}")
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
        outcome = "declined to answer" if decision.about == "question" else "rejected this call, so it did not run"
        reason = f" Their reason: {decision.text}" if decision.text else ""
        change.finish(call, "a person settles it", f"Error: a person {outcome}.{reason}", by=decision.by)
    else:
        why = decision.result or "Nobody decided in time."
        change.finish(call, "stale or expired", f"Error: this call is {decision.state} and did not run. {why}")
