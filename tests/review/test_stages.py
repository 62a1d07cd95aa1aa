"""The record and the pages say who changed what, whose approval was needed, and whose is still wanted."""

import csv
import io
import json

import pytest
from django.contrib.auth.models import Group
from django.test import Client

from audit.log import verify
from journal.models import Mission
from review.records.models import DecisionRecord
from tests.admin.pages import ITEMS
from tests.journal.test_erasure import MARKER, tables_with
from tests.pages.test_cards import words
from tests.remote.conftest import servers  # noqa: F401
from tests.review.test_approvers import ask, item, pay, vote  # noqa: F401
from tests.support.api import REFUND
from tests.support.factories import ItemFactory, UserFactory, reviewer
from tests.support.fake_provider import call
from toolbox.approvals import group_problems

# ruff: noqa: F811 (the fixtures that are imported above)

SUPPORT, FINANCE = ({"approvers": [group], "required": 2} for group in ("support", "finance"))


@pytest.fixture
def ada(rig):
    client = Client()
    client.force_login(UserFactory(username="ada", role="admin"))
    return client


def of_votes(field):
    return [each.get(field) for each in DecisionRecord.objects.get().votes]


def test_each_edit_is_kept_with_its_author_in_the_api_admin_and_csv(pay, ada):
    item = vote(pay(100), reviewer("sam", "support"), arguments={"cents": 95_000})
    vote(item, reviewer("fay", "finance"), arguments={"cents": 6000})
    vote(item, reviewer("fin", "finance"))
    written = [{"cents": 95_000}, {"cents": 6000}, None]
    [record] = ada.get("/api/decisions?q=95000&by=sam").json()["results"]
    assert [each.get("arguments") for each in record["votes"]] == written
    assert record["decided_by"] == ["sam", "fay", "fin"]
    [row] = csv.DictReader(io.StringIO(b"".join(ada.get("/api/decisions?format=csv")).decode()))
    assert [each.get("arguments") for each in json.loads(row["votes"])] == written
    page = words(ada.get(f"/admin/review/decisionrecord/{item.id}/change/"))
    assert "95000" in page.partition("sam edited and approved")[2].partition("fay edited and approved")[0]
    assert verify().fault is None


def test_an_edit_is_withheld_in_a_tree_with_neural_data_and_is_erased_with_its_item(item, tool_host, rig):
    tool_host.change("refund", people=2)
    vote(item, reviewer("fay"), arguments=REFUND | {"order": MARKER})
    Mission.objects.update(is_sensitive=True)
    vote(item, reviewer("fred", "finance"), "reject")
    assert of_votes("arguments") == [{"order": "<withheld>", "cents": "<withheld>"}, None]
    rig.settle()
    rig.pass_time(days=60)
    rig.run_periodic_jobs()
    assert tables_with(MARKER) == []


def test_an_edit_that_finds_its_item_stale_is_kept_too(item, tool_host):
    tool_host.change("refund", people=2)
    vote(item, reviewer("fay"), arguments=REFUND | {"cents": 1})
    tool_host.remove("refund")
    vote(item, reviewer("fred", "finance"), arguments=REFUND | {"cents": 2})
    assert [each["cents"] for each in of_votes("arguments")] == [1, 2]


def test_a_completed_stage_is_on_record_and_stands_when_its_approver_leaves(pay, ada):
    item = vote(pay(95_000), reviewer("fay", "finance"), arguments={"cents": 5000})
    vote(item, reviewer("fin", "finance"))
    Group.objects.get(name="finance").user_set.clear()
    vote(item, reviewer("sam", "support"))
    assert vote(item, reviewer("sue", "support")).state == "approved"
    record = ada.get(f"/api/decisions/{item.id}").json()
    assert record["approvers"] == ["finance", "support"]
    assert [each["met"] for each in record["votes"]] == [[FINANCE], [FINANCE], [SUPPORT], [SUPPORT]]
    assert of_votes("no_longer_counts") == [None] * 4
    for address in (f"/admin/review/decisionrecord/{item.id}/change/", f"{ITEMS}{item.id}/change/"):
        assert words(ada.get(address)).count("Needed and met: 2 of finance.") == 2
        assert "no longer counts" not in ada.get(address).text


