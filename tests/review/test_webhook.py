import base64
from datetime import timedelta
from email.utils import format_datetime

import pytest
from django.db import transaction
from pydantic import ValidationError
from standardwebhooks import Webhook

from audit.models import Entry
from flowrs.checks import check_journal
from flowrs.core import clock
from flowrs.core.actors import PERSON
from flowrs.core.config import BadSetting, Config
from flowrs.core.errors import ApiError
from journal.models import Task
from journal.outbox import actions
from journal.outbox.kind import DeliveryQueueKind
from journal.outbox.models import Delivery, DeliveryQueue
from review import webhook
from tests.support.api import REFUND
from tests.support.fake_provider import call, say
from tests.support.receiver import Receiver, answer

SECRET = "whsec_" + base64.b64encode(b"a secret that only the tests use").decode()


@pytest.fixture
def hook(rig, configure):
    with Receiver() as hook:
        configure(FLOWRS_WEBHOOK_URL=hook.url, FLOWRS_WEBHOOK_SECRET=SECRET, FLOWRS_PUBLIC_URL="https://flowrs.example")
        yield hook


def notices(hook):
    return [Webhook(SECRET).verify(received.body, dict(received.headers)) for received in hook.received]


def types(hook):
    return [notice["type"] for notice in notices(hook)]


def test_an_item_sends_two_notices_with_a_signature_and_no_content(rig, hook, api_client, person, model):
    model.script(call("refund", REFUND | {"order": "MARKER"}), say("MARKER"))
    thread = api_client.start("MARKER", title="MARKER")
    rig.settle()
    item = person.item()
    for _ in range(2):
        person.approve(item, text="MARKER")
    rig.settle()
    requested, settled = notices(hook)
    url = f"https://flowrs.example/review/{item['id']}"
    assert requested["type"] == "review.requested"
    assert requested["text"] == f"A thread waits for you: {url}"
    assert requested["data"] == {"item": item["id"], "kind": "approval", "thread": thread, "url": url}
    assert settled["type"] == "review.settled"
    assert settled["data"] == requested["data"] | {"state": "approved"}
    assert "MARKER" not in repr(hook.received)


def test_a_withdrawn_item_is_settled_and_a_client_cannot_silence_that(rig, hook, item, api_client):
    api_client.close(item["thread"])
    queue = Task.objects.live().get()
    assert api_client.post(f"/api/tasks/{queue.id}/cancel").status_code == 403
    rig.settle()
    assert [notice["data"].get("state") for notice in notices(hook)] == [None, "withdrawn"]


def test_a_rejection_that_closes_the_tree_settles_once(rig, hook, api_client, person, model):
    model.script(call("lookup", {"query": "a"}))
    api_client.start(budget={"tokens": 1})
    rig.settle()
    person.decide(person.item(), "reject")
    rig.settle()
    assert types(hook) == ["review.requested", "review.settled"]


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ("", []),
        ("thread.closed", ["thread.closed"]),
        ("thread.idle,thread.closed", ["thread.idle"] * 2 + ["thread.closed"]),
    ],
)
def test_a_thread_sends_only_the_notices_that_are_configured(rig, hook, configure, api_client, model, events, expected):
    configure(FLOWRS_WEBHOOK_EVENTS=events)
    model.script(say("One."), say("Two."))
    id = api_client.start()
    rig.settle()
    api_client.say(id, "More.")
    rig.settle()
    api_client.close(id), api_client.close(id)
    rig.settle()
    assert types(hook) == expected


def test_all_but_410_is_retried_and_the_id_stays_through_a_resend(rig, hook):
    hook.script(404, 301, 410)
    delivery = actions.send_test(actor=PERSON)
    for _ in range(4):
        rig.settle()
        rig.pass_time(hours=1)
    assert Delivery.objects.get().state == "given_up"
    assert len(hook.received) == 3
    actions.resend(delivery.id, actor=PERSON)
    rig.settle()
    assert [received.headers["webhook-id"] for received in hook.received] == [delivery.id] * 4
    del hook.received[:3]  # their timestamps are too old by now
    assert types(hook) == ["webhook.test"]


def notify(rig):
    with transaction.atomic():
        queue = webhook.notify("thread.idle", "Idle", "/", {}, about="")
    rig.settle()
    return Delivery.objects.get(queue=queue)


def wait_s(delivery):
    return (DeliveryQueue.objects.get(pk=delivery.queue_id).retry_at - clock.now()).total_seconds()


