from datetime import timedelta

import pytest

from audit.models import Entry
from flowrs.core import clock
from journal import runner
from journal.models import Task, Worker
from review.models import Item
from tests.support.api import REFUND, entries, results
from tests.support.fake_provider import call
from tests.support.tools import runs


@pytest.fixture
def held(rig, api_client, person, model, configure):
    """A thread that waited for an approval when the server was upgraded."""
    model.script(call("refund", REFUND))
    id = api_client.start()
    rig.settle()
    configure(FLOWRS_BUILD="second")
    return id


def resume(api, id, body=None):
    return api.post(f"/api/tasks/{id}/resume", {"migrate": True} if body is None else body)


def test_a_held_task_keeps_its_inputs_and_decisions_and_runs_nothing_until_resumed(
    rig, api_client, person, model, held
):
    person.approve()
    api_client.say(held, "While held.")
    rig.settle()
    assert api_client.thread(held)["state"] == "held"
    assert runs() == []
    assert len(model.requests) == 1
    assert [thread["id"] for thread in api_client.ok("GET", "/api/threads?state=held")["results"]] == [held]
    assert api_client.ok("GET", "/api/threads?state=ready")["results"] == []

    assert resume(api_client, held).status_code == 403
    assert resume(person, held, {}).status_code == 409
    assert resume(person, held, {"migrate": "yes"}).status_code == 400
    for _ in range(2):  # a repeat changes nothing
        assert resume(person, held).json()["build"] == "second"
    rig.settle()
    assert len(runs()) == 1
    assert "While held." in model.requests[-1].text
    assert Entry.objects.filter(action="task.resumed", actor="person").count() == 1


def test_one_item_resumes_every_held_task(rig, api_client, person, configure, held):
    other = api_client.start()
    configure(FLOWRS_BUILD="third")
    rig.run_periodic_jobs()
    rig.run_periodic_jobs()
    (item,) = (item for item in person.items() if item["kind"] == "upgrade")
    assert item["thread"] is None
    assert item["shown"] == {"tasks": 2, "builds": ["first", "second"]}
    assert person.decide(item, "reject").status_code == 400
    person.approve(item)
    rig.settle()
    assert api_client.thread(held)["state"] == "waiting"
    assert api_client.thread(other)["state"] == "idle"


@pytest.mark.parametrize("action", ["resume", "cancel"])
def test_the_item_is_withdrawn_when_nothing_is_held_any_more(rig, person, held, action):
    rig.run_periodic_jobs()
    person.ok("POST", f"/api/tasks/{held}/{action}", {"migrate": True})
    rig.run_periodic_jobs()
    assert "upgrade" in [item["kind"] for item in person.items("withdrawn")]


def test_a_task_is_not_held_while_a_worker_of_its_build_lives(rig, api_client, person, held):
    Worker.objects.create(id="old", build="first", leased_until=clock.now() + timedelta(seconds=8))
    rig.run_periodic_jobs()
    assert api_client.thread(held)["state"] == "waiting"
    assert len(person.items()) == 1
    rig.pass_time(seconds=9)
    assert api_client.thread(held)["state"] == "held"


def test_a_call_cut_off_by_the_upgrade_is_reported_after_the_resume(rig, api_client, person, model, configure):
    model.script(call("send_mail", {"to": "a"}))
    id = api_client.start()
    rig.until_a_tool_is_out()
    configure(FLOWRS_BUILD="second")
    rig.crash()
    rig.settle()
    assert results(api_client.thread(id)) == []
    resume(person, id)
    rig.settle()
    assert "possibly have happened" in results(api_client.thread(id))[0]


def test_an_old_workers_queued_slice_does_not_run_a_task_that_has_moved(rig, api_client, person, model, configure):
    id = api_client.start()
    claims = rig.claim()
    configure(FLOWRS_BUILD="second")
    resume(person, id)
    configure(FLOWRS_BUILD="first")
    runner.run_claims(rig, claims)
    assert rig.operations == []


def test_a_held_task_can_be_closed_and_does_expire(rig, api_client, person, configure, held):
    other = api_client.start()
    configure(FLOWRS_BUILD="third")
    person.approve()
    assert entries(api_client.close(held), "note")[0]["unread"]["kind"] == "decision"
    rig.pass_time(days=31)
    rig.run_periodic_jobs()
    assert api_client.get(f"/api/threads/{other}").status_code == 404
    assert runs() == []


def test_state_in_a_newer_format_is_never_resumed_and_holds_up_no_other_expiry(rig, api_client, person, held):
    assert Task.objects.get().saved_state["format"] == 1
    assert Task.objects.get().format == 1
    Task.objects.update(format=2)
    assert "format 2" in resume(person, held).json()["detail"]
    rig.run_periodic_jobs()
    person.approve(next(item for item in person.items() if item["kind"] == "upgrade"))
    assert api_client.thread(held)["state"] == "held"
    other = api_client.start()
    rig.pass_time(days=31)
    rig.run_periodic_jobs()
    assert api_client.get(f"/api/threads/{held}").status_code == 200
    assert api_client.get(f"/api/threads/{other}").status_code == 404


def upgrade_items(person, state="open"):
    return [item for item in person.items(state) if item["kind"] == "upgrade"]


@pytest.fixture
def three_more(rig, api_client, configure, held):
    """One task is held and has its item. Then three more are held under another build."""
    rig.run_periodic_jobs()
    ids = [api_client.start() for _ in range(3)]
    configure(FLOWRS_BUILD="third")
    return ids


def test_a_new_item_counts_and_names_what_is_held_later(rig, person, three_more):
    (first,) = upgrade_items(person)
    rig.run_periodic_jobs()
    (item,) = upgrade_items(person)
    assert item["shown"] == {"tasks": 4, "builds": ["first", "second"]}
    assert "(first, second)" in Item.objects.get(id=item["id"]).detail
    assert person.decide(first).status_code == 409


def test_an_approval_resumes_no_build_that_its_item_did_not_name(rig, person, three_more):
    person.approve(*upgrade_items(person))
    assert set(Task.objects.held().values_list("id", flat=True)) == set(three_more)
    rig.run_periodic_jobs()
    assert upgrade_items(person)[0]["shown"] == {"tasks": 3, "builds": ["second"]}


def test_the_same_item_counts_down_as_tasks_are_resumed_singly(rig, person, held, three_more):
    rig.run_periodic_jobs()
    (before,) = upgrade_items(person)
    resume(person, held)
    (after,) = upgrade_items(person)
    assert after["id"] == before["id"]
    assert after["shown"] == {"tasks": 3, "builds": ["second"]}


def test_resuming_all_is_audited_with_each_build_and_its_count(rig, person, three_more, admin_client):
    rig.run_periodic_jobs()
    (item,) = upgrade_items(person)
    person.approve(item)
    assert [
        entry.data for entry in Entry.objects.filter(action="task.resumed", actor="person", subject=item["id"])
    ] == [
        {"from_build": "first", "to_build": "third", "tasks": 1},
        {"from_build": "second", "to_build": "third", "tasks": 3},
    ]
    assert f"/admin/review/item/{item['id']}/" in admin_client.get("/admin/audit/entry/?action=task.resumed").text
