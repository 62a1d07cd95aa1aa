"""Tickets, and what a customer can see and do with one."""

import json
from functools import partial

import pytest
from django.test import Client

from flowrs.core.actors import SYSTEM
from review import tokens
from tests.settings import AGENT_TOKEN
from tests.support.api import REFUND, Api, results
from tests.support.fake_provider import call, fail, say
from tests.threads.test_attachments import PNG, attached, image
from threads import store
from threads.customers import tickets
from threads.models import Ticket

SHOP = "https://shop.example"


def ticket_for(api, id, **fields):
    return api.ok("POST", f"/api/threads/{id}/tickets", fields)["ticket"]


@pytest.fixture
def id(rig, api_client, model):
    secrets = {"instructions": "SECRET orders", "title": "SECRET title", "metadata": {"note": "SECRET"}}
    return api_client.start("Where is my kettle?", subscriptions=["SECRET-feed"], **secrets)


@pytest.fixture
def customer(api_client, id):
    return Api(ticket_for(api_client, id))


def test_a_customer_sees_their_words_the_replies_and_that_something_waits(rig, api_client, person, model, id, customer):
    model.script(fail(503, "SECRET failure"), call("refund", REFUND, text="One moment."))
    rig.settle()
    rig.pass_time(seconds=2)
    rig.settle()
    waiting = customer.thread(id)
    assert waiting["waiting_on"] == [{"kind": "person"}]
    assert waiting["answered"] is False
    person.say(id, "SECRET from staff")
    api_client.say(id, "SECRET from the shop's server")
    api_client.event(id, "SECRET-feed", "SECRET event")
    person.approve(text="SECRET reason", note="SECRET note")
    customer.say(id, "Thanks.", id="mine")
    rig.settle()
    thread = customer.thread(id)
    assert [entry["text"] for entry in thread["history"][:4]] == [
        "Where is my kettle?",
        "One moment.",
        "Thanks.",
        "Done.",
    ]
    assert thread["history"][2]["id"] == "mine"
    assert thread.keys() == {"id", "state", "waiting_on", "answered", "reply", "history"}
    assert [
        word for word in ("SECRET", "refund", "A-17", '"by"', "tokens") if word in json.dumps([waiting, thread])
    ] == []


def test_a_field_that_is_added_later_stays_hidden(rig, id, customer, monkeypatch):
    rig.settle()
    whole = store.history_of
    monkeypatch.setattr(store, "history_of", lambda *given: [each | {"novel": 1} for each in whole(*given)])
    assert "novel" not in json.dumps(customer.thread(id))


def test_a_persons_first_words_and_a_refused_reply_are_hidden(rig, person, model):
    model.script(say("Half of a bad", stop="content_filter"))
    id = person.start("Greet this difficult customer.")
    rig.settle()
    assert Api(ticket_for(person, id)).thread(id)["history"] == []


@pytest.mark.parametrize(
    "route",
    [
        "GET /api/threads",
        "POST /api/threads",
        "DELETE /api/threads/ID",
        "GET /api/threads/ID/prompt",
        "POST /api/threads/ID/fork",
        "POST /api/threads/ID/close",
        "POST /api/threads/ID/decide",
        "POST /api/threads/ID/tickets",
        "GET /api/review",
        "GET /api/tasks/ID",
        "GET /api/schema",
        "GET /metrics",
        "POST /rap/invoke",
        "POST /mcp",
    ],
)
def test_a_ticket_opens_no_other_route(id, customer, route):
    assert customer.request(*route.replace("ID", id).split(), {}).status_code == 403


@pytest.mark.parametrize("route", ["GET ", "GET /events", "POST /input"])
def test_a_ticket_is_refused_for_another_thread_and_once_it_has_expired(rig, api_client, id, route):
    (method, end), customer = route.split(" "), Api(ticket_for(api_client, id, ttl_s=60))
    other = customer.request(method, f"/api/threads/{api_client.start()}{end}", {"text": "Hi."})
    assert other.status_code == 403
    assert "another thread" in other.json()["detail"]
    rig.pass_time(seconds=61)
    expired = customer.request(method, f"/api/threads/{id}{end}", {"text": "Hi."})
    assert expired.status_code == 401
    assert "expired" in expired.json()["detail"]


def test_tickets_end_when_they_are_revoked_and_go_with_their_thread(api_client, person, id, customer):
    api_client.request("DELETE", f"/api/threads/{id}/tickets")
    assert customer.get(f"/api/threads/{id}").status_code == 401
    person.request("DELETE", f"/api/threads/{id}")
    assert not Ticket.objects.exists()


@pytest.mark.parametrize("end", [tokens.revoke_token, partial(tokens.issue_token, replace=True)])
def test_tickets_end_with_the_token_that_issued_them(id, customer, end):
    shop = Api(tokens.issue_token("shop", actor=SYSTEM))
    theirs = Api(ticket_for(shop, thread := shop.start()))
    assert theirs.get(f"/api/threads/{thread}").status_code == 200
    end("shop", actor=SYSTEM)
    assert theirs.get(f"/api/threads/{thread}").status_code == 401
    assert customer.get(f"/api/threads/{id}").status_code == 200


