import json
import re

import pytest
from django.db import connection
from django.template.loader import render_to_string
from django.test import Client
from django.test.utils import CaptureQueriesContext

from audit.models import Entry
from flowrs.core.actors import CLIENT
from rap import accepting
from tests.support.api import GRAPH, REFUND
from tests.support.factories import UserFactory
from tests.support.fake_provider import call
from tests.support.scenes import SCENES
from tests.support.tools import runs
from toolbox import wired


def rows(response):
    return re.findall(r'id="row-([\w-]+)"', response.text)


def decide(client, item, **fields):
    return client.post(f"/review/{item['id']}/decide", {"decision": "approve"} | fields)


@pytest.mark.parametrize(
    ("scene", "expected"),
    [
        ("refund", ["A-17", "250", "I will refund it.", "Refund an order."]),
        ("proposal", ["cutoff_hz 20 → 7", "Passes the check", 'class="before"', 'class="after"', 'class="removed"']),
        ("question", ["Which board?", "rev C"]),
        ("budget", ["1,000 of 1,000 tokens", 'value="2000"']),
        ("trouble", ["FLOWRS_THREADS_API_KEY", "Try again"]),
    ],
)
def test_each_kind_has_its_card_with_the_request_the_spend_and_the_expiry(alice, file, scene, expected):
    page = alice.get(f"/review/{file(scene, 'The very request.')['id']}").text
    assert [text for text in [*expected, "The very request.", "Spent", "in 30 d"] if text not in page] == []


def test_items_without_a_thread_have_cards_too(rig, alice, person, configure):
    accepting.call_over_mcp("refund", REFUND, actor=CLIENT)
    rig.settle()
    page = alice.get("/review/").text
    assert "Called over MCP" in page
    assert 'id="id_text"' in page
    assert "Only write" not in page
    configure(FLOWRS_BUILD="second")
    rig.run_periodic_jobs()
    assert "Resume all" in alice.get(f"/review/{person.items()[0]['id']}").text


def test_arguments_named_like_a_dicts_methods_are_all_shown():
    assert "the real one" in render_to_string(
        "flowrs/arguments.html", {"arguments": {"items": [], "b": "the real one"}}
    )


def test_the_list_is_oldest_first_and_filters_by_kind_words_and_tab(alice, file):
    refund, question, other = (file(*given)["id"] for given in [("refund",), ("question",), ("refund", "For Zoë")])
    assert rows(alice.get("/review/")) == [refund, question, other]
    assert rows(alice.get("/review/?kind=question")) == [question]
    assert rows(alice.get("/review/?q=a-17 Zoë")) == [other]
    for word in ("%25", "spent", "title"):
        assert rows(alice.get(f"/review/?q={word}")) == [], word
    assert decide(alice, {"id": refund}).url == f"/review/{question}"
    assert rows(alice.get("/review/")) == [question, other]
    assert rows(alice.get("/review/?tab=decided")) == [refund]


@pytest.mark.parametrize(
    ("typed", "cause"), [(" ", "empty"), ('{"order": ', "not usable JSON"), ('{"order": "A", "cents": "x"}', "cents")]
)
def test_an_invalid_edit_shows_its_cause_beside_the_field_and_keeps_what_was_typed(alice, person, file, typed, cause):
    item = file("refund")
    response = decide(alice, item, arguments=typed, text="My note.")
    assert response.status_code == 400
    assert "My note." in response.text
    assert typed.replace('"', "&quot;") in response.text
    assert re.search(rf'id="id_arguments_error">.*{cause}', response.text)
    assert decide(alice, item, arguments=typed, decision="reject").status_code == 302


def test_the_editor_as_it_was_is_no_edit_and_a_changed_one_is(rig, alice, person, file):
    for cents in (250, 100):
        decide(alice, file("refund"), arguments=json.dumps(REFUND | {"cents": cents}, indent=4).replace("\n", "\r\n"))
    assert [item["decision"]["arguments"] for item in person.items("approved")] == [REFUND | {"cents": 100}, None]


def test_a_choice_answers_and_a_budget_takes_a_total(alice, api_client, person, file):
    alice.post(f"/review/{file('question')['id']}/decide", {"choice": "rev C"})
    assert person.items("answered")[0]["decision"]["text"] == "rev C"
    item = file("budget")
    assert 'id="id_tokens_error"' in decide(alice, item, tokens=10).text
    assert {decide(alice, item, tokens=tokens).status_code for tokens in (2**70, "x", "1e999")} == {400}
    decide(alice, item, tokens=5000)
    assert api_client.thread(item["thread"])["budget"]["tokens"] == 5000


