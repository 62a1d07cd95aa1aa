"""The machine itself: which handler takes which input."""

import json
from collections.abc import Callable
from typing import Any

from threads.machine import calls, closing, completions
from threads.machine import inputs as i
from threads.machine.change import Change
from threads.machine.effects import Halt
from threads.machine.state import Source, State
from threads.machine.transcript import Failure
from threads.machine.transitions import Stage, Turn


def step(state: State, input: i.Input) -> Change:
    """The next state, with the entries to record and the effects to carry out. A closed thread takes nothing."""
    change = Change(state)
    if state.turn is not Turn.CLOSED:
        _HANDLERS[type(input)](change, input)
    return change


def _words(change: Change, words: i.Words) -> None:
    if words.from_parent:
        change.record("words", words.by, text=words.text, from_parent=True)
    else:
        change.record("words", words.by, text=words.text, id=words.id)
        change.set(backlog=change.state.backlog + 1)
    change.heard_from_outside()


def _origin(source: Source) -> dict[str, Any]:
    return {"call": source.call, "tool": source.tool, "arguments": json.loads(source.arguments)}


def _event(change: Change, event: i.Event) -> None:
    if source := change.state.source("subscription", event.subscription):
        about = _origin(source) | ({"final": True} if event.final else {})
        change.record("event", event.by, subscription=source.name, event=event.event, id=event.id, **about)
        if event.final:
            change.set(sources=tuple(other for other in change.state.sources if other != source))
        change.set(backlog=change.state.backlog + 1)
        change.heard_from_outside()


def _report(change: Change, report: i.Report) -> None:
    if child := change.state.source("child", report.child):
        change.record("event", child.name, child=child.name, text=report.text, final=report.final, **_origin(child))
        if report.final:
            change.set(sources=tuple(source for source in change.state.sources if source != child))
        change.heard_from_outside()


def _cut_off(change: Change, input: i.CutOff) -> None:
    detail = "the server stopped while it was out." if input.reason == "crash" else "it ran past its deadline."
    completions.failed(change, i.Failed(input.key, Failure("cut_off", detail)))
    calls.cut_off(change, input)


def _timer(change: Change, timer: i.Timer) -> None:
    if change.state.turn is Turn.BACKING_OFF and timer.key == change.state.key:
        change.turn("timer")
    elif sleeper := change.state.call(Stage.SLEEPING, id=timer.key):
        change.finish(sleeper, "timer or news", "Slept for the whole time.")


def _decision(change: Change, decision: i.Decision) -> None:
    body = {"item": decision.item, "about": decision.about, "state": decision.state, "text": decision.text}
    if call := change.state.call(Stage.ASKING, item=decision.item):
        edit = {"arguments": decision.arguments} if decision.edited else {}
        change.record("decision", decision.by, **body, call=call.id, **edit)
        change.set(repeated=("", 0))
        calls.decided(change, call, decision)
    elif decision.about in ("budget", "trouble"):
        change.record("decision", decision.by, **body)
        if decision.about == "trouble":
            completions.try_again(change)
        if decision.text:
            change.news()


def _rest(change: Change, rest: i.Rest) -> None:
    state = change.state
    if rest.blocked != state.blocked:
        change.set(blocked=rest.blocked)
    if rest.blocked == "budget":
        calls.forget_rulings(change)
    if rest.blocked == "budget" and not rest.halted:
        change.effects.append(Halt("budget", "The budget is spent."))
    elif state.trouble and not rest.halted:
        change.effects.append(Halt("trouble", state.trouble))
    elif state.parent and is_done(state):
        closing.end(change, "model", "The thread finished.", state.reply or "The child finished without a report.")


def is_done(state: State) -> bool:
    return state.turn is Turn.FREE and not (state.unread or state.calls or state.sources or state.trouble)


_HANDLERS: dict[type, Callable[[Change, Any], None]] = {
    i.Words: _words,
    i.Event: _event,
    i.Report: _report,
    i.Replied: completions.replied,
    i.Failed: completions.failed,
    i.Probed: completions.probed,
    i.Result: calls.result,
    i.Ruled: calls.ruled,
    i.CutOff: _cut_off,
    i.Timer: _timer,
    i.Decision: _decision,
    i.Close: closing.from_outside,
    i.Dispatch: calls.dispatch,
    i.Complete: completions.complete,
    i.Trouble: lambda change, trouble: change.set(trouble=trouble.detail),
    i.Rest: _rest,
}
