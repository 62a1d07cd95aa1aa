"""Deadlines, and items that need several people."""

import threading

import pytest
from django.test import Client

from audit.models import Entry
from flowrs import tool
from flowrs.core.errors import ApiError
from review.deciding import decide
from review.kinds import Decision
from tests.support import tools
from tests.support.api import REFUND, results
from tests.support.factories import UserFactory, reviewer
from tests.support.fake_provider import call
from tests.support.racing import at_once

LESS = REFUND | {"cents": 100}


@pytest.fixture
def thread(rig, api_client, model, tool_host):
    tool_host.change("refund", people=2, expires_s=3600)
    model.script(call("refund", REFUND))
    id = api_client.start()
    rig.settle()
    return id


@pytest.fixture
def vote(thread, person):
    """Decide the item under a name. Returns the item, or the status of the refusal."""
    item, lock = person.item()["id"], threading.Lock()

    def vote(name, decision="approve", **fields):
        with lock:
            actor = reviewer(name)
        try:
            return decide(item, Decision(decision, **fields), actor=actor)
        except ApiError as refusal:
            return refusal.status

    return vote


def test_two_different_named_people_must_approve(rig, person, vote):
    assert person.decide(person.item()).status_code == 403
    assert person.item()["required"] == 2
    for first_or_repeat in (vote("ann"), vote("ann")):
        assert first_or_repeat.state == "open"
        assert first_or_repeat.approvals == ["ann"]
    assert vote("ann", text="Really.") == 409
    rig.settle()
    assert tools.runs() == []
    for second_or_repeat in (vote("bob"), vote("ann")):
        assert second_or_repeat.state == "approved"
        assert second_or_repeat.approvals == ["ann", "bob"]
    assert vote("cy") == 409
    rig.settle()
    assert [run["cents"] for run in tools.runs()] == [250]
    assert [each.actor for each in Entry.objects.filter(action="review.decided")] == ["ann", "bob"]


def test_an_edit_starts_the_count_again_and_nobody_approves_one_unseen(rig, vote, alice, person):
    vote("ann")
    edited = vote("bob", arguments=LESS, text="Less.")
    assert edited.state == "open"
    assert edited.approvals == ["bob"]
    assert vote("ann", revision=0) == 409
    item = person.item()
    assert item["arguments"] == REFUND
    assert item["edit"] == LESS
    assert "bob changed the arguments" in alice.get("/review/").text
    batch = alice.post("/review/batch", {"items": item["id"], "decision": "approve", "confirmed": "1"})
    assert "edited the arguments" in batch.text
    alice.post(f"/review/{item['id']}/decide", {"decision": "approve", "revision": 1})
    rig.settle()
    assert [run["cents"] for run in tools.runs()] == [100]


def test_any_rejection_ends_it(rig, vote):
    vote("ann")
    assert vote("bob", "reject").state == "rejected"
    assert vote("cy") == 409
    assert vote("ann") == 409


def test_many_at_once_make_one_run(rig, vote):
    outcomes = at_once([lambda name=name: vote(name) for name in ["ann", "bob", "cy"] * 3])
    rig.settle()
    assert len(tools.runs()) == 1
    assert outcomes.count(409) == 3


@pytest.mark.parametrize("noticed_by", ["a periodic job", "a late decision"])
def test_a_deadline_never_approves(rig, api_client, person, thread, vote, noticed_by):
    vote("ann")
    rig.pass_time(minutes=61)
    if noticed_by == "a periodic job":
        rig.run_periodic_jobs()
    assert vote("bob") == 409
    rig.settle()
    assert person.items("all")[0]["state"] == "expired"
    assert tools.runs() == []
    assert "expired. It did not run." in results(api_client.thread(thread))[0]


def test_a_reviewer_is_told_that_one_more_is_needed(thread, person):
    client = Client()
    client.force_login(UserFactory(username="ann"))
    page = client.post(f"/review/{person.item()['id']}/decide", {"decision": "approve"}, follow=True).text
    assert "waiting for someone else" in page
    assert "Approved so far by ann" in page


@pytest.mark.parametrize(
    "options", [{"people": 2}, {"approval": True, "people": 0}, {"approval": True, "expires_s": 0}]
)
def test_gate_options_that_mean_nothing_are_refused(options):
    with pytest.raises(TypeError, match=next(reversed(options))):
        tool(**options)(lambda: None)


def test_a_higher_count_binds_an_item_that_is_already_open(vote, tool_host):
    tool_host.change("refund", people=3)
    assert [vote(name).state for name in ("ann", "bob", "cy")] == ["open", "open", "approved"]


def test_the_default_of_an_argument_that_an_edit_removes_is_shown_to_the_next_person(
    rig, api_client, person, model, alice, tool_host
):
    tool_host.change("send_mail", approval=True, people=2)
    model.script(call("send_mail", {"to": "ann", "hold": "nowhere"}))
    api_client.start()
    rig.settle()
    item = person.item()["id"]
    edit = Decision("approve", arguments={"to": "ann"})
    with pytest.raises(ApiError, match='hold = ""'):
        decide(item, edit, actor=reviewer("bob"))
    decide(item, edit, actor=reviewer("bob"))
    assert alice.get(f"/review/{item}").text.count("<bdi>hold</bdi> <small>default</small>") == 1


def test_the_inbox_finds_an_item_by_its_edited_arguments(vote, alice):
    item = vote("ann", arguments=REFUND | {"order": "EDITED-1"}).id
    assert f"row-{item}" in alice.get("/review/?q=EDITED-1").text
    vote("bob")
    assert f"row-{item}" in alice.get("/review/?tab=decided&q=EDITED-1").text
    assert f"row-{item}" not in alice.get("/review/?tab=decided&q=revision").text
