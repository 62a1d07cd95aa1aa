"""The machine itself: which handler takes which input."""

import json
from collections.abc import Callable
from typing import Any

from threads.machine import calls, closing, completions, inputs as i
from threads.machine.effects import Halt
from threads.machine.state import Source, State
from threads.machine.step_result import StepResult
from threads.machine.transcript import Failure
from threads.machine.transitions import Stage, Turn


def step(state: State, input: i.Input) -> StepResult:
    """The next state, with the entries to record and the effects to carry out. A closed thread takes nothing."""
    result = StepResult(state)
    if state.turn is not Turn.CLOSED:
        _HANDLERS[type(input)](result, input)
    return result


def _words(result: StepResult, words: i.Words) -> None:
    if words.from_parent:
        result.record("words", words.by, text=words.text, from_parent=True)
    else:
        attached = {"attachments": list(words.attachments)} if words.attachments else {}
        marked = {"from_customer": True} if words.from_customer else {}
        result.record("words", words.by, text=words.text, id=words.id, **attached, **marked)
        result.set(backlog=result.state.backlog + 1, latest_words=result.state.seq)
    result.outside_input_arrived()


def _originating_call(source: Source) -> dict[str, Any]:
    return {"call": source.call, "tool": source.tool, "arguments": json.loads(source.arguments)}


def _event(result: StepResult, event: i.Event) -> None:
    if source := result.state.source("subscription", event.subscription):
        about = _originating_call(source) | ({"final": True} if event.final else {})
        result.record("event", event.by, subscription=source.name, event=event.event, id=event.id, **about)
        if event.final:
            result.set(sources=tuple(other for other in result.state.sources if other != source))
        result.set(backlog=result.state.backlog + 1)
        result.outside_input_arrived()


def _report(result: StepResult, report: i.Report) -> None:
    if child := result.state.source("child", report.child):
        about = _originating_call(child)
        result.record("event", child.name, child=child.name, text=report.text, final=report.final, **about)
        if report.final:
            result.set(sources=tuple(source for source in result.state.sources if source != child))
        result.outside_input_arrived()


def _cut_off(result: StepResult, input: i.CutOff) -> None:
    detail = "the server stopped before the reply ended." if input.reason == "crash" else "it ran past its deadline."
    completions.failed(result, i.Failed(input.key, Failure("cut_off", detail)))
    calls.cut_off(result, input)


def _timer(result: StepResult, timer: i.Timer) -> None:
    if result.state.turn is Turn.BACKING_OFF and timer.key == result.state.key:
        result.move_turn("timer")
    elif sleeper := result.state.call(Stage.SLEEPING, id=timer.key):
        result.finish(sleeper, "timer or input", "Slept for the whole time.")


def _decision(result: StepResult, decision: i.Decision) -> None:
    body = {"item": decision.item, "about": decision.about, "state": decision.state, "text": decision.text}
    if call := result.state.call(Stage.ASKING, item=decision.item):
        edit = {"arguments": decision.arguments} if decision.edited else {}
        result.record("decision", decision.by, **body, call=call.id, **edit)
        result.set(repeated=("", 0))
        calls.decided(result, call, decision)
    elif decision.about in ("budget", "trouble"):
        result.record("decision", decision.by, **body)
        if decision.about == "trouble":
            completions.try_again(result)
        if decision.text:
            result.mark_unread()


def _trouble(result: StepResult, trouble: i.Trouble) -> None:
    result.set(trouble=trouble.detail, refused_media=result.state.refused_media + trouble.refused_media)


def _end_of_slice(result: StepResult, end: i.EndOfSlice) -> None:
    state = result.state
    if end.blocked != state.blocked:
        result.set(blocked=end.blocked)
    if end.blocked == "budget":
        calls.forget_rule_answers(result)
    if end.blocked == "budget" and not end.halted:
        result.effects.append(Halt("budget", "The budget is spent."))
    elif state.trouble and not end.halted:
        result.effects.append(Halt("trouble", state.trouble))
    elif state.parent and has_nothing_to_do(state):
        closing.end(result, "model", "The thread finished.", state.reply or "The child finished without a report.")


def has_nothing_to_do(state: State) -> bool:
    return state.turn is Turn.FREE and not (state.unread or state.calls or state.sources or state.trouble)


_HANDLERS: dict[type, Callable[[StepResult, Any], None]] = {
    i.Words: _words,
    i.Event: _event,
    i.Report: _report,
    i.Replied: completions.replied,
    i.Failed: completions.failed,
    i.ModelFound: completions.model_found,
    i.Result: calls.tool_returned,
    i.RuleAnswered: calls.rule_answered,
    i.CutOff: _cut_off,
    i.Timer: _timer,
    i.Decision: _decision,
    i.Close: closing.close,
    i.Dispatch: calls.dispatch,
    i.Complete: completions.start_request,
    i.Trouble: _trouble,
    i.EndOfSlice: _end_of_slice,
}
