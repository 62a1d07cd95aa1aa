import pytest

from tests.support.api import REFUND, waits
from tests.support.fake_provider import call, say
from tests.support.tools import runs

THOUSAND = {"input": 900, "output": 100}


@pytest.fixture
def spent(rig, api_client, model):
    """A thread whose first completion asked for a call and used its whole budget."""
    model.script(call("send_mail", {"to": "a"}, usage=THOUSAND), say("Sent.", usage=THOUSAND))
    id = api_client.start(budget={"tokens": 1000})
    rig.settle()
    return id


def test_a_spent_budget_keeps_the_next_call_until_a_person_raises_it(rig, api_client, person, model, spent):
    item = person.item()
    assert item["kind"] == "budget"
    assert waits(api_client.thread(spent)) == ["person"]
    assert runs() == []
    assert len(model.requests) == 1
    assert api_client.decide(item).status_code == 403
    person.approve(item)
    person.approve(item)
    rig.settle()
    thread = api_client.thread(spent)
    assert thread["budget"]["tokens"] == 2000
    assert thread["spent"]["tokens"] == 2000
    assert thread["reply"] == "Sent."
    assert len(runs()) == 1
    assert person.items() == []


def test_a_raise_names_the_new_total_which_must_leave_room(rig, api_client, person, spent):
    refused = person.decide(person.item(), budget={"tokens": 1000})
    assert refused.status_code == 400
    assert "1000 already spent" in refused.json()["detail"]
    assert person.decide(person.item(), budget={"usd_micros": 5}).status_code == 400
    person.approve(budget={"tokens": 5000})
    assert api_client.thread(spent)["budget"] == {"tokens": 5000, "usd_micros": None}


def test_rejecting_a_raise_closes_the_thread(rig, api_client, person, spent):
    assert person.decide(person.item(), "reject").json()["state"] == "rejected"
    rig.settle()
    assert api_client.thread(spent)["state"] == "closed"
    assert runs() == []


def test_words_that_come_while_the_budget_is_spent_are_read_after_the_raise(rig, api_client, person, model, spent):
    api_client.say(spent, "And copy me.")
    rig.settle()
    assert len(model.requests) == 1
    person.approve(budget={"tokens": 100_000}, text="Be quick.")
    rig.settle()
    assert "And copy me." in model.requests[-1].text
    assert "Be quick." in model.requests[-1].text


def test_an_approved_call_waits_for_the_raise_too(rig, api_client, person, model):
    model.script(call("refund", REFUND, usage=THOUSAND), say("Waiting.", usage=THOUSAND))
    id = api_client.start(budget={"tokens": 1500})
    rig.settle()
    api_client.say(id, "Well?")
    rig.settle()
    person.approve()
    rig.settle()
    assert person.item()["kind"] == "budget"
    assert runs() == []
    person.approve()
    rig.settle()
    assert [run["approved_by"] for run in runs()] == ["person"]


def test_dollars_are_metered_and_stop_a_thread(rig, api_client, person, model, configure):
    configure(FLOWRS_THREADS_PRICE="3,15")
    model.script(call("lookup", {"query": "a"}, usage=THOUSAND))
    id = api_client.start(budget={"usd_micros": 4000})
    rig.settle()
    assert api_client.thread(id)["spent"] == {"tokens": 1000, "usd_micros": 900 * 3 + 100 * 15}
    person.approve()
    assert api_client.thread(id)["budget"] == {"tokens": 400_000, "usd_micros": 8000}


def test_an_unknown_price_is_null_and_refuses_a_dollar_budget(rig, api_client, model):
    id = api_client.start()
    assert api_client.thread(id)["spent"] == {"tokens": 0, "usd_micros": None}
    rig.settle()
    assert api_client.thread(id)["spent"]["usd_micros"] is None
    refused = api_client.post("/api/threads", {"request": "x", "budget": {"usd_micros": 5}})
    assert refused.status_code == 400
    assert "FLOWRS_THREADS_PRICE" in refused.json()["detail"]


def test_a_dollar_budget_does_not_go_unmetered_when_the_price_is_lost(rig, api_client, person, model, configure):
    configure(FLOWRS_THREADS_PRICE="3,15")
    api_client.start(budget={"usd_micros": 4000})
    configure(FLOWRS_THREADS_PRICE=None)
    rig.settle()
    assert "FLOWRS_THREADS_PRICE" in person.item()["detail"]
    assert model.requests == []


def test_only_a_person_starts_a_thread_past_the_limit_for_clients(api_client, person):
    large = {"request": "x", "budget": {"tokens": 2_000_001}}
    assert api_client.post("/api/threads", large).status_code == 403
    assert person.post("/api/threads", large).status_code == 201


def test_a_client_starts_nothing_more_on_a_day_that_it_has_spent(rig, api_client, person, configure, spent):
    configure(FLOWRS_THREADS_AGENT_DAILY_BUDGET=1000)
    person.request("DELETE", f"/api/threads/{spent}")
    refused = api_client.post("/api/threads", {"request": "x"})
    assert refused.status_code == 429
    assert 0 < int(refused["Retry-After"]) <= 86_400
    person.start()
    rig.pass_time(days=1)
    api_client.start()


def test_approving_with_no_total_is_enough_to_go_on_after_a_large_overshoot(rig, api_client, person, model):
    model.script(call("lookup", {"query": "a"}, usage={"input": 4900, "output": 100}))
    id = api_client.start(budget={"tokens": 1000})
    rig.settle()
    person.approve()
    assert api_client.thread(id)["budget"]["tokens"] == 6000
