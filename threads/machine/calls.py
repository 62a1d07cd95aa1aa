"""A tool call, from its gate to its one result."""

from dataclasses import replace

from flowrs.core.text import to_json
from threads.machine import limits, own_tools
from threads.machine.effects import EvaluateRule, FileItem, RunTool, Unsubscribe
from threads.machine.inputs import CutOff, Decision, Dispatch, Result, RuleAnswered
from threads.machine.state import FINAL_RESULT, Approval, OpenCall, State
from threads.machine.step_result import StepResult
from threads.machine.transitions import Stage
from toolbox import gate
from toolbox.gate import Action


def dispatch(result: StepResult, input: Dispatch) -> None:
    """Do with a ready call what the gate rule says."""
    if not (call := result.state.call(Stage.READY, id=input.call)):
        return
    check = replace(input.check, error=_machine_error(result.state, call) or input.check.error)
    match gate.before_send(call, check):
        case Action.REPORT_CUT_OFF:
            result.finish(call, "answered at once", gate.CUT_OFF)
        case Action.REPORT_ERROR:
            result.finish(call, "answered at once", f"Error: {check.error}")
        case Action.EVALUATE_RULE:
            result.effects.append(EvaluateRule(result.move_call(call, "its gate is a rule")))
        case Action.ASK_PERSON:
            item = result.state.derive_id(call.key, prefix="rv")
            asking = result.move_call(call, "needs a person", item=item, resolution=None)
            result.effects.append(FileItem("approval", asking, check))
        case Action.SEND if call.tool == FINAL_RESULT and result.state.wants_result:
            own_tools.take_result(result, call)
        case Action.SEND if call.tool in own_tools.TOOLS:
            own_tools.run(result, call)
        case Action.SEND:
            unevaluated = replace(call, rule_asks=None, resolution=None)
            sent = result.move_call(unevaluated, "sent", sends=call.sends + 1, repeatable=check.repeatable)
            result.effects.append(RunTool(sent, check))


def _machine_error(state: State, call: OpenCall) -> str | None:
    if call.tool == own_tools.INJECTED:
        return f"{own_tools.INJECTED} only delivers things to you, and cannot be called."
    if not call.late and len(state.calls) > limits.OPEN_CALLS:
        return f"{limits.OPEN_CALLS} calls are already running, which is the limit. Wait for one to finish."
    return call.error


def tool_returned(result: StepResult, input: Result) -> None:
    if call := result.state.call(Stage.SENT, key=input.key):
        text = input.text + (_add_subscription(result, call) if input.subscription else "")
        result.finish(call, "result", text, by="tool", display=input.display)


def _add_subscription(result: StepResult, call: OpenCall) -> str:
    """Subscribe to the call's events, and return the text to add to its result."""
    try:
        own_tools.add_source(result, call, "subscription", call.id, limits.SUBSCRIPTIONS)
    except own_tools.CallError:
        result.effects.append(Unsubscribe(call.id))
        return f"\n\nThis subscription is cancelled, because a thread may have only {limits.SUBSCRIPTIONS}."
    return f"\n\nEvents will arrive until the last, or until you cancel tool_call_id {call.id}."


def rule_answered(result: StepResult, input: RuleAnswered) -> None:
    if call := result.state.call(Stage.EVALUATING_RULE, rule_key=input.key):
        result.move_call(call, "ruled or cut off", rule_asks=input.asks, resolution=input.resolution)


def forget_rule_answers(result: StepResult) -> None:
    """Have each waiting call's rule evaluated again when the call can go, since the rule may have changed."""
    result.set(calls=tuple(replace(call, rule_asks=None, resolution=None) for call in result.state.calls))


def cut_off(result: StepResult, input: CutOff) -> None:
    rule_answered(result, RuleAnswered(input.key, asks=True))
    if not (call := result.state.call(Stage.SENT, key=input.key)):
        return
    match gate.after_cut_off(call, input.reason):
        case Action.REPORT_DEADLINE:
            result.finish(call, "may have happened", gate.PAST_DEADLINE)
        case Action.REPORT_CUT_OFF:
            result.finish(call, "may have happened", gate.CUT_OFF)
        case Action.CHECK_AGAIN:
            cause = f"The server stopped during {call.tool}, or the tool's own process did."
            result.note(f"{cause} It is safe to repeat.", call=call.id)
            result.move_call(call, "cut off, repeatable")
        case Action.STOP_RESENDING:
            result.move_call(call, "cut off too often")
            cause = f"A crash has cut off this {call.tool} call {call.sends} times. It may be the cause."
            result.set(trouble=cause)


def decided(result: StepResult, call: OpenCall, decision: Decision) -> None:
    """Apply a person's decision to a call. Nothing else moves a call that waits for a person."""
    if decision.state == "approved":
        approval = Approval(decision.by, decision.text, to_json(decision.arguments), decision.edited)
        if decision.result is None:
            result.move_call(call, "a person approves", approval=approval)
        else:
            result.finish(replace(call, approval=approval), "a person settles it", decision.result, by="tool")
    elif decision.state == "answered":
        result.finish(call, "a person settles it", decision.text, by=decision.by)
    else:
        ended = decision.state, decision.text, decision.result
        text = gate.not_approved(*ended, sends=call.sends, question=decision.about == "question")
        if decision.state == "rejected":
            result.finish(call, "a person settles it", text, by=decision.by)
        else:
            result.finish(call, "stale or expired", text)
