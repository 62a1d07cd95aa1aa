"""How a thread looks from outside between slices: its state, and what it waits on."""

from typing import Literal

from threads.machine import limits
from threads.machine.inputs import Event, Words
from threads.machine.state import OpenCall, State
from threads.machine.step import has_nothing_to_do
from threads.machine.transitions import Stage, Turn

COMPLETING = "a completion is out"  # the reason of a wait on a model that is writing


def status(state: State) -> Literal["ready", "running", "waiting", "idle", "closed"]:
    if state.turn is Turn.CLOSED:
        return "closed"
    if not state.blocked and state.call(Stage.READY):
        return "ready"  # a second call must have a slice of its own
    if state.turn is Turn.COMPLETING or state.call(Stage.EVALUATING_RULE):
        return "running"
    return "idle" if has_nothing_to_do(state) else "waiting"


def is_answered(state: State) -> bool:
    """Whether the model has replied to all the words that it got, and to the result of every call."""
    if state.calls or state.trouble or (state.owes_result and not state.sources):
        return False
    if not state.latest_words:  # a child, or a thread that 0.1.0 saved
        return not (state.unread or state.request)
    has_read_results = state.latest_result <= state.answered_through or state.latest_result == state.result_seq
    return has_read_results and state.replied_through >= state.latest_words


def waiting_on(state: State, halted_by: str | None) -> list[dict[str, str]]:
    waits = [wait for call in state.calls if (wait := _wait_of_call(call))]
    if halted_by and (state.trouble or state.blocked in ("budget", "halt")):
        waits.append({"kind": "person", "item": halted_by})
    if reason := _reason_to_wait_on_model(state):
        waits.append({"kind": "model", "reason": reason})
    for source in state.sources:
        kind, key = ("child", "thread") if source.kind == "child" else ("event", "subscription")
        waits.append({"kind": kind, key: source.name})
    return waits


def _wait_of_call(call: OpenCall) -> dict[str, str] | None:
    about = {"tool": call.tool, "call": call.id}
    if call.stage is Stage.ASKING:
        return {"kind": "person", "item": call.item or "", **about}
    if call.stage is Stage.SLEEPING:
        return {"kind": "timer" if call.tool == "sleep" else "event", **about}
    return {"kind": "tool", **about} if call.stage in (Stage.SENT, Stage.EVALUATING_RULE) else None


def _reason_to_wait_on_model(state: State) -> str | None:
    if state.turn is Turn.COMPLETING:
        return COMPLETING
    if state.turn is Turn.BACKING_OFF:
        return "the last attempt failed, and another will follow"
    if state.blocked == "room":
        return "other completions in its tree have reserved the budget"
    if state.blocked == "turn":
        return "the server has as many completions out as it may"
    if state.blocked == "outage":
        return "it is down, and the thread goes on when it is back"
    return "no model is configured" if state.blocked == "model" else None


def refusal(state: State, input: Words | Event, queued: int) -> Literal["closed", "unsubscribed", "full"] | None:
    """Why a thread cannot take a new input from outside, with `queued` such inputs in its queue."""
    if state.turn is Turn.CLOSED:
        return "closed"
    if isinstance(input, Event) and not state.source("subscription", input.subscription):
        return "unsubscribed"
    return None if has_room(state, queued) else "full"


def has_room(state: State, queued: int) -> bool:
    return state.backlog + queued < limits.QUEUED_INPUTS
