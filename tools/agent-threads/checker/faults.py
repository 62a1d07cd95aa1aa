"""Faults to plant in the real machine: each rewrites a few words of one function, in memory, or one row of a table."""

import inspect
import textwrap
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest.mock import patch

from review import quorum
from threads.machine import (
    budget,
    calls,
    closing,
    codec,
    completions,
    failing,
    reading,
    slice,
    step,
    transitions,
    waits,
)
from threads.machine.step_result import StepResult
from threads.machine.transitions import Stage
from toolbox import gate
from toolbox.gate import Action
from toolbox.standing import bounds


class Unplantable(Exception):
    pass


@dataclass(frozen=True)
class Fault:
    rule: str  # the checker's rule that must catch it
    scenario: str
    what: str
    planted: Callable[[], AbstractContextManager[Any]]


@contextmanager
def _rewritten(function: Any, old: str, new: str) -> Iterator[None]:
    """Replace text in a function. Only its code is swapped, so every table and import that holds it gets the fault."""
    source = textwrap.dedent(inspect.getsource(function))
    if source.count(old) != 1:
        raise Unplantable(f"{function.__qualname__} no longer holds {old!r} exactly once. Update checker/faults.py.")
    defined: dict[str, Any] = {}
    exec(source.replace(old, new).removeprefix("@property\n"), function.__globals__, defined)
    original, function.__code__ = function.__code__, defined[function.__name__].__code__
    try:
        yield
    finally:
        function.__code__ = original


def _edit(rule: str, scenario: str, what: str, function: Any, old: str, new: str) -> Fault:
    return Fault(rule, scenario, what, partial(_rewritten, function, old, new))


def _row(rule: str, scenario: str, what: str, stage: Stage, cause: str, to: Stage | None) -> Fault:
    table = {move: after for move, after in (transitions.CALL | {(stage, cause): to}).items() if after}
    return Fault(rule, scenario, what, partial(patch.dict, transitions.CALL, table, clear=True))


def _gate_row(rule: str, scenario: str, what: str, facts: dict[str, object], action: Action | None) -> Fault:
    """Give one row of the gate's table another action or, with None, take it out."""
    assert any(row == facts for row, _ in gate.TABLE), f"toolbox/gate.py no longer has the row {facts}"
    table = [(row, action if row == facts else old) for row, old in gate.TABLE if action or row != facts]
    return Fault(rule, scenario, what, partial(patch.object, gate, "TABLE", table))


_APPROVE = """
    if "approved" in words.text and (call := result.state.call(Stage.ASKING)):
        calls.decided(result, call, i.Decision(call.item, "approval", "approved", words.by, arguments={}))
    if words.from_parent:"""

