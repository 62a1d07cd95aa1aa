"""Approvals for agents that run elsewhere."""

import json
import re

import pytest
from django.test import Client
from django.utils.html import strip_tags

from flowrs.checks import check_approver_groups
from flowrs.core.actors import SYSTEM
from flowrs.core.config import BadSetting
from flowrs.core.errors import ApiError
from journal.models import Task
from journal.outbox.models import Delivery
from review import accounts, deciding, tokens
from review.kinds import Decision
from review.upgrades import hold_restored
from tests.support.api import REFUND, Api
from tests.support.factories import UserFactory, reviewer
from tests.support.tools import runs
from toolbox import outside


@pytest.fixture
def gates(configure, tmp_path):
    def write(entries):
        (tmp_path / "gates.json").write_text(entries if isinstance(entries, str) else json.dumps(entries))
        outside._read.cache_clear()
        configure(FLOWRS_GATES=tmp_path / "gates.json")

    return write


@pytest.fixture
def bot(rig):
    return Api(tokens.issue_token("bot", replace=False, actor=SYSTEM))


def ask(api, key="one", tool="refund", arguments=REFUND, **fields):
    return api.ok("POST", "/api/approvals", {"key": key, "tool": tool, "arguments": arguments, **fields})


def act(api, approval, action, body=None):
    return api.post(f"/api/approvals/{approval['id']}/{action}", body)


def read(api, approval):
    return api.ok("GET", f"/api/approvals/{approval['id']}")


def member(name, *groups):
    user, client = UserFactory(username=name), Client()
    accounts.add(name, None, groups=groups, actor=SYSTEM)
    client.force_login(user)
    return client


def decide(client, item, **body):
    return client.post(f"/api/review/{item}/decide", {"decision": "approve", **body}, "application/json")


def test_it_is_an_ordinary_item_that_is_claimed_once_and_goes_on_record(rig, bot, person):
    approval = ask(bot, metadata={"customer": 42})
    assert approval["state"] == "open"
    assert act(bot, approval, "claim").status_code == 409
    assert person.item()["context"]["metadata"] == {"customer": 42}
    person.approve(arguments={"order": "A-17", "any": "thing"}, text="Fine.", note="Private.")
    rig.settle()
    claimed = act(bot, approval, "claim").json()
    assert claimed["arguments"] == {"order": "A-17", "any": "thing"}
    assert claimed["text"] == "Fine."
    assert "Private" not in json.dumps(claimed)
    assert act(bot, approval, "claim").json()["outcome"] is None
    assert [act(bot, approval, "outcome", {"ok": ok, "text": "Paid."}).status_code for ok in (True, True, False)] == [
        200,
        200,
        409,
    ]
    assert act(bot, approval, "claim").json()["outcome"] == {"ok": True, "text": "Paid."}
    record = person.ok("GET", f"/api/decisions/{approval['item']}")
    assert record["proposed"] == REFUND
    assert record["metadata"] == {"customer": 42}
    assert record["outcome"]["text"] == "Paid."
    assert runs() == []


def test_a_key_names_one_call_of_one_client(bot, api_client):
    body = {"key": "one", "tool": "refund", "arguments": REFUND}
    assert [api.post("/api/approvals", body).status_code for api in (bot, bot, api_client)] == [201, 200, 201]
    assert bot.post("/api/approvals", body | {"arguments": {}}).status_code == 409


def test_only_the_token_that_asked_can_claim_and_it_cannot_decide_or_choose_who_does(bot, api_client, person):
    approval, other = ask(bot), Api(tokens.issue_token("other", replace=False, actor=SYSTEM))
    assert bot.decide({"id": approval["item"]}).status_code == 403
    assert bot.post("/api/approvals", {"key": "two", "tool": "a", "arguments": {}, "approvers": []}).status_code == 400
    person.approve()
    assert [act(api, approval, "claim").status_code for api in (other, api_client, person, bot)] == [404, 409, 409, 200]


