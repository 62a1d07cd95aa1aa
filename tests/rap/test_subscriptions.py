"""A subscription over RAP: its confirmation, its numbered events and its end."""

import json
from types import SimpleNamespace

import pytest

from journal import tasks
from journal.outbox.models import Delivery
from rap import task_tools
from rap.models import Subscription
from tests.support.api import REFUND
from tests.support.racing import at_once


@pytest.fixture
def watched(rig, runtime):
    """The id of a call that waits for a person."""
    call = runtime.invoke("refund", REFUND)
    rig.settle()
    return call


def watch(rig, runtime, **arguments):
    id = runtime.invoke("rap_watch_task", arguments)
    rig.settle()
    return id


def test_a_confirmation_comes_first_then_numbered_changes_then_a_final_event(rig, runtime, person, watched):
    id = watch(rig, runtime, call=watched)
    rig.crash()
    person.approve()
    rig.settle()
    confirmation, *events = runtime.messages(id)
    assert confirmation["type"] == "tool_result"
    assert confirmation["subscription"] is True
    assert confirmation["id"] == id
    for event in events:
        assert event["tool_call_id"] == id
        assert "id" not in event
        assert event["associative"] is True
    assert [event.get("final") for event in events] == [None, None, True]
    assert [(e["seq"], e["dropped"], e["state"], e["phase"]) for e in runtime.events(id)] == [
        (1, 0, "waiting", "awaiting_approval"),
        (2, 0, "running", "running"),
        (3, 0, "closed", "closed"),
    ]
    assert "Refunded" not in json.dumps(events)


def test_events_never_say_why_a_task_failed(rig, runtime, person, watched):
    id = watch(rig, runtime, task=person.item()["task"])
    person.decide(person.item(), "reject", text="A private reason.")
    rig.settle()
    assert runtime.events(id)[-1]["final"] is True
    assert "private" not in json.dumps(runtime.messages(id))


def test_watching_what_has_ended_gives_the_final_event_at_once(rig, runtime):
    call = runtime.invoke()
    rig.settle()
    (event,) = runtime.events(watch(rig, runtime, call=call))
    assert event["seq"] == 1
    assert event["state"] == "closed"
    assert event["final"] is True


def test_a_task_that_ends_as_the_watch_begins_is_not_missed(rig, runtime, api_client):
    for _ in range(10):
        thread = api_client.start()
        rig.settle()
        id = runtime.invoke("rap_watch_task", {"task": thread})
        at_once([rig.run_slices, lambda: api_client.close(thread)])  # noqa: B023
        rig.settle()
        assert runtime.events(id)[-1]["final"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "either"),
        ({"task": "a", "call": "b"}, "either"),
        ({"task": "nothing"}, "none with that id"),
        ({"call": "elsewhere"}, "no call"),
        ({"call": "self"}, "itself"),
        ({"call": "call_1", "duration_s": 30 * 86400 + 1}, "30 days"),
        ({"call": "call_1", "duration_s": 0}, "duration_s"),
        ({"call": "call_1", "duration_s": "60"}, "duration_s"),
    ],
)
def test_a_bad_subscription_gets_an_error_and_nothing_else(rig, runtime, ask, watched, arguments, cause):
    runtime.invoke(id="elsewhere", group_id="other")
    assert cause in ask("rap_watch_task", arguments, id="self")
    assert "subscription" not in runtime.messages("self")[0]
    assert Subscription.objects.count() == 0


def test_only_so_many_are_live_at_once(rig, runtime, ask, watched):
    ids = [watch(rig, runtime, call=watched) for _ in range(8)]
    assert "FLOWRS_RAP_SUBSCRIPTIONS" in ask("rap_watch_task", {"call": watched})
    runtime.cancel(ids[0])
    assert runtime.events(watch(rig, runtime, call=watched))


@pytest.mark.parametrize(("arguments", "seconds"), [({}, 86_400), ({"duration_s": 90}, 90)])
def test_it_lasts_a_day_or_its_duration(rig, runtime, watched, arguments, seconds):
    id = watch(rig, runtime, call=watched, **arguments)
    rig.pass_time(seconds=seconds - 5)
    rig.settle()
    assert len(runtime.events(id)) == 1
    rig.pass_time(seconds=5)
    rig.settle()
    assert runtime.events(id)[1]["ended"] == "expired"
    assert runtime.messages(id)[-1]["final"] is True