def test_retry_after_lengthens_the_wait_up_to_a_day_and_never_shortens_it(rig, hook):
    rig.stop_the_clock()
    in_an_hour = format_datetime(clock.now() + timedelta(hours=1), usegmt=True)
    cases = {"900": 900, in_an_hour: 3599, "9" * 400: 86_400, "1": 8, "-5": 8, "soon": 8, "nan": 8}
    for header, least in cases.items():
        hook.script(answer(503, **{"Retry-After": header}))
        assert least <= wait_s(notify(rig)) <= least * 1.25, header


def test_notices_that_fail_together_are_not_retried_together(rig, hook):
    rig.stop_the_clock()
    hook.respond = lambda received: 500
    assert len({wait_s(notify(rig)) for _ in range(4)}) > 1


def test_410_disables_the_url_until_a_person_sends_a_test(rig, hook, admin_client, caplog):
    hook.script(500, 410)
    retried, _, unsent = notify(rig), notify(rig), notify(rig)
    rig.pass_time(seconds=10)
    rig.settle()
    assert len(hook.received) == 2
    assert Delivery.objects.get(id=retried.id).state == "given_up"
    assert caplog.text.count("answered 410 Gone") == 1
    assert "answered 410 Gone" in admin_client.get("/admin/journal/delivery/").text
    assert "answered 410 Gone" in admin_client.get(f"/admin/journal/delivery/{unsent.id}/change/").text
    assert "flowrs.W007" in [message.id for message in check_journal(databases=["default"])]
    assert "/callback" not in repr(list(Entry.objects.values()))

    admin_client.post("/admin/journal/delivery/test/")
    assert notify(rig).state == "delivered"
    assert "410 Gone" not in admin_client.get("/admin/journal/delivery/").text
    actions.resend(unsent.id, actor=PERSON)
    rig.settle()
    assert Delivery.objects.get(id=unsent.id).state == "delivered"
    assert Entry.objects.get(action="webhook.enabled").actor == "admin"


def test_another_url_is_not_disabled_with_the_one_that_is_gone(rig, hook, configure):
    hook.script(410)
    notify(rig)
    configure(FLOWRS_WEBHOOK_URL=f"{hook.origin}/new")
    assert notify(rig).state == "delivered"


def test_during_a_rotation_either_secret_verifies_a_notice(rig, hook, configure):
    new = "whsec_" + base64.b64encode(b"the secret that comes after it").decode()
    configure(FLOWRS_WEBHOOK_SECRET=new, FLOWRS_WEBHOOK_OLD_SECRET=SECRET)
    notify(rig)
    (received,) = hook.received
    assert types(hook) == ["thread.idle"]
    assert Webhook(new).verify(received.body, dict(received.headers))["type"] == "thread.idle"


def test_a_changed_url_ends_the_retries_and_a_resend_follows_it(rig, hook, configure):
    hook.script(500)
    delivery = actions.send_test(actor=PERSON)
    rig.settle()
    with Receiver() as moved:
        configure(FLOWRS_WEBHOOK_URL=moved.url)
        rig.pass_time(seconds=10)
        rig.settle()
        actions.resend(delivery.id, actor=PERSON)
        rig.settle()
    assert len(hook.received) == 1
    assert types(moved) == ["webhook.test"]


def test_trouble_with_a_notice_makes_no_further_notice(rig, hook, person, bugs, monkeypatch):
    monkeypatch.setattr(DeliveryQueueKind, "run", lambda self, slice: 1 / 0)
    actions.send_test(actor=PERSON)
    for _ in range(7):
        rig.run_slices()
        rig.crash()
    assert person.item()["kind"] == "trouble"
    assert Delivery.objects.count() == 1
    bugs.clear()


def test_with_no_webhook_nothing_is_queued(item):
    with pytest.raises(ApiError, match="FLOWRS_WEBHOOK_URL"):
        actions.send_test(actor=PERSON)
    assert not Delivery.objects.exists()


@pytest.mark.parametrize(
    ("name", "value", "blamed"),
    [
        ("SECRET", "hunter2", "webhook_secret"),
        ("SECRET", "whsec_c2hvcnQ=", "webhook_secret"),
        ("EVENTS", "thread.busy", "webhook_events"),
        ("URL", "https://hooks.example/a", "FLOWRS_WEBHOOK_SECRET"),
    ],
)
def test_a_bad_setting_is_refused_by_name(monkeypatch, name, value, blamed):
    monkeypatch.setenv(f"FLOWRS_WEBHOOK_{name}", value)
    with pytest.raises(ValidationError, match=blamed):
        Config()


def test_a_bad_url_is_refused_by_name(configure):
    configure(FLOWRS_WEBHOOK_URL="https://me:pw@hooks.example/", FLOWRS_WEBHOOK_SECRET=SECRET)
    with pytest.raises(BadSetting, match=r"^FLOWRS_WEBHOOK_URL: must have no user name or password$"):
        webhook.check_url()