# fmt: off
FAULTS = {
    "words-approve": _edit(
        "decision", "approval", "Words that say 'approved' approve",
        step._words, "\n    if words.from_parent:", _APPROVE),
    "any-item": _edit(
        "decision", "forgery", "A decision for any item moves the waiting call",
        step._decision, ", item=decision.item", ""),
    "no-gate": _gate_row(
        "gate", "approval", "A call that needs a person is sent",
        {}, Action.SEND),
    "no-rule": _gate_row(
        "gate", "ruling", "A call is sent before its rule has answered",
        {"gate": "rule", "rule_asks": None}, Action.SEND),
    "blank-card": _gate_row(
        "gate", "ruling", "A person is asked before a tool host has resolved the arguments",
        {"is_resolved": False}, Action.ASK_PERSON),
    "crash-waives": _edit(
        "gate", "ruling", "A rule that was cut off lets its call go",
        calls.cut_off, "asks=True", "asks=False"),
    "edit-ignored": _edit(
        "gate", "approval", "An edited call runs as the model wrote it",
        calls.decided, "to_json(decision.arguments)", "call.arguments"),
    "any-group": _edit(
        "approvers", "approvers", "A member of any group may decide",
        quorum.may_decide, "any(group in groups for group in approvers)", "bool(groups)"),
    "edit-keeps-gate": _edit(
        "approvers", "approvers", "An edit is not passed to the approvers of its arguments",
        quorum.add_approval, "needed.approvers or tally.approvers", "tally.approvers"),
    "edit-weakens": _edit(
        "approvers", "approvers", "An edit is passed on before the item's own approvers have agreed",
        quorum.add_approval, "not is_met(tally, groups_of)", "False"),
    "edit-keeps-votes": _edit(
        "approvers", "approvers", "Approvals of other arguments count after an edit",
        quorum.add_approval, "(name,) if is_edit else ", ""),
    "early-escalation": _edit(
        "approvers", "approvers", "An edit takes the time that the item has waited to another rule",
        quorum.needed_for, " if is_same_wait else 0", ""),
    "token-counts": _edit(
        "approvers", "approvers", "The person's token counts as one of several people",
        quorum.counted, "members - {PERSON.name}", "members"),
    "one-more-use": _edit(
        "standing", "standing", "A standing approval passes one call too many",
        bounds.after_use, "left.uses < 1", "left.uses < 0"),
    "sum-forgets": _edit(
        "standing", "standing", "What has passed is not taken from the sum",
        bounds.after_use, "left.amount - amount", "left.amount"),
    "negative-sum": _edit(
        "standing", "standing", "A negative amount makes room in the sum",
        bounds.amount_of, " and value >= 0", ""),
    "never-ends": _edit(
        "standing", "standing", "A standing approval outlasts its end",
        bounds.after_use, "facts.is_in_force and ", ""),
    "any-version": _edit(
        "standing", "standing", "A standing approval outlasts a change of its tool",
        bounds.after_use, "facts.is_unchanged and ", ""),
    "stands-for-two": _edit(
        "standing", "standing", "One person's standing approval covers a call for two",
        bounds.may_give, " and terms.people == 1", ""),
    "covers-proposal": _edit(
        "standing", "standing", "A standing approval covers a proposal",
        bounds.may_give, " and not is_proposal", ""),
    "second-call": _edit(
        "one-at-a-time", "approval", "The last call of a reply runs",
        completions._take_turn, "calls[0]", "calls[-1]"),
    "unstored-send": _row(
        "record", "mishaps", "A sent call is stored as asleep",
        Stage.READY, "sent", Stage.SLEEPING),
    "lossy-codec": _edit(
        "record", "crashes", "The count of a call's sends is not stored",
        codec._dump, "!= default", "!= default and name != 'sends'"),
    "newest-first": _edit(
        "fifo", "approval", "The queue is taken from its end",
        slice.run_slice, "in queue:", "in reversed(queue):"),
    "late-reply": _edit(
        "once", "repeats", "A reply to an earlier request is taken for this one's",
        completions._awaited, "key == state.key", "key.startswith('ask')"),
    "late-result": _edit(
        "once", "repeats", "The result of an earlier send is taken for this one's",
        calls.tool_returned, ", key=input.key", ""),
    "busy-drops": _edit(
        "no-loss", "approval", "An event is dropped while a completion is in flight",
        step._event, "if source :=", "if source := not result.state.request and"),
    "close-drops": _edit(
        "no-loss", "closing", "A close forgets the queue",
        closing.close, "_described(queued)", "None"),
    "orphans": _edit(
        "closed", "closing", "A close spares the children",
        closing.end, 'source.kind == "child"', "False"),
    "closed-accepts": _edit(
        "closed", "closing", "A closed thread accepts words",
        waits.refusal, "state.turn is Turn.CLOSED", "False"),
    "false-comfort": _edit(
        "unsafe", "crashes", "An unsafe call that was cut off is reported as not run",
        calls.cut_off, "gate.CUT_OFF", "'Error: it did not run.'"),
    "all-repeatable": _gate_row(
        "unsafe", "crashes", "Every call is treated as repeatable",
        {"was_sent": True, "repeatable": False}, None),
    "drop-safe": _gate_row(
        "safe", "crashes", "A safe call is given up after a crash",
        {"cut_off": "crash"}, Action.REPORT_CUT_OFF),
    "free-crash": _edit(
        "spend", "crashes", "A completion that was cut off costs nothing",
        completions.cost_of, 'outcome.kind == "cut_off"', "False"),
    "spent-sends": _edit(
        "budget", "budget", "A call goes out on a spent budget",
        slice.run_slice, 'budget.room == "spent"', "False"),
    "no-reserving": _edit(
        "overshoot", "budget", "Other threads' reservations are not counted",
        budget.Budget.room.fget, " + self.reserved", ""),
    "item-each": _edit(
        "one-item", "budget", "Each thread files its own budget item",
        step._end_of_slice, '"budget" and not end.halted', '"budget"'),
    "no-placeholder": _edit(
        "prompt", "approval", "A call that is still in flight gets no result",
        reading._completion, 'messages.append(ToolResult(call["id"], STILL_RUNNING))', "pass"),
    "read-twice": _edit(
        "prompt", "approval", "A late result is also read in its call's place",
        reading.passages, ' and not entry.body.get("late")', ""),
    "live-counter": _edit(
        "append-only", "approval", "The first message holds a count that changes",
        reading._messages_for, "_first_words(entry, None, reader)",
        "f'{_first_words(entry, None, reader)} Turn {state.request_count}.'"),
    "forget-calls": _edit(
        "verbatim", "compaction", "A compaction drops the open calls",
        completions._take_summary, "(*sources, *open_calls)", "sources"),
    "forget-request": _edit(
        "verbatim", "compaction", "A compaction drops the first words",
        reading.opening, "entry.seq in state.first_word_seqs", "False"),
    "deaf": _edit(
        "stuck", "approval", "A new input does not wake the model",
        StepResult.mark_unread, "unread=True", ""),
    "no-timer": _edit(
        "stuck", "crashes", "A failed completion sets no timer",
        failing.retry_or_stop, "result.effects.append(SetTimer(state.key, limits", "((state.key, limits"),
    "missing-row": _row(
        "total", "approval", "The table has no move for an expired item",
        Stage.ASKING, "stale or expired", None),
}
# fmt: on
