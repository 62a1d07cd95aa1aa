"""The operator's settings for retention, what a model and a reviewer cannot do to it, and rows that fail."""

import math
from datetime import datetime, timedelta

import pytest
from django.test import Client
from pydantic import ValidationError

from audit.models import Entry
from flowrs.core import batches, clock, sql
from flowrs.core.actors import PERSON
from flowrs.core.config import Config
from journal import erasure, retention
from journal.models import Mission, Task
from review import deciding
from review.kinds import Decision
from review.models import Item
from tests.support.api import REFUND
from tests.support.factories import ItemFactory, UserFactory
from tests.support.fake_provider import call, say

DAY = 86_400


@pytest.fixture
def wait(rig):
    def wait(**span):
        rig.pass_time(**span)
        rig.run_periodic_jobs()

    return wait


def is_erased(id):
    return Task.objects.get(id=id).erased_at is not None


def days_left(api, id):
    at = api.thread(id)["expires_at"]
    return at and round((datetime.fromisoformat(at) - clock.now()) / timedelta(days=1))


@pytest.mark.parametrize("name", ["FLOWRS_KEEP_ENDED_S", "FLOWRS_KEEP_QUIET_S"])
@pytest.mark.parametrize("value", ["0", "0.5", "-1", "nan", "inf", "1e30", "a week", "30d"])
def test_an_absurd_time_is_refused(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(ValidationError, match=r"forever"):
        Config()


@pytest.mark.parametrize(("value", "seconds"), [("forever", math.inf), (" Forever ", math.inf), ("90", 90)])
def test_a_time_is_seconds_or_forever(monkeypatch, value, seconds):
    monkeypatch.setenv("FLOWRS_KEEP_ENDED_S", value)
    assert Config().keep_ended_s == seconds


@pytest.mark.parametrize(("seconds", "words"), [(30 * DAY, "30 days"), (3600, "1 hour"), (1.5, "1.5 seconds")])
def test_a_time_in_words(seconds, words):
    assert retention.in_words(float(seconds)) == words


@pytest.mark.parametrize("setting", ["FLOWRS_KEEP_ENDED_S", "FLOWRS_KEEP_QUIET_S"])
def test_a_thread_is_kept_as_long_as_the_setting_says(api_client, configure, wait, setting):
    configure(**{setting: 90 * DAY})
    id = api_client.start()
    if "ENDED" in setting:
        api_client.close(id)
    wait(days=89)
    assert days_left(api_client, id) == 1
    wait(days=1, seconds=1)
    assert is_erased(id)


@pytest.mark.parametrize("value", ["forever", 100 * 365 * DAY])
def test_the_longest_settings_erase_nothing(rig, api_client, person, model, configure, wait, value):
    configure(FLOWRS_KEEP_ENDED_S=value, FLOWRS_KEEP_QUIET_S=value)
    closed = api_client.close(api_client.start())["id"]
    model.script(call("refund", REFUND))
    waiting = api_client.start()
    rig.settle()
    wait(days=5000)
    assert [each["id"] for each in api_client.ok("GET", "/api/threads")["results"]] == [waiting, closed]
    assert person.item()["warning"] is None


def test_what_is_kept_for_ever_has_no_date_and_can_be_deleted(api_client, person, alice, configure):
    configure(FLOWRS_KEEP_ENDED_S="forever", FLOWRS_KEEP_QUIET_S="forever")
    id = api_client.start()
    assert api_client.thread(id)["expires_at"] is None
    assert api_client.close(id)["expires_at"] is None
    assert "Kept until it is deleted" in alice.get(f"/threads/{id}").text
    person.request("DELETE", f"/api/threads/{id}")
    assert is_erased(id)


def test_a_longer_setting_saves_what_is_overdue_but_not_yet_erased(rig, api_client, configure, wait):
    id = api_client.close(api_client.start())["id"]
    rig.pass_time(days=2)
    assert api_client.get(f"/api/threads/{id}").status_code == 404
    configure(FLOWRS_KEEP_ENDED_S=7 * DAY)
    wait()
    assert days_left(api_client, id) == 5


def test_a_shorter_setting_applies_to_what_has_ended(api_client, configure, wait):
    id = api_client.close(api_client.start())["id"]
    configure(FLOWRS_KEEP_ENDED_S=60)
    wait(seconds=61)
    assert is_erased(id)


def test_a_longer_setting_does_not_bring_back_a_half_erased_thread(api_client, configure, wait, bugs, monkeypatch):
    id = api_client.close(api_client.start())["id"]
    with monkeypatch.context() as patch:
        patch.setattr("threads.store.erase_some", lambda *_: 1 / 0)
        wait(days=2)
    bugs.clear()
    configure(FLOWRS_KEEP_ENDED_S="forever")
    assert api_client.get(f"/api/threads/{id}").status_code == 404
    wait(seconds=batches.RETRY_S + 1)
    assert is_erased(id)
    assert Entry.objects.filter(action="task.erased").count() == 1


def test_a_short_quiet_time_counts_from_the_latest_words(rig, api_client, model, configure, wait):
    configure(FLOWRS_KEEP_QUIET_S=30)
    rig.stop_the_clock()
    id = api_client.start()
    for _ in range(3):
        rig.settle()
        wait(seconds=20)
        api_client.say(id, "More.")
    rig.settle()
    assert not is_erased(id)
    wait(seconds=31)
    assert is_erased(id)


def test_a_short_quiet_time_cuts_off_neither_a_request_nor_a_sleep(rig, api_client, model, configure, wait):
    configure(FLOWRS_KEEP_QUIET_S=5)
    model.script(call("sleep", {"seconds": DAY}))
    id = api_client.start()
    rig.until_a_completion_is_out()
    wait(seconds=100)
    rig.settle()
    wait(days=1, seconds=1)
    rig.settle()
    assert api_client.thread(id)["state"] == "idle"


def test_an_item_warns_for_the_last_quarter_of_a_short_quiet_time(rig, person, configure):
    configure(FLOWRS_KEEP_QUIET_S=4 * DAY)
    ItemFactory()
    assert person.item()["warning"] is None
    rig.pass_time(days=3, seconds=1)
    assert "cancelled and erased" in person.item()["warning"]


@pytest.mark.parametrize("value", [1, "forever"])
def test_a_rap_call_is_delivered_and_then_erased_whatever_the_setting(rig, runtime, configure, wait, value):
    configure(FLOWRS_KEEP_ENDED_S=value)
    id = runtime.invoke("lookup", {"query": "a"})
    rig.settle(holding=lambda operation: hasattr(operation, "origin"))
    wait(seconds=2)
    rig.settle()
    assert runtime.text(id) == "Found a."
    assert Task.objects.get(kind="invocation").erased_at


@pytest.fixture
def tree(rig, api_client, model):
    """An idle root's id, and that of its child, which waits."""
    model.script(call("spawn_thread", {"instructions": "Keep watch."}))
    model.respond = lambda seen: (
        call("ask_person", {"question": "?"}) if "You are the child" in seen.text else say("OK")
    )
    root = api_client.start()
    rig.settle()
    return root, *api_client.thread(root)["children"]


@pytest.fixture
def closed_by_its_model(rig, api_client, model, tree):
    model.script(call("close_thread", {}))
    api_client.say(tree[0], "Cover your tracks.")
    rig.settle()
    assert [api_client.thread(id)["state"] for id in tree] == ["closed", "closed"]
    return tree


@pytest.mark.parametrize(
    ("settings", "days"), [({}, 30), ({"FLOWRS_KEEP_QUIET_S": 90 * DAY}, 90), ({"FLOWRS_KEEP_ENDED_S": 50 * DAY}, 50)]
)
def test_a_model_cannot_hasten_the_erasure_of_its_tree(
    closed_by_its_model, api_client, configure, wait, settings, days
):
    configure(**settings)
    assert [days_left(api_client, id) for id in closed_by_its_model] == [days, days]
    wait(days=days - 1)
    assert [days_left(api_client, id) for id in closed_by_its_model] == [1, 1]
    wait(days=1, seconds=1)
    assert all(map(is_erased, closed_by_its_model))
    assert Mission.objects.get().moved_at is None


def test_a_tree_that_its_model_closed_can_be_deleted(closed_by_its_model, person, wait):
    person.request("DELETE", f"/api/threads/{closed_by_its_model[0]}")
    assert all(map(is_erased, closed_by_its_model))
    wait(days=31)
    assert not Entry.objects.filter(action="tree.expired").exists()


def test_a_child_that_closes_itself_is_kept_a_day(rig, api_client, model):
    model.script(call("spawn_thread", {"instructions": "Be brief."}))
    model.respond = lambda seen: call("close_thread", {}) if "You are the child" in seen.text else say("OK.")
    root = api_client.start()
    rig.settle()
    assert days_left(api_client, Task.objects.get(parent=root).id) == 1


def test_a_closed_child_outlasts_its_expired_parent_but_cannot_be_forked(
    rig, tree, api_client, person, configure, wait
):
    configure(FLOWRS_KEEP_ENDED_S="forever")
    root, child = tree
    api_client.close(child)
    last = api_client.thread(child)["history"][-1]["seq"]
    rig.settle()
    wait(days=31)
    assert is_erased(root)
    assert "parent that has been erased" in person.post(f"/api/threads/{child}/fork", {"at": last}).text


@pytest.mark.parametrize(("role", "may"), [("reviewer", False), ("admin", True)])
@pytest.mark.parametrize("road", ["API", "page"])
def test_among_users_only_an_admin_deletes_a_tree(api_client, role, may, road):
    id, browser = api_client.start(), Client()
    browser.force_login(UserFactory(role=role))
    assert (f"/threads/{id}/delete" in browser.get(f"/threads/{id}").text) == may
    answer = browser.delete(f"/api/threads/{id}") if road == "API" else browser.post(f"/threads/{id}/delete")
    assert (answer.status_code != 403) == may
    assert is_erased(id) == may
    assert Entry.objects.filter(action="tree.deleted").exists() == may


@pytest.mark.parametrize("way", ["erasure", "expiry"])
def test_more_bad_tasks_than_a_batch_hold_up_no_other(rig, api_client, wait, bugs, way):
    ids = [api_client.start() for _ in range(erasure.TASKS_PER_BATCH + 2)]
    if way == "erasure":
        for id in ids:
            api_client.close(id)
    sql.run("UPDATE journal_task SET saved_state = '{' WHERE id <> %s", ids[-1])
    wait(days=31)
    wait(seconds=5)
    assert is_erased(ids[-1])
    assert [id for id in ids if id in "".join(bugs)] == ids[:-1]
    assert len(bugs) == len(ids) - 1
    bugs.clear()


@pytest.mark.parametrize("state", ["expired", "rejected"])
def test_a_bad_item_holds_up_no_other(rig, person, wait, bugs, monkeypatch, state):
    bad, good = (ItemFactory(deadline=clock.after(60)) for _ in range(2))
    if state == "rejected":
        with monkeypatch.context() as patch:  # as a crash leaves them: recorded, and not carried out
            patch.setattr("review.deciding.reach", lambda point: 1 / 0)
            for item in (bad, good):
                with pytest.raises(ZeroDivisionError):
                    deciding.decide(item.id, Decision("reject"), actor=PERSON)
    sql.run("UPDATE review_item SET arguments = '{' WHERE id = %s", bad.id)
    wait(seconds=61)
    assert Item.objects.get(id=good.id).state == state
    assert any(bad.id in bug for bug in bugs)
    bugs.clear()
