"""Standing approvals."""

import asyncio
import itertools
from pathlib import Path

import pytest
from django.contrib.auth.models import User
from django.utils.html import strip_tags

from audit.log import verify
from flowrs.core import crash_points
from flowrs.core.actors import CLIENT, SYSTEM
from flowrs.core.web.handler import in_pool
from flowrs_sdk import Call
from journal import runner
from rap import mcp_server
from review import accounts
from tests.rap.test_approvals import ask, bot, decide, gates, member, read  # noqa: F401
from tests.review.test_webhook import hook, types  # noqa: F401
from tests.support.api import REFUND, results
from tests.support.fake_provider import call
from tests.threads.test_crash_points import Crash
from toolbox.approvals import ApprovalKind
from toolbox.models import StandingApproval

HOUR = {"for_s": 3600, "uses": 3, "scope": "owner"}
_keys = itertools.count()


@pytest.fixture
def passes(gates, bot):  # noqa: F811
    """Whether a new call of `bot` passes unasked."""
    large = {
        "tool": "refund",
        "when": {"properties": {"cents": {"type": "number", "minimum": 5000}}, "required": ["cents"]},
        "people": 2,
    }
    gates({"*": {"standing": True, "approvers": "support", "always": [large]}})
    return lambda tool="refund", api=bot, **arguments: (
        ask(api, f"k{next(_keys)}", tool, arguments or REFUND)["state"] == "approved"
    )


@pytest.fixture
def grant(passes, bot):  # noqa: F811
    sam = member("sam", "support")
    return lambda arguments=REFUND, **bounds: decide(
        sam, ask(bot, f"k{next(_keys)}", arguments=arguments)["item"], standing=HOUR | bounds
    )


def test_later_calls_pass_so_many_times_each_on_record_under_the_granters_name(passes, grant, person, api_client):
    assert grant().status_code == 200
    assert not passes("other")
    assert not passes(api=api_client)
    assert [passes() for _ in range(4)] == [True, True, True, False]
    records = person.ok("GET", "/api/decisions")["results"]
    assert [record["decided_by"] for record in records] == [["sam"]] * 4
    assert ["standing" in record["votes"][0] for record in records] == [True, True, True, False]
    assert verify().fault is None


def test_it_ends_with_its_time(rig, passes, grant):
    grant()
    rig.pass_time(seconds=3601)
    assert not passes()


def test_a_sum_is_exact_and_any_doubt_about_it_asks(passes, grant, person):
    grant(uses=100, sum={"argument": "cents", "max": 0.3})
    assert [passes(cents=cents) for cents in (-1, "0.1", True, None, 0.4)] == [False] * 5
    assert not passes(order="A-17")
    assert [passes(cents=0.1) for _ in range(4)] == [True, True, True, False]
    assert person.ok("GET", "/api/standing")["results"][0]["sum"] == {"argument": "cents", "max": 0.3, "used": 0.3}


def test_it_covers_only_what_meets_its_condition(passes, grant):
    grant(when={"properties": {"order": {"pattern": "^A-"}}})
    assert [passes(order="B-1"), passes(cents=1), passes(order="A-1")] == [False, False, True]


def test_it_covers_only_what_the_granter_could_decide_alone(passes, grant):
    assert grant(REFUND | {"cents": 9000}).status_code == 403
    grant()
    assert not passes(cents=9000)


@pytest.mark.parametrize(
    "bounds",
    [
        {"scope": "tree"},
        {"uses": 0},
        {"for_s": 10**9},
        {"sum": {"argument": "cnets", "max": 1}},
        {"sum": {"argument": "cents", "max": "1"}},
        {"when": {"propertis": {}}},
    ],
    ids=str,
)
def test_bounds_that_make_no_sense_decide_nothing(grant, person, bounds):
    assert grant(**bounds).status_code == 400
    assert person.item()["state"] == "open"


def test_a_gate_without_standing_gives_none(bot, person, alice):  # noqa: F811
    item = ask(bot)["item"]
    assert person.decide({"id": item}, standing=HOUR).status_code == 403
    assert "calls like this" not in alice.get(f"/review/{item}").text


def test_a_person_ends_it_at_once_and_a_client_cannot_see_it(passes, grant, person, bot):  # noqa: F811
    grant()
    (standing,) = person.ok("GET", "/api/standing")["results"]
    assert bot.get("/api/standing").status_code == 403
    assert person.request("DELETE", f"/api/standing/{standing['id']}").status_code == 204
    assert not passes()


def test_a_change_of_the_granters_rights_ends_it_for_good(passes, grant):
    grant()
    for active in (False, True):
        accounts.set_active(User.objects.get(username="sam"), active, actor=SYSTEM)
    assert not passes()


def test_a_change_of_the_gate_ends_it(passes, grant, gates, person):  # noqa: F811
    grant()
    gates({"*": {"standing": True, "approvers": "support"}})
    assert not passes()
    assert person.ok("GET", "/api/standing")["results"] == []


def test_a_use_that_a_crash_cuts_short_is_counted_once_and_finished(rig, passes, grant, person, monkeypatch):
    def crash(point):
        raise Crash

    grant(uses=1)
    with monkeypatch.context() as patch:
        patch.setattr(crash_points, "watchers", [crash])
        with pytest.raises(Crash):
            passes()
    rig.run_periodic_jobs()
    assert len(person.items("approved")) == 2
    assert not passes()