def test_a_batch_reports_every_outcome(alice, person, file):
    taken = file("refund")
    items = [taken, file("refund"), file("question"), file(call("refund", REFUND | {"order": "A\u202e"}))]
    person.decide(taken, "reject")
    form = {"decision": "approve", "items": [item["id"] for item in items]}
    asked = alice.post("/review/batch", form).text
    assert "Approve 4 items?" in asked
    assert asked.count(">250<") == 3
    assert person.items("approved") == []
    page = alice.post("/review/batch", form | {"confirmed": "on"}).text
    expected = ["1 of 4 decided", "already rejected by person", "takes answer or reject", "hidden characters"]
    assert [text for text in expected if text not in page] == []
    assert [item["id"] for item in person.items("approved")] == [items[1]["id"]]
    assert alice.post("/review/batch", {"decision": "approve"}).status_code == 400


def test_a_stale_proposal_says_so_before_anyone_clicks(alice, person, file):
    item = file("proposal")
    person.ok("PUT", f"/api/graphs/{item['shown']['graph']}", {"document": GRAPH | {"name": "b"}, "version": 1})
    assert "Stale: the graph has changed" in alice.get("/review/").text
    assert decide(alice, item).status_code == 409


def test_a_proposal_supplies_its_rows_summary_and_the_reason_that_it_is_stale(person, file, monkeypatch):
    item, proposal = file("proposal"), wired.tools["graph_propose"].proposal
    monkeypatch.setattr(proposal, "stale_because", "the tide has turned")
    monkeypatch.setattr(proposal, "summary_argument", "reason")
    person.ok("PUT", f"/api/graphs/{item['shown']['graph']}", {"document": GRAPH | {"name": "b"}, "version": 1})
    admin = Client()
    admin.force_login(UserFactory(role="admin"))
    inbox = admin.get("/review/")
    assert inbox.context["rows"][0].summary == item["arguments"]["reason"]
    assert "Stale: the tide has turned since" in inbox.text
    assert "Stale: the tide has turned since" in admin.get(f"/admin/review/item/{item['id']}/change/").text


def test_an_expired_sign_in_decides_nothing_and_gives_the_draft_back(person, file):
    response = decide(Client(), file("refund"), text="A long reason.")
    assert response.status_code == 401
    assert "A long reason." in response.text
    assert len(person.items()) == 1


def test_an_erased_item_shows_nothing_of_itself(alice, person, file):
    item = file("proposal", "A private request.")
    person.request("DELETE", f"/api/threads/{item['thread']}")
    page = alice.get(f"/review/{item['id']}?tab=decided").text
    assert "erased with its task" in page
    assert "private request" not in page


def test_a_scanner_that_gets_every_address_changes_nothing(rig, alice, api_client, person, file):
    for scene in SCENES:
        file(scene)
    items, threads, graphs = person.items(), api_client.ok("GET", "/api/threads"), api_client.ok("GET", "/api/graphs")
    audited = Entry.objects.count()
    seen, waiting = set(), {"/review/"}
    while waiting:
        seen.add(address := waiting.pop())
        response = alice.get(address)
        assert response.status_code in (200, 302, 405), address
        found = re.findall(r'(?:href|action)="(/(?!static)[^"?]*)', response.text)
        waiting |= {each + query for each in found for query in ("", "?decision=approve")} - seen
    rig.settle()
    assert person.items() == items
    assert api_client.ok("GET", "/api/threads") == threads
    assert api_client.ok("GET", "/api/graphs") == graphs
    assert Entry.objects.count() == audited
    assert len(seen) > 60
    assert runs() == []


@pytest.mark.parametrize("address", ["/review/", "/review/?tab=decided", "/threads/", "/graphs/"])
def test_a_lists_queries_do_not_grow_with_its_rows(alice, person, file, address):
    counts = []
    for _ in range(2):
        for _ in range(3):
            file("proposal")
            person.decide(file("refund"), "reject")
        with CaptureQueriesContext(connection) as queries:
            alice.get(address)
        counts.append(len(queries))
    assert counts[0] == counts[1]


def test_odd_addresses_and_forms_are_never_a_500(alice, file):
    item = file("proposal")
    thread, graph = item["thread"], item["shown"]["graph"]
    addresses = [
        f"/review/?page={2**70}&kind=x&tab=y",
        "/review/x",
        f"/threads/{thread}?before=²",
        "/threads/?state=x",
        f"/threads/{thread}?before={2**70}",
        f"/graphs/{graph}/{2**70}",
        f"/graphs/{graph}/0.json",
        "/threads/new?graph=x",
    ]
    assert {alice.get(address).status_code for address in addresses} <= {200, 404}
    fields = dict.fromkeys(["text", "request", "graph", "items", "document", "decision", "username", "back"], "a\0")
    forms = [
        f"/review/{item['id']}/decide",
        "/review/batch",
        f"/threads/{thread}/say",
        "/threads/new",
        f"/graphs/{graph}",
    ]
    assert {alice.post(address, fields).status_code for address in forms} == {400}
    assert alice.post(f"/graphs/{graph}/share", {"share": "a\0"}).status_code == 404
    assert Client().post("/sign-in/", fields).status_code == 200
