"""An item shows its thread as that is now, and nobody approves past words that they were not shown."""

import json
import re

import pytest
from django.test import Client

from audit.models import Entry
from journal.models import Input
from tests.review.test_webhook import hook  # noqa: F401
from tests.support.api import REFUND
from tests.support.factories import ItemFactory, UserFactory
from tests.support.fake_provider import call, fail, say
from tests.support.rap_fixtures import receiver, runtime  # noqa: F401
from tests.support.rig import is_a_completion
from tests.support.tools import runs
from tests.threads.test_children import script_generations, spawn
from threads.item_context import LATEST
from toolbox.calls import CallEvaluation

STOP = "Do NOT refund."
WARNING = "1 message arrived after this was proposed"


def read(person, item):
    return person.ok("GET", f"/api/review/{item['id']}")


def messages(item):
    return [(message["kind"], message["text"], message["after"]) for message in item["context"]["messages"]]


def late(item):
    return [text for kind, text, after in messages(item) if after and kind == "words"]


def test_the_context_has_the_metadata_and_the_messages_as_they_now_are(rig, api_client, person, model):
    model.script(call("refund", REFUND, text="I will refund it."), say("Noted."))
    thread = api_client.start("Hello.", metadata={"customer": "c-9"})
    rig.settle()
    assert person.item()["late_words"] == 0
    api_client.say(thread, STOP)
    rig.settle()
    item = person.item()
    assert list(item["context"]) == ["metadata", "messages"]
    assert item["context"]["metadata"] == {"customer": "c-9"}
    assert messages(item) == [
        ("words", "Hello.", False),
        ("reply", "I will refund it.", False),
        ("words", STOP, True),
        ("reply", "Noted.", True),
    ]
    assert item["late_words"] == 1


def test_queued_words_are_late_and_count_once(rig, item, api_client, person):
    api_client.say(item["thread"], STOP)
    queued = {"kind": "words", "by": "agent", "text": STOP, "thread": item["thread"], "at": None, "after": True}
    assert read(person, item)["context"]["messages"][-1] == queued | {"attachments": []}
    assert read(person, item)["late_words"] == 1
    rig.settle()
    assert late(read(person, item)) == [STOP]
    assert read(person, item)["late_words"] == 1


@pytest.mark.parametrize("holding", [is_a_completion, lambda operation: isinstance(operation, CallEvaluation)])
def test_words_that_came_between_the_prompt_and_the_filing_are_late(rig, api_client, person, model, holding):
    model.script(call("refund", REFUND))
    thread = api_client.start()
    rig.settle(holding)
    api_client.say(thread, STOP)
    rig.run_slices()
    assert person.items() == []
    rig.settle()
    assert late(person.item()) == [STOP]


def test_words_that_the_model_had_read_are_not_late(rig, api_client, person, model):
    model.script(say("Which order?"), call("refund", REFUND))
    thread = api_client.start()
    rig.settle()
    api_client.say(thread, "A-17.")
    rig.settle()
    assert messages(person.item())[-1] == ("words", "A-17.", False)


def test_a_later_call_that_names_the_first_hides_no_words(rig, item, api_client, person, model):
    (wait,) = api_client.thread(item["thread"])["waiting_on"]
    model.script(call("lookup", {"query": "a", "calls": [{"id": wait["call"]}]}))
    api_client.say(item["thread"], STOP)
    rig.settle()
    assert late(read(person, item)) == [STOP]


def test_a_childs_item_shows_the_roots_metadata_and_the_words_that_the_child_never_got(rig, api_client, person, model):
    script_generations(model, [spawn("Refund it.")], [call("refund", REFUND)])
    root = api_client.start("Hello.", metadata={"customer": "c-9"})
    rig.settle()
    assert person.item()["late_words"] == 0
    api_client.say(root, STOP)
    item = person.item()
    assert item["thread"] != root
    assert item["context"]["metadata"] == {"customer": "c-9"}
    assert [text for kind, text, _ in messages(item) if kind == "words"] == ["Hello.", "Refund it.", STOP]
    assert late(item) == [STOP]


def test_the_context_is_bounded_and_counts_what_it_leaves_out(item, api_client, person, alice):
    for number in range(LATEST + 3):
        api_client.say(item["thread"], f"{number} " + "x" * 20_000)
    item = read(person, item)
    assert item["late_words"] == LATEST + 3
    assert len(messages(item)) == LATEST
    assert len(json.dumps(item["context"])) < LATEST * 4300
    assert f"Only the last {LATEST} are shown" in alice.get(f"/review/{item['id']}").text


def test_replies_push_no_late_words_out(rig, item, api_client, person, model):
    model.script(*(call("lookup", {"query": str(number)}, text="Looking.") for number in range(LATEST + 1)))
    api_client.say(item["thread"], STOP)
    rig.settle()
    assert late(read(person, item)) == [STOP]


