"""The exact request of any completion."""

import secrets

import pytest

from tests.support.api import entries
from tests.support.fake_provider import FakeProvider, call, fail
from threads import prompts
from threads.models import SentRequest


@pytest.fixture
def fake():
    with FakeProvider(window=8000) as fake:
        yield fake
    assert not fake.violations


def prompt(api, id, at=None):
    return api.get(f"/api/threads/{id}/prompt" + (f"?at={at}" if at else ""))


@pytest.mark.parametrize("wire", ["openai", "anthropic", "responses"])
def test_every_request_reads_back_as_it_was_sent_whatever_has_changed_since(rig, api_client, person, model, configure):
    model.script(call("lookup", {"query": "é"}), fail(503))
    id = api_client.start(tools=["lookup"])
    rig.settle()
    rig.pass_time(seconds=2)
    while not entries(api_client.thread(id), "compaction"):
        api_client.say(id, "Some filler. " * 400)
        rig.settle()
    configure(FLOWRS_THREADS_EXTRA='{"user": "later"}')
    seqs = [entry["seq"] for entry in api_client.thread(id)["history"] if "cost" in entry]
    assert [prompt(person, id, seq).json() for seq in seqs] == [seen.body for seen in model.requests]
    assert prompt(person, id).json() == model.requests[-1].body


@pytest.mark.parametrize("wire", ["openai", "anthropic", "responses"])
def test_only_what_is_new_in_a_request_is_stored(rig, api_client, model):
    id = api_client.start(tools=["lookup"])
    for _ in range(3):
        rig.settle()
        api_client.say(id, "More.")
    assert SentRequest.objects.filter(kept=0).count() == 1
    assert SentRequest.objects.count() == 3


def test_a_fork_keeps_those_of_its_history_when_the_original_is_erased(rig, api_client, person, model):
    id = api_client.start(tools=[])
    rig.settle()
    fork = person.ok("POST", f"/api/threads/{id}/fork", {"at": 2, "text": "More."})["id"]
    rig.settle()
    person.request("DELETE", f"/api/threads/{id}")
    assert prompt(person, fork, 2).json() == model.requests[0].body
    assert prompt(person, fork).json() == model.requests[1].body
    assert prompt(person, id).status_code == 404
    assert not SentRequest.objects.filter(thread=id).exists()


def test_it_is_for_persons_and_for_completions(rig, api_client, person, model):
    id = api_client.start(tools=[])
    assert prompt(person, id).status_code == 404
    rig.settle()
    assert prompt(api_client, id).status_code == 403
    assert prompt(person, id, 1).status_code == 400
    assert prompt(person, id, 99).status_code == 400


@pytest.mark.parametrize("wire", ["openai", "anthropic", "responses"])
def test_the_threads_page_links_to_it_and_shows_it_as_text(rig, api_client, alice, model):
    model.script(call("lookup", {"query": "a"}))
    id = api_client.start("<script>alert(1)</script>", tools=["lookup"])
    rig.settle()
    for seq in (2, 4):
        assert f'href="/threads/{id}/prompt/{seq}"' in alice.get(f"/threads/{id}").text
    assert "&lt;script&gt;alert(1)" in alice.get(f"/threads/{id}/prompt/4").text


def test_a_stored_request_takes_a_fraction_of_what_is_new_in_it(rig, api_client, model):
    id = api_client.start(tools=[])
    rig.settle()
    api_client.say(id, text := secrets.token_hex(2000))
    rig.settle()
    assert len(SentRequest.objects.filter(thread=id).latest("number").rest) < len(text) / 10
    assert text.encode() in prompts.request_for(id, None)
