import asyncio
import datetime
import math
import sys
import threading
from typing import Literal

import pytest
from django.db import transaction
from pydantic import BaseModel, SecretStr

from flowrs import Call
from flowrs.core.actors import CLIENT
from journal.models import Mission
from tests.support.fake_provider import call
from tests.support.tools import runs
from threads import actions
from threads.models import Thread
from toolbox import calls
from toolbox.call import TaskCall

CALL = TaskCall("abc")


class Address(BaseModel):
    city: str


def ship(to: Address, on: datetime.date, call: Call | None, schema: Literal["air", "sea"] = "sea", _n: int = 1):
    """Ship a parcel."""
    return {"city": to.city, "weekday": on.weekday(), "by": schema, "call": call.id, "n": _n}


def test_the_signature_is_the_schema_and_the_docstring_the_description(tool_host):
    spec = tool_host.offer(ship).spec()
    assert spec["name"] == "ship"
    assert spec["description"] == "Ship a parcel."
    assert spec["parameters"]["required"] == ["to", "on"]
    assert list(spec["parameters"]["properties"]) == ["to", "on", "schema", "_n"]
    assert spec["parameters"]["properties"]["schema"] == {"default": "sea", "enum": ["air", "sea"], "type": "string"}


def test_a_tool_gets_typed_values_and_may_return_any(tool_host):
    result = calls.run(tool_host.offer(ship), {"to": {"city": "Oslo"}, "on": "2026-01-01", "_n": 2}, CALL).text
    assert result == '{"city":"Oslo","weekday":3,"by":"sea","call":"abc","n":2}'


async def later(cents):
    return False


def fails(cents):
    raise KeyError


RULES = {
    "False": (False, False),
    "True": (True, True),
    "None": (None, True),
    "by name": (lambda cents: cents > 100, False),
    "all by name": (lambda order, cents: cents > 1, True),
    "keywords": (lambda **arguments: arguments["cents"] > 100, False),
    "a mapping": (lambda arguments: arguments["cents"] > 100 or arguments.order != "A", False),
    "a renamed argument": (lambda order_id: order_id == "B", True),
    "a renamed argument in a list": (lambda order_id: order_id in ["B"], True),
    "a renamed text": (lambda order_id: "B" in order_id, True),
    "a renamed list": (lambda orders: len(orders) > 5, True),
    "a renamed flag": (lambda dry_run: not dry_run, True),
    "a mapping that it ignores": (lambda _: False, False),
    "a mapping for many tools": (lambda all: all.get("force", False) or "order" not in all, False),
    "async": (later, False),
    "returns None": (lambda cents: None, True),
    "returns 0": (lambda cents: 0, True),
    "raises": (fails, True),
}


@pytest.mark.parametrize(("rule", "asks"), RULES.values(), ids=RULES)
def test_only_false_skips_asking(rule, asks, tool_host):
    def pay(order: str, cents: int): ...

    gate, arguments = tool_host.offer(pay, approval=rule).gate, {"order": "A", "cents": 5}
    evaluation = calls.CallEvaluation("task", "key", "pay", arguments, CALL)
    assert (evaluation.run().body["asks"] if gate == "rule" else gate == "always") is asks


@pytest.fixture
def start_call(rig, api_client, model, tool_host):
    """Start a call, and stop before its rule runs. Returns a list: the cents of each run so far."""
    answers = []

    def pay(cents: int):
        return "Paid."

    tool_host.offer(pay, approval=lambda cents: answers.append(cents) or cents > 100)

    def start(cents, **fields):
        model.script(call("pay", {"cents": cents}))
        api_client.start(**fields)
        rig.settle(holding=lambda operation: operation.kind == "rule_evaluation")
        return answers

    return start


def test_a_rule_runs_outside_the_slice_and_decides_who_is_asked(rig, person, model, start_call):
    assert start_call(500) == []
    assert start_call(5) == []
    rig.settle()
    assert person.item()["arguments"] == {"cents": 500}
    assert model.requests[-1].last.text == "Paid."
    assert start_call(5) == [500, 5]


def test_a_poll_for_a_gated_call_ends_only_when_its_item_is_there(rig, api_client, start_call):
    start_call(500)
    id = Thread.objects.get().pk
    assert api_client.thread(id)["state"] == "running"
    assert not actions.has_changed(id, 1, CLIENT)
    rig.settle()
    assert actions.has_changed(id, 1, CLIENT)