def test_a_claim_whose_answer_was_lost_can_be_sent_again_under_its_id(bot, person):
    approval = ask(bot)
    person.approve()
    assert [act(bot, approval, "claim", {"id": id}).status_code for id in "aab"] == [200, 200, 409]


def test_its_key_and_claim_outlive_erasure_and_its_content_does_not(rig, bot, person):
    claimed, unclaimed = ask(bot), ask(bot, "two")
    for item in person.items():
        person.approve(item, text="Secret.")
    act(bot, claimed, "claim")
    act(bot, claimed, "outcome", {"ok": True, "text": "Secret."})
    rig.settle()
    for _ in range(2):
        rig.pass_time(days=31)
        rig.run_periodic_jobs()
    assert not Task.objects.filter(erased_at=None).exists()
    assert ask(bot)["id"] == claimed["id"]
    assert ask(bot)["arguments"] is None
    assert act(bot, claimed, "claim").json()["outcome"] == {"ok": True, "text": None}
    assert act(bot, unclaimed, "claim").json()["state"] == "expired"


@pytest.mark.parametrize("is_approved", [False, True])
def test_a_withdrawn_one_cannot_be_claimed_and_a_claimed_one_not_withdrawn(bot, person, is_approved):
    approval = ask(bot)
    if is_approved:
        person.approve()
    assert act(bot, approval, "withdraw").json()["state"] == "withdrawn"
    assert act(bot, approval, "claim").status_code == 409
    assert person.items() == []
    other = ask(bot, "two")
    person.approve()
    act(bot, other, "claim")
    assert act(bot, other, "withdraw").status_code == 409


def test_one_from_a_backup_is_not_claimed_until_a_person_resumes_it(bot, person):
    approval = ask(bot)
    person.approve()
    hold_restored("default")
    assert "backup" in act(bot, approval, "claim").json()["detail"]


def test_the_operators_file_chooses_who_decides(rig, gates, bot, api_client, person):
    large = {
        "tool": "refund",
        "when": {"properties": {"cents": {"minimum": 5000}}},
        "approvers": "finance",
        "people": 2,
    }
    gates({"bot": {"never": ["read_*"], "always": [large], "expires_s": 60}, "*": {"approvers": "board"}})
    allowed = ask(bot, "a", "read_file")
    assert allowed["state"] == "allowed"
    assert [act(bot, allowed, "claim").status_code for _ in range(2)] == [200, 409]
    assert person.decide({"id": ask(api_client, "a", "read_file")["item"]}).status_code == 403
    small = ask(bot)
    person.approve({"id": small["item"]}, arguments=REFUND | {"cents": 9000})
    assert read(bot, small)["state"] == "open"
    assert read(bot, small)["arguments"] == REFUND
    for name in ("fay", "fred"):
        decide(member(name, "finance"), small["item"])
    assert act(bot, small, "claim").json()["arguments"]["cents"] == 9000
    late = ask(bot, "late")
    rig.pass_time(seconds=61)
    rig.run_periodic_jobs()
    assert read(bot, late)["state"] == "expired"


def test_a_call_that_was_allowed_is_not_claimed_once_its_gate_asks(gates, bot):
    gates({"*": {"never": ["*"]}})
    approval = ask(bot)
    gates({})
    assert "gate has changed" in act(bot, approval, "claim").json()["detail"]


@pytest.mark.parametrize("tool", ["lookup", "graph_propose"])
def test_a_tool_of_ours_with_the_same_name_plays_no_part(rig, bot, person, tool):
    approval = ask(bot, tool=tool, arguments={"odd": 1})
    assert person.item()["stale"] is False
    person.approve()
    rig.settle()
    assert act(bot, approval, "claim").json()["arguments"] == {"odd": 1}


def test_a_call_that_cannot_be_edited_is_not(bot, person, alice):
    approval = ask(bot, editable=False)
    assert person.decide(person.item(), arguments=REFUND | {"cents": 1}).status_code == 400
    assert "Edit before approving" not in alice.get(f"/review/{approval['item']}").text