def test_an_approval_by_someone_in_both_groups_meets_both_stages(pay):
    vote(pay(100), reviewer("bea", "support", "finance"), arguments={"cents": 9000})
    assert [stage["approvers"] for stage in of_votes("met")[0]] == [["support"], ["finance"]]


def test_the_card_names_the_editor_after_they_have_approved_again(item, tool_host, ada):
    tool_host.change("refund", people=3)
    vote(item, reviewer("fay"), arguments=REFUND | {"cents": 1})
    Group.objects.get(name="finance").user_set.clear()
    vote(item, reviewer("fred", "finance"))
    vote(item, reviewer("fay", "finance"))
    assert "fay changed the arguments" in ada.get(f"/review/{item.id}").text


def test_pages_stop_counting_someone_as_soon_as_they_leave(item, tool_host, ada):
    tool_host.change("refund", people=2)
    vote(item, reviewer("fay"))
    assert "1 of 2: fay" in ada.get(ITEMS).text
    Group.objects.get(name="finance").user_set.clear()
    page = words(ada.get(f"/review/{item.id}?tab=all"))
    assert "has 0 of 2 approvals. Approved so far by fay (not counted)" in page
    assert "0 of 2 approvals ·" in page
    assert "It has 0 of 2 approvals" in ada.get(f"{ITEMS}{item.id}/change/").text
    assert "1 of 2" not in ada.get(ITEMS).text


@pytest.mark.parametrize(("groups", "who"), [(("finance",), "1 member of finance"), ((), "2 users")])
def test_too_few_approvers_are_named_until_there_are_enough(ask, tool_host, ada, groups, who):
    tool_host.change("refund", approvers=groups, people=3)
    reviewer("fay", "finance")
    id, warning = ask().id, f"3 different people must approve, but only {who} may decide."
    addresses = "/admin/auth/group/", f"/review/{id}", f"{ITEMS}{id}/change/"
    assert group_problems()[0].startswith(f"{warning} It holds up refund. Run: flowrs user add NAME")
    for address in addresses:
        assert warning in ada.get(address).text
    for name in ("fin", "flo"):
        reviewer(name, "finance")
    assert group_problems() == []
    for address in addresses:
        assert "must approve, but" not in ada.get(address).text


def test_someone_outside_the_approvers_gets_the_reason_and_no_button(item, ada):
    for page in (
        ada.get(f"{ITEMS}{item.id}/change/"),
        ada.post(ITEMS, {"action": "approve", "_selected_action": item.id}),
        ada.post("/review/batch", {"decision": "approve", "items": item.id}),
    ):
        assert "Only members of finance may decide this." in page.text
        assert "data-default" not in page.text


def test_admins_bulk_confirmation_leaves_out_what_its_user_may_not_decide(item, ada):
    other = ItemFactory()
    page = ada.post(ITEMS, {"action": "reject", "_selected_action": [item.id, other.id]}).text
    assert "Reject 1 of 2" in page
    assert f'name="items" value="{other.id}"' in page
    assert f'name="items" value="{item.id}"' not in page


def test_a_batchs_warning_quotes_the_latest_late_words_and_labels_the_item(rig, api_client, person, model, ada):
    model.script(call("refund", REFUND))
    thread = api_client.start(title="Please refund my mug")
    rig.settle()
    api_client.say(thread, "Wait.")
    api_client.say(thread, "Do <b>NOT</b> refund.")
    page = ada.post("/review/batch", {"decision": "approve", "items": person.item()["id"]}).text
    warning = page.partition('id="with-late-words"')[2].partition("</div>")[0]
    assert "<q><bdi>Do &lt;b&gt;NOT&lt;/b&gt; refund.</bdi></q>" in warning
    assert "Item: <a" in warning
    assert "in the thread titled <bdi>Please refund my mug" in warning