def test_a_rule_that_is_cut_off_asks_a_person(rig, person, start_call):
    start_call(5)
    rig.crash()
    rig.settle()
    assert person.item()["arguments"] == {"cents": 5}


def test_a_call_that_was_sent_before_its_gate_stopped_it_may_have_happened(rig, api_client, person, model, tool_host):
    answers = iter([False, True])

    def pay(): ...

    tool_host.offer(pay, approval=lambda: next(answers), repeatable=True)
    model.script(call("pay", {}))
    api_client.start()
    rig.until_a_tool_is_out()
    rig.crash()
    rig.settle()
    person.decide(person.item(), "reject")
    rig.settle()
    assert "possibly have happened" in model.requests[-1].last.text


def test_a_rules_answer_does_not_outlast_a_wait_for_the_budget(rig, person, start_call):
    answers = start_call(5)
    Mission.objects.update(budget_tokens=1)
    rig.settle()
    person.approve()
    rig.settle()
    assert len(answers) == 2


def test_defaults_that_json_cannot_hold_stay_the_functions_own(rig, api_client, person, model, tool_host):
    def search(key: SecretStr = SecretStr("real"), below: float = math.inf):  # noqa: B008
        return f"{key.get_secret_value()} {below}"

    tool_host.offer(search, approval=True)
    model.script(call("search", {}))
    api_client.start()
    rig.settle()
    person.approve()
    rig.settle()
    assert model.requests[1].last.text == "real inf"


def test_exits_and_huge_results_are_results(tool_host):
    def leave():
        sys.exit(3)

    def flood():
        return "é" * 2**20

    assert calls.run(tool_host.offer(leave), {}, CALL).text == "Error: SystemExit: 3"
    assert "1048576 of 2097152 bytes are left out" in calls.run(tool_host.offer(flood), {}, CALL).text


def test_an_async_tool_is_cancelled_at_its_deadline(rig, api_client, model, tool_host):
    cancelled = threading.Event()

    async def dawdle():
        try:
            await asyncio.sleep(60)
        finally:
            cancelled.set()

    tool_host.offer(dawdle, timeout_s=1)
    model.script(call("dawdle", {}))
    api_client.start()
    rig.settle()
    assert "past its deadline. It may possibly have happened" in model.requests[-1].last.text
    assert cancelled.wait(10)


@pytest.mark.parametrize("approval", [True, lambda to: True])
def test_a_host_refuses_a_call_that_passed_a_weaker_gate_than_its_own(approval, rig, api_client, model, tool_host):
    model.script(call("send_mail", {"to": "a"}))
    api_client.start()
    rig.until_a_tool_is_out()
    tool_host.change("send_mail", approval=approval)
    rig.settle()
    assert "gate changed" in model.requests[-1].last.text
    assert runs() == []


def test_a_resend_that_its_tool_now_refuses_may_have_happened(rig, api_client, model, tool_host):
    model.script(call("lookup", {"query": "a"}))
    api_client.start()
    rig.until_a_tool_is_out()
    tool_host.offer(lambda words: "", "lookup", repeatable=True)
    rig.crash()
    rig.settle()
    assert "possibly have happened" in model.requests[-1].last.text


def test_no_host_is_asked_inside_a_transaction(rig):
    with transaction.atomic(), pytest.raises(AssertionError, match="no transaction"):
        calls.find_tool("refund").signature.resolve({})


def test_a_gate_is_read_when_the_call_is_sent_and_not_when_the_thread_starts(rig, api_client, person, model, tool_host):
    model.script(call("send_mail", {"to": "a"}))
    api_client.start()
    rig.until_a_completion_is_out()
    tool_host.change("send_mail", approval=True)
    rig.settle()
    assert person.item()["tool"] == "send_mail"
    assert runs() == []


def test_the_defaults_that_a_person_saw_are_the_ones_that_run(rig, api_client, person, model, tool_host):
    def version(default):
        def wipe(force: bool = default):
            return f"force={force}"

        tool_host.offer(wipe, approval=True)

    version(False)
    model.script(call("wipe", {}))
    api_client.start()
    rig.settle()
    assert person.item()["shown"]["defaults"] == {"force": False}
    version(True)
    person.approve()
    rig.settle()
    assert model.requests[1].last.text == "force=False"