ORDER = {"cents": 9900, "rate": 0.5, "note": None, "lines": [{"sku": "a"}]}


def approve_edit(approval, arguments):
    return deciding.decide(approval["item"], Decision("approve", arguments=arguments), actor=reviewer("ann"))


@pytest.mark.parametrize(
    ("edit", "change"),
    [
        (ORDER | {"cents": "40,00"}, "cents was a whole number and is now text"),
        (ORDER | {"cents": 40.5}, "cents was a whole number and is now a decimal number"),
        (ORDER | {"cents": None}, "cents was a whole number and is now null"),
        (ORDER | {"lines": [{"sk": "a"}]}, "lines[0].sku is gone; lines[0].sk is new"),
        (ORDER | dict.fromkeys("abcdefg", 1), "e is new; and 2 more"),
    ],
)
def test_an_edit_that_changes_a_name_or_a_type_is_approved_twice(bot, edit, change):
    approval = ask(bot, arguments=ORDER)
    with pytest.raises(ApiError, match=re.escape(f"{change}. To run it so, approve again.")):
        approve_edit(approval, edit)
    assert act(bot, approval, "claim").status_code == 409
    approve_edit(approval, edit)
    assert act(bot, approval, "claim").json()["arguments"] == edit


def test_an_edit_of_values_alone_is_approved_once(bot):
    edit = {"cents": 40, "rate": 1, "note": "Half.", "lines": []}
    approve_edit(approval := ask(bot, arguments=ORDER), edit)
    assert act(bot, approval, "claim").json()["arguments"] == edit


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ("[]", "valid dictionary"),
        ("{", "cannot be read"),
        ({"bot": {"approver": "a"}}, "bot.approver"),
        ({"*": {"standing": "yes"}}, "standing"),
    ],
)
def test_a_mistake_in_the_file_is_named(gates, entries, cause):
    gates(entries)
    with pytest.raises(BadSetting, match=cause):
        outside.gates()


def test_the_card_says_who_carries_it_out_and_shows_a_command_and_a_diff_as_text(bot, alice):
    command = ask(bot, "a", "Bash", {"command": "rm -rf <b>\u202e"}, reason="<i>Tidy.")
    page = alice.get(f"/review/{command['item']}").text
    assert "agent:bot will carry this out, and not flowRS" in strip_tags(page)
    assert "rm -rf &lt;b&gt;U+202E" in strip_tags(page.partition('class="output command">')[2].partition("</div>")[0])
    assert "&lt;i&gt;Tidy." in page
    edit = ask(
        bot, "b", "Edit", {"file_path": "a.py", "old_string": "a\nb", "new_string": "a\n<c>", "replace_all": True}
    )
    page = alice.get(f"/review/{edit['item']}").text
    assert "Every match in a.py" in strip_tags(page)
    rows = re.findall('<div class="(added|removed)">(.*?)</div>', page)
    assert [(kind, strip_tags(row)) for kind, row in rows] == [("removed", "-b"), ("added", "+&lt;c&gt;")]


def test_the_webhook_names_the_approval_so_that_a_paused_run_can_go_on(bot, person, configure):
    configure(FLOWRS_WEBHOOK_URL="http://127.0.0.1:9/", FLOWRS_WEBHOOK_SECRET="whsec_" + "A" * 32)
    approval = ask(bot)
    person.approve()
    assert [json.loads(each.body)["data"]["approval"] for each in Delivery.objects.all()] == [approval["id"]] * 2


def test_a_call_that_leaves_out_what_a_never_rule_bounds_asks(gates, bot):
    gates({"*": {"never": [{"tool": "refund", "when": {"properties": {"cents": {"maximum": 500}}}}]}})
    assert [ask(bot, "with")["state"], ask(bot, "without", arguments={})["state"]] == ["allowed", "open"]


def test_the_start_warns_of_a_name_that_no_client_has(gates, bot):
    gates({name: {} for name in ("*", "agent", "bot", "bto")})
    (warning,) = check_approver_groups()
    assert "FLOWRS_GATES names bto, and no client has that name" in warning.msg