def test_tickets_end_when_the_shared_token_that_issued_them_is_changed(id, customer, person, configure):
    other = Api(ticket_for(person, id))
    configure(FLOWRS_AGENT_TOKEN=AGENT_TOKEN + "-new")
    assert [each.get(f"/api/threads/{id}").status_code for each in (customer, other)] == [401, 200]


def test_a_ticket_is_made_only_for_a_root_that_the_caller_may_see(rig, api_client, model, id):
    other = Api(tokens.issue_token("other", replace=False, actor=SYSTEM))
    assert other.post(f"/api/threads/{id}/tickets").status_code == 404
    model.script(call("spawn_thread", {"instructions": "Count."}))
    rig.settle()
    assert api_client.post(f"/api/threads/{api_client.thread(id)['children'][0]}/tickets").status_code == 409


def test_a_ticket_beside_a_persons_session_is_still_only_a_ticket(alice, id, customer):
    assert "SECRET" not in alice.get(f"/api/threads/{id}", headers=customer.headers).text


def test_a_customer_sends_no_event_and_fetches_only_their_own_files(rig, api_client, person, id, customer):
    assert customer.post(f"/api/threads/{id}/input", {"subscription": "SECRET-feed", "event": 1}).status_code == 403
    customer.say(id, "Broken.", attachments=[attached(PNG)])
    person.say(id, "Our copy.", attachments=[attached(image())])
    rig.settle()
    own, staffs = (
        each["attachments"][0]["sha256"] for each in api_client.thread(id)["history"] if "attachments" in each
    )
    assert customer.get(f"/api/threads/{id}/attachments/{own}").content == PNG
    assert customer.get(f"/api/threads/{id}/attachments/{staffs}").status_code == 404


def test_only_a_listed_page_may_use_a_ticket_and_no_page_a_token(api_client, id, customer, configure):
    configure(FLOWRS_CHAT_ORIGINS=SHOP)

    def ask(origin, api=customer):
        return Client().get(f"/api/threads/{id}", headers=api.headers | {"Origin": origin})

    def preflight(origin):
        return Client().options(
            f"/api/threads/{id}/input", headers={"Origin": origin, "Access-Control-Request-Method": "POST"}
        )

    assert ask(SHOP)["Access-Control-Allow-Origin"] == SHOP
    assert preflight(SHOP)["Access-Control-Allow-Origin"] == SHOP
    assert "Access-Control-Allow-Origin" not in ask(SHOP, api_client)
    for refusal in (ask("https://other.example"), preflight("https://other.example")):
        assert refusal.status_code == 403
        assert "FLOWRS_CHAT_ORIGINS" in refusal.json()["detail"]


def test_a_customer_can_write_only_so_fast(rig, id, customer):
    answers = [customer.post(f"/api/threads/{id}/input", {"text": "Hello?"}) for _ in range(21)]
    assert [answer.status_code for answer in answers] == [202] * 20 + [429]
    assert "Retry-After" in answers[-1]


def test_a_customer_cannot_spend_past_the_budget(rig, api_client, person, model):
    id = api_client.start(tools=[], budget={"tokens": 10})
    customer = Api(ticket_for(api_client, id))
    for _ in range(5):
        rig.settle()
        customer.say(id, "More!")
    assert len(model.requests) == 1
    assert person.item()["kind"] == "budget"


@pytest.mark.parametrize(
    "step",
    [lambda n: call("refund", REFUND | {"cents": n}), lambda n: call("ask_person", {"question": f"{n}?"})],
    ids=["calls", "questions"],
)
def test_a_customer_cannot_flood_the_inbox_and_can_still_say_stop(rig, api_client, person, model, id, customer, step):
    for number in range(1, 8):
        model.script(step(number))
        rig.settle()
        customer.say(id, "And another.")
    assert len(person.items()) == tickets.MAX_OPEN_ITEMS
    assert "wait for a person already" in results(api_client.thread(id))[-1]
    assert person.items()[0]["late_words"] > 0


def test_a_refused_file_tells_a_customer_nothing_of_the_model(id, customer, configure):
    configure(FLOWRS_THREADS_ATTACHMENTS="text")
    refusal = customer.post(f"/api/threads/{id}/input", {"attachments": [attached(PNG)]})
    assert refusal.json()["detail"] == "attachments: This chat cannot take 'parcel.png'."


def test_a_customer_sees_that_a_child_waits_for_a_person(rig, model, id, customer):
    model.respond = lambda seen: call("refund", REFUND) if "You are the child" in seen.text else say("Asked.")
    model.script(call("spawn_thread", {"instructions": "Refund it."}))
    rig.settle()
    assert customer.thread(id)["waiting_on"] == [{"kind": "person"}]


def test_a_customer_sees_that_the_model_is_down_and_not_why(rig, model, id, customer):
    model.script(fail(429, "SECRET", retry_after=3600))
    rig.settle()
    assert customer.thread(id)["waiting_on"] == [{"kind": "model"}]


def test_staff_see_that_the_first_words_of_a_thread_with_a_ticket_are_not_staffs(alice, id, customer):
    assert "Not staff" in alice.get(f"/threads/{id}").text