def test_a_slow_callback_loses_its_oldest_events_counted_and_nothing_else(rig, runtime, receiver, api_client, model):
    thread = api_client.start()
    rig.settle()
    healthy = watch(rig, runtime, task=thread)
    rig.stop_the_clock()
    receiver.script(503)
    slow = watch(rig, runtime, task=thread)
    for _ in range(25):
        api_client.say(thread, "Again.")
        rig.settle()
    api_client.close(thread)
    rig.settle()
    assert Delivery.objects.filter(settled_at=None, label="subscription_event").count() == 32
    rig.pass_time(seconds=10)
    rig.settle()

    assert [event["seq"] for event in runtime.events(healthy)] == list(range(1, 53))
    assert [message["type"] for message in runtime.messages(slow)[:2]] == ["tool_result"] * 2
    assert [event["seq"] for event in runtime.events(slow)] == list(range(21, 53))
    assert {event["dropped"] for event in runtime.events(slow)} == {20}
    assert runtime.events(slow)[-1]["final"] is True


def test_a_repeated_event_has_the_same_seq(rig, runtime, receiver, watched):
    receiver.script(200, 500)
    id = watch(rig, runtime, call=watched)
    rig.pass_time(seconds=10)
    rig.settle()
    assert [event["seq"] for event in runtime.events(id)] == [1, 1]


def test_after_a_cancel_no_event_follows_not_even_a_queued_retry(rig, runtime, receiver, person, watched):
    receiver.script(200, 500)
    id = watch(rig, runtime, call=watched)
    before = runtime.messages(id)
    runtime.cancel(id)
    person.approve()
    rig.pass_time(days=2)
    rig.settle()
    assert runtime.messages(id) == before
    assert Subscription.objects.get().is_live is False


def test_one_cancelled_before_it_is_confirmed_gets_its_one_error(rig, runtime, watched):
    id = runtime.invoke("rap_watch_task", {"call": watched})
    runtime.cancel(id)
    rig.settle()
    assert runtime.text(id).startswith("Error: ")


def test_one_that_somebody_else_ends_says_so_in_a_final_event(rig, runtime, person, watched):
    id = watch(rig, runtime, call=watched)
    person.ok("POST", f"/api/tasks/{Subscription.objects.get().pk}/cancel")
    rig.settle()
    assert runtime.events(id)[-1]["ended"] == "cancelled"
    assert runtime.messages(id)[-1]["final"] is True


def test_one_whose_deliveries_are_cancelled_ends(rig, runtime, person, watched):
    watch(rig, runtime, call=watched)
    person.ok("POST", f"/api/tasks/{Subscription.objects.get().queue}/cancel")
    assert not Subscription.objects.get().is_live


def test_two_subscriptions_to_each_other_do_not_loop(rig, runtime):
    for id, other in ("pq", "qp"):
        runtime.invoke("rap_watch_task", {"call": other}, id=id)
    rig.settle()
    rig.run_periodic_jobs()
    assert rig.claim() == []
    assert runtime.events("p")[-1]["phase"] == "subscribed"


def test_one_whose_confirmation_is_refused_ends_and_frees_its_place(rig, runtime, receiver, watched):
    receiver.script(410)
    watch(rig, runtime, call=watched)
    assert not Subscription.objects.get().is_live


def test_an_event_that_is_given_up_on_counts_as_lost(rig, runtime, receiver, person, watched):
    receiver.script(200, 400)
    id = watch(rig, runtime, call=watched)
    person.approve()
    rig.settle()
    assert [(event["seq"], event["dropped"]) for event in runtime.events(id)] == [(1, 0), (2, 1), (3, 1)]


def test_through_an_upgrade_it_reports_the_hold_and_still_expires(rig, runtime, watched, configure):
    id = watch(rig, runtime, call=watched, duration_s=60)
    configure(FLOWRS_BUILD="second")
    for _ in range(2):
        rig.run_periodic_jobs()
        rig.settle()
    rig.pass_time(seconds=60)
    rig.settle()
    assert [event.get("state") or event["ended"] for event in runtime.events(id)] == ["waiting", "held", "expired"]


def test_a_crash_just_after_the_confirmation_or_a_change_loses_no_event(rig, runtime, person, watched, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(task_tools, "transaction", SimpleNamespace(on_commit=lambda *hook, **options: None))
        id = watch(rig, runtime, call=watched)
    rig.run_periodic_jobs()
    rig.settle()
    with monkeypatch.context() as patch:
        patch.setattr(tasks, "wake_if_due", lambda task: None)
        person.approve()
        rig.settle()
    rig.run_periodic_jobs()
    rig.settle()
    assert [event["state"] for event in runtime.events(id)] == ["waiting", "running", "closed"]
