"""The gate rule, over every combination of its facts, and as each caller uses it."""

from itertools import product
from types import SimpleNamespace

import pytest

from flowrs.core.actors import CLIENT
from rap import accepting
from tests.support.fake_provider import call
from tests.support.tools import runs
from toolbox import gate
from toolbox.gate import MAX_SENDS, Action, CallCheck

CALLS = [
    SimpleNamespace(approval=approval, rule_asks=rule_asks, sends=sends, repeatable=repeatable)
    for approval, rule_asks, sends, repeatable in product(
        (None, {"by": "ada"}), (None, True, False), range(2 * MAX_SENDS + 2), (True, False)
    )
]
CHECKS = [
    CallCheck(*each, is_resolved=is_resolved)
    for *each, is_resolved in product((None, "wrong."), ("never", "rule", "always"), (True, False), (True, False))
]
SENT = [each for each in CALLS if each.sends]


def cases(action):
    found = [(each, check) for each, check in product(CALLS, CHECKS) if gate.before_send(each, check) is action]
    assert found
    return found


def test_a_gated_call_is_sent_only_if_a_person_approved_it_or_its_rule_said_false():
    for each, check in cases(Action.SEND):
        assert check.gate == "never" or each.approval or (check.gate == "rule" and each.rule_asks is False)


def test_an_invalid_call_is_never_sent_or_shown_to_a_person():
    for _, check in cases(Action.SEND) + cases(Action.ASK_PERSON) + cases(Action.EVALUATE_RULE):
        assert check.error is None


def test_nobody_is_asked_before_the_arguments_are_resolved():
    for _, check in cases(Action.ASK_PERSON):
        assert check.is_resolved


def test_a_call_is_sent_again_only_if_its_tool_is_repeatable_now():
    for each, check in cases(Action.SEND):
        assert not each.sends or check.repeatable


def test_a_call_that_was_sent_is_never_reported_as_a_plain_error():
    for each, _ in cases(Action.REPORT_ERROR):
        assert each.sends == 0


def test_nobody_is_asked_about_a_call_that_is_approved_or_has_no_gate():
    for each, check in cases(Action.ASK_PERSON) + cases(Action.EVALUATE_RULE):
        assert each.approval is None
        assert check.gate != "never"


def test_a_call_past_its_deadline_is_never_sent_again():
    assert {gate.after_cut_off(each, "deadline") for each in SENT} == {Action.REPORT_DEADLINE}


def test_an_unsafe_call_that_a_crash_cut_off_is_never_sent_again():
    assert {gate.after_cut_off(each, "crash") for each in SENT if not each.repeatable} == {Action.REPORT_CUT_OFF}


def test_a_repeatable_call_is_sent_again_until_each_multiple_of_the_limit():
    stopped = {each.sends for each in SENT if each.repeatable and gate.after_cut_off(each, "crash") != "check_again"}
    assert stopped == {MAX_SENDS, 2 * MAX_SENDS}


def test_a_gate_that_the_table_does_not_know_asks_a_person():
    assert gate.before_send(CALLS[0], CallCheck(gate="sometimes")) is Action.ASK_PERSON


@pytest.mark.parametrize("caller", ["thread", "rap", "mcp"])
def test_every_caller_obeys_the_table(caller, rig, api_client, person, model, runtime, monkeypatch):
    monkeypatch.setattr(gate, "TABLE", [({}, Action.ASK_PERSON)])
    if caller == "thread":
        model.script(call("lookup", {"query": "a"}))
        api_client.start()
    elif caller == "rap":
        runtime.invoke("lookup")
    else:
        accepting.call_over_mcp("lookup", {"query": "a"}, actor=CLIENT)
    rig.settle()
    assert person.item()["tool"] == "lookup"
    assert runs() == []


def test_a_runtime_is_told_why_a_call_that_was_cut_off_cannot_be_sent_again(rig, runtime, tool_host):
    id = runtime.invoke("lookup")
    rig.until_a_tool_is_out()
    tool_host.remove("lookup")
    rig.crash()
    rig.settle()
    assert runtime.text(id).startswith("Error: no tool is named 'lookup' here.")
    assert runtime.text(id).endswith(gate.MAY_HAVE_HAPPENED)
