import pytest

from journal.models import Task
from tests.support import tools
from tests.support.api import REFUND, entries, results
from tests.support.fake_provider import FakeProvider, call, say
from threads.models import HistoryRow


@pytest.fixture
def fake():
    with FakeProvider(window=8000) as fake:
        yield fake
    assert not fake.violations


def fork(api, id, at, **fields):
    return api.ok("POST", f"/api/threads/{id}/fork", {"at": at, **fields})["id"]


@pytest.mark.parametrize("wire", ["openai", "anthropic", "responses"])
def test_a_fork_at_any_entry_reruns_no_call_and_carries_no_approval(rig, api_client, person, model):
    model.script(call("send_mail", {"to": "a"}, also=[("lookup", {"query": "a"})]), call("refund", REFUND))
    id = api_client.start(subscriptions=["bench"], budget={"tokens": 2_000_000})
    rig.settle()
    api_client.event(id, "bench", 1)
    rig.settle()
    person.approve()
    rig.settle()
    while not entries(api_client.thread(id), "compaction"):
        api_client.say(id, "Some filler. " * 400)
        rig.settle()
    history = api_client.thread(id)["history"]
    for at in range(1, len(history) + 1):
        copy = fork(api_client, id, at, text="Go on.")
        rig.settle()
        thread = api_client.thread(copy)
        assert thread["history"][:at] == history[:at]
        assert thread["state"] == "idle"
        assert thread["subscriptions"] == []
        assert model.requests[-1].last.text == "Go on."
    assert [run["tool"] for run in tools.runs()] == ["send_mail", "refund"]
    assert person.items() == []


def test_the_same_call_in_a_fork_needs_its_own_approval(rig, api_client, person, model):
    model.script(call("refund", REFUND), call("refund", REFUND))
    id = api_client.start()
    rig.settle()
    first, copy = person.item(), fork(api_client, id, 2)
    rig.settle()
    person.approve(first)
    rig.settle()
    assert len(tools.runs()) == 1
    assert person.item()["thread"] == copy
    assert "forked" in results(api_client.thread(copy))[0]


def test_a_childs_fork_has_its_inherited_history_and_no_parent(rig, api_client, model):
    model.script(call("spawn_thread", {"instructions": "Count."}))
    id = api_client.start("The first words.")
    rig.settle()
    child = api_client.thread(api_client.thread(id)["children"][0])
    assert api_client.post(f"/api/threads/{child['id']}/fork", {"at": 1}).status_code == 400
    copy = fork(api_client, child["id"], child["history"][-1]["seq"], text="More.")
    rig.settle()
    assert model.requests[-1].messages[0].text == "The first words."
    assert api_client.thread(copy)["parent"] is None


def test_a_clients_fork_stays_on_the_budget_even_after_the_original_closes(rig, api_client, person, model):
    model.script(say("Spent.", usage={"input": 900, "output": 100}))
    id = api_client.start(budget={"tokens": 1000})
    rig.settle()
    assert api_client.post(f"/api/threads/{id}/fork", {"at": 1, "budget": {"tokens": 9999}}).status_code == 403
    api_client.close(id)
    copy = fork(api_client, id, 1, key="once")
    rig.settle()
    assert fork(api_client, id, 1, key="once") == copy
    assert len(model.requests) == 1
    assert person.item()["kind"] == "budget"
    own = fork(person, id, 1)
    rig.settle()
    assert api_client.thread(own)["state"] == "idle"
    person.decide(person.item(), "reject")
    assert [api_client.thread(each)["state"] for each in (copy, own)] == ["closed", "idle"]


@pytest.mark.parametrize("end", ["deleted", "expired"])
def test_a_clients_fork_is_erased_with_its_tree(rig, api_client, person, model, end):
    id = api_client.start()
    fork(api_client, id, 1)
    rig.settle()
    if end == "deleted":
        person.request("DELETE", f"/api/threads/{id}")
    else:
        api_client.close(id)
        rig.pass_time(days=31)
        rig.run_periodic_jobs()
    assert Task.objects.live().count() == 0
    assert HistoryRow.objects.count() == 0
