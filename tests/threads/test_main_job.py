import json

import pytest

from tests.support.api import GRAPH, cutoff, entries, results, waits
from tests.support.fake_provider import call, say


@pytest.mark.parametrize("wire", ["openai", "anthropic", "responses"])
def test_a_thread_reads_runs_proposes_waits_and_goes_on(rig, api_client, person, model):
    model.script(call("graph_read", {}), call("graph_run", {"seconds": 1}), call("graph_propose", cutoff(10)))
    id = api_client.start("Smooth it.", graph=GRAPH)
    rig.settle()

    thread, item = api_client.thread(id), person.item()
    assert thread["state"] == "waiting"
    assert waits(thread) == ["person"]
    assert thread["waiting_on"][0]["item"] == item["id"]
    assert item["kind"] == "approval"
    assert item["thread"] == id
    assert item["tool"] == "graph_propose"
    assert item["arguments"] == cutoff(10)
    read, ran = map(json.loads, results(thread))
    assert read["document"] == GRAPH
    assert ran["sinks"]["out"]["samples"] == 1000
    assert len(results(thread)[1]) < 500
    assert api_client.ok("GET", f"/api/graphs/{thread['graph']}")["version"] == 1

    model.script(say("It is smoother now."))
    assert person.approve(item)["decided_by"] == "person"
    graph = api_client.ok("GET", f"/api/graphs/{thread['graph']}")
    assert graph["version"] == 2
    assert graph["document"]["nodes"]["smooth"]["cutoff_hz"] == 10
    rig.settle()

    thread = api_client.thread(id)
    assert thread["state"] == "idle"
    assert thread["reply"] == "It is smoother now."
    assert thread["waiting_on"] == []
    assert "version 2" in model.requests[-1].last.text
    assert [entry["seq"] for entry in thread["history"]] == list(range(1, 10))
    assert entries(thread, "decision")[0]["by"] == "person"
    assert thread["spent"]["tokens"] == model.billed


def test_an_idle_root_takes_more_words(rig, api_client, model):
    model.script(say("One."), say("Two."))
    id = api_client.start()
    rig.settle()
    api_client.say(id, "Again.")
    assert api_client.thread(id)["state"] == "ready"
    rig.settle()
    assert api_client.thread(id)["reply"] == "Two."
    assert [message.text for message in model.requests[1].messages] == ["Do the job.", "One.", "Again."]


def test_with_no_model_a_thread_waits_for_one(rig, api_client, fake, configure):
    id = api_client.start()
    rig.settle()
    rig.run_periodic_jobs()
    assert waits(api_client.thread(id)) == ["model"]
    assert not rig.claim()

    configure(**fake.env("openai"))
    rig.run_periodic_jobs()
    rig.settle()
    assert api_client.thread(id)["reply"] == "Done."


@pytest.mark.slow
@pytest.mark.parametrize("events", ["call", "text"])
def test_the_simulated_model_works_from_its_results_and_says_what_it_is(rig, api_client, person, configure, events):
    configure(FLOWRS_THREADS_MODEL="simulated", FLOWRS_THREADS_EVENTS=events)
    id = api_client.start(graph=GRAPH)
    rig.settle()
    peak = json.loads(results(api_client.thread(id))[2])["sinks"]["out"]["max"]
    assert "from 20 Hz to 10 Hz" in person.item()["arguments"]["reason"]
    assert f"to {peak}," in person.item()["arguments"]["reason"]

    api_client.say(id, "Any news?")
    rig.settle()
    assert "still waiting" in api_client.thread(id)["reply"]
    person.decide(person.item(), "reject", text="Too slow.")
    rig.settle()
    assert api_client.thread(id)["reply"].startswith("(Simulated model) I have left the graph")
    assert api_client.thread(id)["reply"].endswith("Too slow.")

    api_client.say(id, "Try again.")
    rig.settle()
    person.approve()
    rig.settle()
    assert "version 2" in api_client.thread(id)["reply"]


def test_a_thread_is_offered_only_the_tools_it_was_started_with(rig, api_client, model):
    model.script(call("send_mail", {"to": "a"}))
    id = api_client.start(tools=["lookup"], instructions="Be terse.")
    rig.settle()
    assert model.requests[0].tools == ["lookup"]
    assert model.requests[0].system.endswith("Be terse.")
    assert results(api_client.thread(id)) == ["Error: no tool is named send_mail. Yours are: lookup."]


def test_graph_tools_need_a_graph(rig, api_client, model):
    api_client.start()
    rig.settle()
    assert not [name for name in model.requests[0].tools if name.startswith("graph_")]
    refused = api_client.post("/api/threads", {"request": "x", "tools": ["graph_read"]})
    assert refused.status_code == 400
    assert "needs a graph" in refused.json()["detail"]


@pytest.mark.parametrize("tool", ["graph_check", "graph_run", "graph_propose"])
def test_a_patch_that_fails_its_check_names_the_node_and_files_nothing(rig, api_client, person, model, tool):
    more = {"graph_check": {}, "graph_run": {"seconds": 1}, "graph_propose": {"reason": "x"}}[tool]
    model.script(call(tool, {"patch": {"nodes": {"smooth": {"in": "wav"}}}, **more}))
    id = api_client.start(graph=GRAPH)
    rig.settle()
    (error,) = results(api_client.thread(id))
    assert error.startswith("Error: ")
    assert "smooth" in error
    assert "wav" in error
    assert "wave" in error
    assert person.items("all") == []
