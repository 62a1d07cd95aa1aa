"""Several models: falling back in order, and one backoff and one item for a model that is down."""

import pytest

from journal.models import Mission
from tests.support.api import entries, waits
from tests.support.fake_provider import FakeProvider, call, drop, fail, say
from tests.support.fake_provider.server import KEY, MODEL
from tests.support.rig import is_a_completion
from threads import outages
from threads.machine import limits
from threads.models import SentRequest


@pytest.fixture
def fast(model, wire, configure, tmp_path):
    """A second provider, named `fast`, whose model has the same name and format as the default's."""
    with FakeProvider(window=16_000) as fast:
        api, url = ("anthropic", fast.anthropic_url) if wire == "anthropic" else ("chat", fast.openai_url)
        table = f'endpoint = "{url}"\napi = "{api}"\nmodel = "{MODEL}"\napi_key = "{KEY}-2"\nprice = [1, 2]'
        (tmp_path / "models.toml").write_text(f"[fast]\n{table}")
        configure(FLOWRS_MODELS=tmp_path / "models.toml", FLOWRS_THREADS_MODEL=MODEL, FLOWRS_THREADS_PRICE="100,200")
        yield fast
    assert not fast.violations


def go_on(rig, seconds, step=5):
    for _ in range(seconds // step):
        rig.pass_time(seconds=step)
        outages.follow_outages()
        rig.settle()


def start_many(api_client, count=10, **fields):
    return [api_client.start(tools=[], **fields) for _ in range(count)]


def test_each_model_has_its_own_window_price_and_key(rig, api_client, model, fast):
    fast.script(say("Quick.", usage={"input": 100, "output": 10}))
    id = api_client.start(model="fast")
    rig.settle()
    assert api_client.thread(id)["model"] == "fast"
    assert api_client.thread(id)["spent"] == {"tokens": 110, "usd_micros": 120}
    assert fast.requests[0].max_output == 4000
    assert fast.requests[0].headers["authorization"] == f"Bearer {KEY}-2"
    assert model.requests == []


def test_an_unknown_model_is_refused_by_name(api_client, fast):
    refusal = api_client.post("/api/threads", {"request": "Hi.", "model": ["fast", "fats"]})
    assert refusal.status_code == 400
    assert "'fats'" in refusal.json()["detail"]


@pytest.mark.parametrize("failure", [fail(503), fail(429, retry_after=60), fail(401), fail(402)], ids=str)
def test_a_thread_falls_back_at_once(rig, api_client, model, fast, failure):
    fast.script(failure)
    id = api_client.start(model=["fast", "default"])
    rig.settle()
    assert api_client.thread(id)["reply"] == "Done."
    assert api_client.thread(id)["model"] == "default"
    assert api_client.thread(id)["spent"]["tokens"] == model.billed


def test_a_request_that_is_refused_for_its_content_goes_to_no_other_model(rig, api_client, person, model, fast):
    fast.script(fail(400))
    api_client.start(model=["fast", "default"])
    rig.settle()
    assert "in FLOWRS_MODELS" in person.item()["detail"]
    assert model.requests == []


def test_a_completion_that_was_cut_off_is_charged_at_its_own_price_beside_the_fallbacks(rig, api_client, model, fast):
    fast.script(drop())
    model.script(say("Done.", usage={"input": 100, "output": 10}))
    id = api_client.start(model=["fast", "default"], tools=[])
    rig.settle()
    thread = api_client.thread(id)
    lost = entries(thread, "note")[0]["cost"]
    assert lost["tokens"] > fast.billed
    assert lost["usd_micros"] == lost["tokens"] + 4000
    assert thread["spent"] == {"tokens": lost["tokens"] + 110, "usd_micros": lost["usd_micros"] + 12_000}
    assert Mission.objects.get().reserved_tokens == 0


@pytest.mark.parametrize("wire", ["anthropic"])
def test_signed_reasoning_goes_back_only_to_the_provider_that_signed_it(rig, api_client, model, fast):
    fast.script(call("lookup", {"query": "a"}), fail(503))
    id = api_client.start(model=["fast", "default"])
    rig.settle()
    api_client.say(id, "More.")
    rig.settle()
    assert "signature" not in str(model.requests[0].body)
    assert str(fast.requests[-1].body).count("'signature'") == 1


def test_a_model_that_is_down_is_passed_over_and_used_again_when_it_is_back(rig, api_client, person, model, fast):
    rig.stop_the_clock()
    fast.respond = lambda seen: fail(503)
    for _ in range(8):
        api_client.start(model=["fast", "default"], tools=[])
        rig.settle()
    assert len(fast.requests) == outages.DOWN_AFTER
    assert len(model.requests) == 8
    go_on(rig, 20)
    assert "The model fast has been down" in person.item()["detail"]
    fast.respond = lambda seen: say("Back.")
    id = api_client.start(model=["fast", "default"])
    rig.settle()
    assert api_client.thread(id)["reply"] == "Back."
    assert person.items() == []


def test_threads_share_one_backoff_and_one_item_and_all_go_on_by_themselves(rig, api_client, person, model):
    model.respond = lambda seen: fail(503, "Kept busy by order A-17.")
    ids = start_many(api_client)
    rig.settle()
    go_on(rig, 600, step=30)
    assert len(model.requests) <= 10 + 20
    item = person.item()
    assert item["kind"] == "trouble"
    assert {tuple(waits(api_client.thread(id))) for id in ids} == {("model",)}
    assert max(len(entries(api_client.thread(id), "note")) for id in ids) <= 2
    model.respond = lambda seen: say("Back.")
    go_on(rig, outages.MAX_WAIT_S + 5)
    assert {api_client.thread(id)["reply"] for id in ids} == {"Back."}
    assert sum(api_client.thread(id)["spent"]["tokens"] for id in ids) == model.billed
    assert person.items() == []
    assert "503" in item["detail"]
    assert "A-17" not in item["detail"]


def test_an_outage_is_logged_twice_and_its_threads_go_on_in_groups(rig, api_client, model, caplog, monkeypatch):
    monkeypatch.setattr(outages, "GROUP", 3)
    rig.stop_the_clock()
    model.respond = lambda seen: fail(429, retry_after=30)
    ids = start_many(api_client)
    rig.settle()
    model.respond = lambda seen: say("Back.")
    rig.pass_time(seconds=20)
    outages.try_now("default")
    answered = []
    for _ in range(3):
        rig.settle()
        answered.append(sum(api_client.thread(id)["reply"] == "Back." for id in ids))
        rig.pass_time(seconds=outages.GROUP_GAP_S)
    assert answered == [4, 7, 10]
    assert [each.getMessage()[:25] for each in caplog.records] == [
        "The model default is down",
        "The model default is back",
    ]


def test_one_request_at_a_time_finds_out_whether_the_model_is_back(rig, api_client, model):
    model.respond = lambda seen: drop()
    start_many(api_client)
    rig.settle()
    for _ in range(4):
        rig.pass_time(seconds=5)
        outages.follow_outages()
        rig.settle(holding=is_a_completion)
    assert len(rig.operations) == 1


def test_the_wait_that_a_provider_asks_for_holds_every_thread_until_a_person_says_to_try(
    rig, api_client, person, model
):
    model.script(fail(429, retry_after=3600))
    first = api_client.start()
    rig.settle()
    second = api_client.start()
    go_on(rig, 600, step=100)
    assert len(model.requests) == 1
    assert person.decide(person.item(), "reject").status_code == 409
    person.approve()
    rig.settle()
    assert [api_client.thread(id)["reply"] for id in (first, second)] == ["Done.", "Done."]


def test_a_prompt_that_always_fails_holds_up_no_other_thread_and_ends_at_a_person(rig, api_client, person, model):
    model.respond = lambda seen: fail(500) if "Poison" in seen.text else say("Done.")
    poisoned = api_client.start("Poison.", tools=[])
    for _ in range(limits.ATTEMPTS):
        go_on(rig, 900, step=300)
        other = api_client.start(tools=[])
        rig.settle()
        assert api_client.thread(other)["reply"] == "Done."
    assert person.item()["thread"] == poisoned


def test_with_every_model_down_the_first_to_return_is_used(rig, api_client, person, model, fast):
    fast.respond = model.respond = lambda seen: fail(503)
    ids = start_many(api_client, 4, model=["fast", "default"])
    go_on(rig, 40)
    assert len(person.items()) == 2
    model.respond = lambda seen: say("Back.")
    go_on(rig, 20)
    assert {api_client.thread(id)["reply"] for id in ids} == {"Back."}
    assert "fast" in person.item()["detail"]


def test_a_thread_whose_model_has_been_removed_asks_a_person(rig, api_client, person, fast, configure):
    api_client.start(model="fast")
    configure(FLOWRS_MODELS="")
    rig.settle()
    assert "No model is named 'fast'" in person.item()["detail"]


def test_a_dollar_budget_needs_the_price_of_every_model(api_client, fast, configure):
    configure(FLOWRS_THREADS_PRICE="")
    start = {"request": "Hi.", "budget": {"usd_micros": 1000}}
    assert api_client.post("/api/threads", start | {"model": "fast"}).status_code == 201
    assert api_client.post("/api/threads", start | {"model": ["fast", "default"]}).status_code == 400


@pytest.mark.parametrize("wire", ["anthropic"])
def test_a_fork_takes_other_instructions_and_another_model(rig, api_client, model, fast):
    original = api_client.start(instructions="Be curt.")
    rig.settle()
    for change, provider in (({}, model), ({"model": "fast"}, fast)):
        body = {"at": 2, "text": "Again.", "instructions": "Be kind.", **change}
        fork = api_client.ok("POST", f"/api/threads/{original}/fork", body)["id"]
        rig.settle()
        assert api_client.thread(fork)["state"] == "idle"
        assert provider.requests[-1].system.endswith("approval.\n\nBe kind.")


def test_an_item_names_the_settings_of_the_model_that_refused(rig, api_client, person, model, fast):
    fast.script(fail(503))
    model.script(fail(401))
    api_client.start(model=["fast", "default"])
    rig.settle()
    assert "FLOWRS_THREADS_API_KEY" in person.item()["detail"]


def test_attempts_that_leave_no_entry_leave_no_stored_request(rig, api_client, person, model, fast):
    fast.respond = model.respond = lambda seen: fail(503)
    id = api_client.start(model=["fast", "default"], tools=[])
    go_on(rig, 300, step=20)
    model.respond = lambda seen: say("Back.")
    go_on(rig, 80, step=20)
    assert SentRequest.objects.count() == len(api_client.thread(id)["history"]) - 1 < len(fast.requests)
    assert person.get(f"/api/threads/{id}/prompt").json() == model.requests[-1].body


def test_the_item_goes_with_the_only_thread_that_failed(rig, api_client, person, model):
    model.respond = lambda seen: fail(500)
    id = api_client.start(tools=[])
    go_on(rig, 60)
    assert person.item()["thread"] is None
    api_client.close(id)
    rig.run_periodic_jobs()
    assert person.items() == []


def test_a_wrong_key_does_not_file_an_item_for_every_thread(rig, api_client, person, model):
    model.respond = lambda seen: fail(401)
    ids = start_many(api_client)
    go_on(rig, 30)
    assert len(person.items()) == 2
    model.respond = lambda seen: say("Back.")
    go_on(rig, 10)
    assert [api_client.thread(id)["reply"] for id in ids].count("Back.") == 9