def test_a_card_gives_one_and_the_page_ends_it(passes, bot, person):  # noqa: F811
    sam, item = member("sam", "support"), ask(bot)["item"]
    assert "Approve calls like this too" in sam.get(f"/review/{item}").text
    form = {"decision": "approve", "standing": "on", "minutes": 60, "uses": 20, "scope": "owner", "sum_max": 300}
    assert "needs this" in sam.post(f"/review/{item}/decide", form).text
    sam.post(f"/review/{item}/decide", form | {"sum_argument": "cents"})
    assert [passes(), passes()] == [True, False]
    assert "passed 1 of 20 calls, with 250 of 300 cents" in strip_tags(sam.get("/standing/").text)
    sam.post(f"/standing/{person.ok('GET', '/api/standing')['results'][0]['id']}/end")
    assert not passes(cents=1)


def test_the_cards_bounds_mean_nothing_unless_its_box_is_ticked(passes, bot, person):  # noqa: F811
    member("sam", "support").post(
        f"/review/{ask(bot)['item']}/decide", {"decision": "approve", "minutes": 60, "uses": -1}
    )
    assert len(person.items("approved")) == 1
    assert not passes()


@pytest.fixture
def pay_tool(tool_host):
    def pay(cents: int, call: Call, fee: int = 5):
        """Pay."""
        return f"Paid {cents}, by {call.approved_by}."

    return tool_host.offer(pay, approval=True, standing=True)


@pytest.fixture
def paying(rig, pay_tool, api_client, person, model):
    """A thread whose first payment has been approved with a standing approval for its tree."""
    model.script(call("pay", {"cents": 1}))
    id = api_client.start()
    rig.settle()
    person.approve(standing={"for_s": 3600, "uses": 5, "sum": {"argument": "fee", "max": 5}})
    rig.settle()
    return id


def pay(rig, api_client, model, id):
    model.script(call("pay", {"cents": 2}))
    api_client.say(id, "Again.")
    rig.settle()


def test_in_a_thread_it_covers_that_tree_and_sums_what_the_tool_gets(rig, api_client, person, model, paying):
    model.script(call("pay", {"cents": 2}))
    other = api_client.start()
    rig.settle()
    assert person.item()["thread"] == other
    for _ in range(2):
        pay(rig, api_client, model, paying)
    assert results(api_client.thread(paying))[1:] == ["Paid 2, by person."]
    assert len(person.items()) == 2


def test_words_that_come_after_a_call_send_it_to_a_person(rig, api_client, person, model, paying):
    model.script(call("pay", {"cents": 2}))
    api_client.say(paying, "Again.")
    rig.until_a_completion_is_out()
    api_client.say(paying, "No, stop!")
    rig.settle()
    assert person.item()["late_words"] == 1


def test_a_change_of_the_tools_source_ends_it(rig, pay_tool, api_client, person, model, paying, monkeypatch):
    read_bytes = Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read_bytes(path) + b"#" * (str(path) == pay_tool.file))
    pay(rig, api_client, model, paying)
    assert person.item()["tool"] == "pay"


def test_it_does_not_cover_a_clients_own_tool_of_the_same_name(rig, pay_tool, gates, api_client, person, model):  # noqa: F811
    gates({"*": {"standing": True}})
    ask(api_client, tool="pay", arguments={"cents": 1})
    person.approve(standing=HOUR)
    model.script(call("pay", {"cents": 1}))
    api_client.start()
    rig.settle()
    assert person.item()["tool"] == "pay"


@pytest.mark.parametrize("cents", ["999999", [999999], None, True], ids=repr)
def test_a_value_of_another_type_gets_past_no_limit(passes, grant, gates, bot, person, cents):  # noqa: F811
    small = {"properties": {"cents": {"maximum": 500}}, "required": ["cents"]}
    grant(when=small)
    assert not passes(cents=cents)
    gates({"*": {"never": [{"tool": "refund", "when": small}]}})
    assert ask(bot, "never", arguments={"cents": cents})["state"] == "open"


def test_a_quoted_number_goes_to_the_approvers_of_large_amounts(gates, bot, person):  # noqa: F811
    large = {"properties": {"cents": {"type": "integer", "minimum": 5001}}}
    gates({"*": {"approvers": "support", "always": [{"tool": "refund", "when": large, "approvers": "finance"}]}})
    ask(bot, arguments={"cents": "999999"})
    assert person.item()["approvers"] == ["finance"]


def test_deleting_a_tree_deletes_its_standing_approvals(rig, person, paying):
    person.request("DELETE", f"/api/threads/{paying}")
    assert not StandingApproval.objects.exists()


def test_a_use_that_is_voided_is_announced_as_any_item_is(rig, passes, grant, hook, monkeypatch, bugs):  # noqa: F811
    grant()
    assert passes()
    rig.settle()
    before = types(hook).count("review.requested")
    monkeypatch.setattr(ApprovalKind, "carry_out", lambda *given: 1 / 0)
    assert not passes()
    bugs.clear()
    rig.settle()
    assert (before, types(hook).count("review.requested")) == (1, 2)


def test_an_mcp_call_that_it_covers_gets_its_result(rig, pay_tool, person, monkeypatch):
    def one_step():
        if claims := rig.claim():
            runner.run_claims(rig, claims)
        elif rig.operations:
            rig.finish_operation()

    async def beside_a_slow_worker(work):
        await in_pool(one_step)
        return await in_pool(work)

    monkeypatch.setattr(mcp_server, "in_pool", beside_a_slow_worker)
    monkeypatch.setattr(mcp_server, "POLL_S", 0)
    assert "waits for a person" in asyncio.run(mcp_server._call("pay", {"cents": 1}, CLIENT))[0]
    person.approve(standing=HOUR)
    rig.settle()
    assert asyncio.run(mcp_server._call("pay", {"cents": 2}, CLIENT))[0] == "Paid 2, by person."
