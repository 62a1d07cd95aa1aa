"""Typed results."""

import pytest

from tests.support import tools
from tests.support.api import entries, results
from tests.support.fake_provider import call, say
from threads.machine import limits

SCHEMA = {
    "type": "object",
    "properties": {"solved": {"type": "boolean"}, "order": {"type": "string", "pattern": "^A-[0-9]+$"}},
    "required": ["solved"],
}


def result(**value):
    return call("final_result", value)


@pytest.mark.parametrize("wire", ["openai", "anthropic", "responses"])
def test_a_result_ends_the_work_with_no_further_completion_and_later_words_need_a_new_one(rig, api_client, model):
    model.script(result(solved=False), say("Now it is."), result(solved=True))
    id = api_client.start(output_schema=SCHEMA, tools=[])
    assert api_client.thread(id)["result"] is None
    rig.settle()
    assert api_client.thread(id)["state"] == "idle"
    assert api_client.thread(id)["result"] == {"solved": False}
    assert [seen.tools for seen in model.requests] == [["final_result"]]
    api_client.say(id, "Look again.")
    assert api_client.thread(id)["result"] is None
    rig.until_a_completion_is_out()
    assert api_client.thread(id)["result"] is None
    rig.settle()
    assert api_client.thread(id)["result"] == {"solved": True}


@pytest.mark.parametrize(
    ("value", "named"), [({}, "solved"), ({"solved": "yes"}, "boolean"), ({"solved": True, "order": "17"}, "order")]
)
def test_an_invalid_result_is_an_error_that_the_model_can_fix(rig, api_client, model, value, named):
    model.script(result(**value), result(solved=True))
    id = api_client.start(output_schema=SCHEMA)
    rig.settle()
    assert results(api_client.thread(id))[0].startswith("Error: ")
    assert named in results(api_client.thread(id))[0]
    assert api_client.thread(id)["result"] == {"solved": True}


def test_a_model_that_gives_none_is_reminded_and_then_a_person_is_asked(rig, api_client, person, model):
    id = api_client.start(output_schema=SCHEMA)
    rig.settle()
    assert len(model.requests) == 1 + limits.REMINDERS
    assert "final_result" in person.item()["detail"]
    model.script(result(solved=True))
    person.approve()
    rig.settle()
    assert api_client.thread(id)["result"] == {"solved": True}


def test_a_thread_that_still_waits_is_not_reminded(rig, api_client, model):
    api_client.start(output_schema=SCHEMA, subscriptions=["bench"])
    rig.settle()
    assert len(model.requests) == 1


def test_it_cannot_close_before_it_has_given_one(rig, api_client, model):
    model.script(call("close_thread", {}), result(solved=True))
    id = api_client.start(output_schema=SCHEMA)
    rig.settle()
    assert "no result" in results(api_client.thread(id))[0]


def test_words_that_arrive_while_it_writes_its_result_are_answered_too(rig, api_client, model):
    model.script(result(solved=True), result(solved=False))
    id = api_client.start(output_schema=SCHEMA)
    rig.until_a_completion_is_out()
    api_client.say(id, "It broke again.")
    rig.settle()
    assert api_client.thread(id)["result"] == {"solved": False}


def test_a_child_cannot_give_the_result(rig, api_client, model):
    def respond(seen):
        if "You are the child" in seen.text:
            return say("Counted.") if "only the first thread" in seen.text else result(solved=False)
        return result(solved=True) if "Counted." in seen.text else say("Waiting.")

    model.respond = respond
    model.script(call("spawn_thread", {"instructions": "Count."}))
    id = api_client.start(output_schema=SCHEMA)
    rig.settle()
    assert api_client.thread(id)["result"] == {"solved": True}
    assert entries(api_client.thread(id), "note") == []


def test_without_a_schema_there_is_no_such_tool(rig, api_client, model):
    model.script(result(solved=True))
    id = api_client.start()
    rig.settle()
    assert "no tool is named final_result" in results(api_client.thread(id))[0]
    assert api_client.thread(id)["result"] is None


def test_a_fork_has_the_result_of_its_own_history(rig, api_client, model):
    model.script(result(solved=True), result(solved=False))
    id = api_client.start(output_schema=SCHEMA)
    rig.settle()
    before, after = (api_client.ok("POST", f"/api/threads/{id}/fork", {"at": at})["id"] for at in (1, 3))
    rig.settle()
    assert api_client.thread(before)["result"] == {"solved": False}
    assert api_client.thread(after)["result"] == {"solved": True}
    assert len(model.requests) == 2


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"type": "array"}, "of an object"),
        ({"properties": {"a": {"type": "text"}}}, "properties.a.type"),
        ({"properties": {"a": {"pattern": "("}}}, "regex"),
        ({"properties": {"a": {"$ref": "http://127.0.0.1:9/a"}}}, "leads nowhere"),
        ({"title": "T", "properties": {"a": {"$ref": "#/title"}}}, "leads nowhere"),
        ({"patternProperties": {"a": {}}}, "patternProperties"),
        ({"description": "x" * 40_000}, "at most"),
    ],
)
def test_a_schema_that_cannot_be_used_is_refused(api_client, schema, cause):
    refusal = api_client.post("/api/threads", {"request": "Hi.", "output_schema": schema})
    assert refusal.status_code == 400
    assert cause in refusal.json()["detail"]


@pytest.mark.parametrize("inner", [{"pattern": "^(a|aa)+$"}, {"$ref": "#/properties/a"}], ids=["pattern", "circle"])
def test_a_check_that_would_never_end_is_an_error_result(rig, api_client, model, inner):
    model.script(result(a="a" * 200 + "!"))
    id = api_client.start(output_schema={"properties": {"a": inner}})
    rig.settle()
    assert "cannot be checked" in results(api_client.thread(id))[0]


def test_a_call_beside_the_result_runs_first(rig, api_client, model):
    model.script(call("final_result", {"solved": False}, also=[("lookup", {"query": "a"})]), result(solved=True))
    id = api_client.start(output_schema=SCHEMA)
    rig.settle()
    assert [run["tool"] for run in tools.runs()] == ["lookup"]
    assert api_client.thread(id)["result"] == {"solved": True}


def test_a_fork_that_owes_its_result_goes_on(rig, api_client, person, model):
    id = api_client.start(output_schema=SCHEMA, tools=[])
    rig.settle()
    model.script(result(solved=True))
    fork = person.ok("POST", f"/api/threads/{id}/fork", {"at": 3})["id"]
    rig.settle()
    assert api_client.thread(fork)["result"] == {"solved": True}