def test_an_item_that_is_no_call_marks_later_words_and_warns_of_none(rig, api_client, person, model):
    model.script(fail(401))
    thread = api_client.start()
    rig.settle()
    api_client.say(thread, "Hello?")
    assert late(person.item()) == ["Hello?"]
    assert person.item()["late_words"] == 0


@pytest.mark.parametrize("how", ["deleted", "due"])
def test_an_erased_thread_leaves_no_context(rig, item, api_client, person, how):
    if how == "deleted":
        person.request("DELETE", f"/api/threads/{item['thread']}")
    else:
        api_client.close(item["thread"])
        rig.pass_time(days=2)
    assert read(person, item)["context"] == {"metadata": {}, "messages": []}


def test_an_item_with_no_thread_has_an_empty_context(rig, person):
    ItemFactory(thread="")
    assert person.item()["context"] == {"metadata": {}, "messages": []}


def hidden_fields(response):
    return dict(re.findall(r'name="((?:late_words|revision)[\w-]*)" value="(\d+)"', response.text))


# For each: how its page is opened, where its form goes, and what else that sends.
ROADS = {
    "card": lambda id: (f"/review/{id}", f"/review/{id}/decide", {}),
    "batch": lambda id: (f"/review/batch?decision=approve&items={id}", "/review/batch", {"items": id, "confirmed": 1}),
    "admin": lambda id: (f"/admin/review/item/{id}/change/", "/admin/review/item/decide/", {"items": id}),
}


@pytest.fixture
def admin(rig):
    client = Client()
    client.force_login(UserFactory(role="admin"))
    return client


@pytest.mark.parametrize("road", ROADS)
def test_a_page_from_before_the_words_approves_nothing_and_a_fresh_one_warns(item, api_client, person, admin, road):
    page, action, fields = ROADS[road](item["id"])
    before = admin.get(page)
    assert WARNING not in before.text
    api_client.say(item["thread"], f"<b>{STOP}")
    refused = admin.post(action, fields | hidden_fields(before) | {"decision": "approve"}, follow=True)
    assert "New words have arrived" in refused.text
    assert read(person, item)["state"] == "open"
    after = admin.get(page)
    assert WARNING in after.text
    assert f"&lt;b&gt;{STOP}" in after.text
    admin.post(action, fields | hidden_fields(after) | {"decision": "approve"})
    assert read(person, item)["state"] == "approved"


def test_late_words_never_stand_in_the_way_of_a_rejection(item, api_client, person, alice):
    api_client.say(item["thread"], STOP)
    alice.post(f"/review/{item['id']}/decide", {"decision": "reject"})
    assert read(person, item)["state"] == "rejected"


@pytest.mark.parametrize(("fields", "status"), [({"late_words": 0}, 409), ({"late_words": 1}, 200), ({}, 200)])
def test_a_program_may_say_how_many_late_words_it_read(item, api_client, person, fields, status):
    api_client.say(item["thread"], STOP)
    assert person.decide(item, **fields).status_code == status


@pytest.mark.parametrize("decision", ["approve", "reject"])
@pytest.mark.parametrize("road", ROADS)
def test_a_note_reaches_reviewers_alone(rig, hook, item, api_client, person, model, admin, road, decision):  # noqa: F811
    page, action, fields = ROADS[road](item["id"])
    assert 'name="note"' in admin.get(page).text
    admin.post(action, fields | {"decision": decision, "text": "PUBLIC", "note": "PRIVATE"})
    assert "PRIVATE" not in str(list(Input.objects.values()))
    rig.settle()
    assert read(person, item)["decision"]["note"] == "PRIVATE"
    assert "PRIVATE" in admin.get(f"/review/{item['id']}").text
    assert "PUBLIC" in model.requests[-1].text
    assert hook.received
    others = {
        "model": model.requests[-1].text,
        "client": [api_client.thread(item["thread"]), api_client.ok("GET", f"/api/tasks/{item['thread']}")],
        "client's look at the item": api_client.get(f"/api/review/{item['id']}").text,
        "webhook": [each.body for each in hook.received],
        "tool": runs(),
        "audit log": list(Entry.objects.values()),
    }
    assert [name for name, got in others.items() if "PRIVATE" in str(got)] == []


def test_only_writing_from_a_card_sends_no_note(rig, item, alice, model):
    alice.post(f"/threads/{item['thread']}/say", {"text": "PUBLIC", "note": "PRIVATE"})
    rig.settle()
    assert "PUBLIC" in model.requests[-1].text
    assert "PRIVATE" not in model.requests[-1].text


@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_a_rap_callback_carries_the_text_and_no_note(rig, runtime, receiver, person, alice, decision):  # noqa: F811
    runtime.invoke("refund", REFUND)
    rig.settle()
    alice.post(f"/review/{person.item()['id']}/decide", {"decision": decision, "text": "PUBLIC", "note": "PRIVATE"})
    rig.settle()
    sent = b"".join(each.body for each in receiver.received)
    assert b"PUBLIC" in sent
    assert b"PRIVATE" not in sent
