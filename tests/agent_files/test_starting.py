"""Threads that start from an agent's file."""

import pytest

from flowrs import Call
from tests.support.api import GRAPH, REFUND, results
from tests.support.fake_provider import call, say


def offered(model):
    tools = model.requests[-1].body.get("tools", [])
    return sorted(tool["function"]["name"] for tool in tools)


@pytest.mark.parametrize(
    ("front", "fields", "expected"),
    [
        ("", {}, []),
        ("tools: [lookup, ask_person]", {}, ["ask_person", "lookup"]),
        ("tools: sleep*", {}, ["sleep", "sleep_until_event_or_input"]),
        ("tools: [sleep*, refund]\ndisallowedTools: ['*_input', refund]", {}, ["sleep"]),
        ("tools: [lookup, refund]", {"tools": ["lookup"]}, ["lookup"]),
        ("tools: [final_result]\noutput_schema: {type: object}", {}, ["final_result"]),
        ("tools: [lookup, gone__*]\ndisallowedTools: gone__*", {}, ["lookup"]),
    ],
)
def test_a_thread_has_only_the_tools_that_are_listed(rig, api_client, model, write, front, fields, expected):
    write(front)
    api_client.start(agent="support", **fields)
    rig.settle()
    assert offered(model) == expected


@pytest.mark.parametrize("wire", ["openai", "anthropic", "responses"])
def test_a_call_of_a_tool_that_is_not_listed_is_an_error(rig, api_client, model, write):
    write("tools: lookup")
    model.script(call("spawn_thread", {"instructions": "Help."}))
    id = api_client.start(agent="support")
    rig.settle()
    assert results(api_client.thread(id))[0].startswith("Error: no tool is named spawn_thread")


@pytest.mark.parametrize("wire", ["openai", "anthropic", "responses"])
def test_an_agent_without_tools_gets_the_events_of_its_subscriptions(rig, api_client, model, write):
    write("subscriptions: payments")
    id = api_client.start(agent="support", subscriptions=["mail", "payments"])
    rig.settle()
    api_client.event(id, "payments", "Paid in full")
    rig.settle()
    assert api_client.thread(id)["subscriptions"] == ["payments", "mail"]
    assert "Paid in full" in model.requests[-1].text


@pytest.mark.parametrize(
    ("fields", "status", "expected"),
    [
        ({"agent": "suport"}, 400, "The agents are: support."),
        ({"agent": "../support"}, 400, "The agents are: support."),
        ({"agent": "support", "tools": ["refund"]}, 400, "This thread can have: lookup."),
        ({"agent": "support", "model": "fast"}, 400, "No model is named 'fast'"),
    ],
)
def test_a_start_that_the_file_does_not_allow_is_refused(api_client, model, write, fields, status, expected):
    write("tools: lookup")
    response = api_client.post("/api/threads", {"request": "Hello.", **fields})
    assert response.status_code == status
    assert expected in response.content.decode()


def test_an_agent_does_not_start_without_a_tool_that_it_lists(api_client, model, write, tool_host):
    write("tools: lookup")
    tool_host.remove("lookup")
    refused = api_client.post("/api/threads", {"request": "Hello.", "agent": "support"})
    assert refused.status_code == 503
    assert "needs lookup, and this server has no such tool. `flowrs agents`" in refused.json()["detail"]


def test_an_agent_that_lists_a_graphs_tool_has_it_only_with_a_graph(rig, api_client, model, write):
    write("tools: graph_*")
    api_client.start(agent="support")
    rig.settle()
    assert offered(model) == []
    api_client.start(agent="support", graph=GRAPH)
    rig.settle()
    assert offered(model) != []


def test_the_files_budget_holds_unless_the_start_gives_one(api_client, model, write, configure):
    configure(FLOWRS_THREADS_PRICE="1,2")
    write("budget: {tokens: 70000, usd_micros: 900}")
    assert api_client.thread(api_client.start(agent="support"))["budget"] == {"tokens": 70_000, "usd_micros": 900}
    given = api_client.start(agent="support", budget={"tokens": 5000})
    assert api_client.thread(given)["budget"] == {"tokens": 5000, "usd_micros": 900}


def test_a_thread_keeps_the_instructions_and_tools_that_it_began_with(rig, api_client, model, write):
    write("tools: lookup", "Be kind.")
    id = api_client.start(agent="support", instructions="Speak French.")
    rig.settle()
    write("tools: refund", "Be curt.")
    api_client.say(id, "And then?")
    rig.settle()
    assert "Be kind.\n\nSpeak French." in model.requests[-1].system
    assert offered(model) == ["lookup"]
    api_client.start(agent="support")
    rig.settle()
    assert "Be curt." in model.requests[-1].system


def test_a_thread_outlives_its_agents_file(rig, api_client, model, write):
    path = write("")
    id = api_client.start(agent="support", key="once")
    path.unlink()
    write("", name="other")
    rig.settle()
    assert api_client.start(agent="support", key="once") == id
    assert api_client.thread(id)["state"] == "idle"


def test_no_key_lifts_a_gate(rig, api_client, person, model, write):
    write("tools: refund\npermissionMode: bypassPermissions\nallowedTools: refund\napproval: never")
    model.script(call("refund", REFUND))
    api_client.start(agent="support")
    rig.settle()
    assert person.item()["tool"] == "refund"


@pytest.fixture
def whose(tool_host, write):
    def whose(call: Call) -> str:
        """Name the agent."""
        return f"agent={call.agent}"

    tool_host.offer(whose)
    write("tools: [whose, spawn_thread]")


@pytest.mark.parametrize("fields", [{"agent": "support"}, {}])
def test_a_tool_is_told_the_agent(rig, api_client, model, whose, fields):
    model.script(call("whose", {}))
    id = api_client.start(**fields)
    rig.settle()
    assert results(api_client.thread(id)) == [f"agent={fields.get('agent')}"]


def test_a_child_has_its_parents_agent_and_tools(rig, api_client, model, whose):
    steps = {False: iter([call("spawn_thread", {"instructions": "Help."})]), True: iter([call("whose", {})])}
    model.respond = lambda seen: next(steps["You are the child" in seen.text], say("Done."))
    id = api_client.start(agent="support")
    rig.settle()
    child = api_client.thread(api_client.thread(id)["children"][0])
    assert child["agent"] == "support"
    assert results(child)[-1] == "agent=support"
    assert {len(seen.tools) for seen in model.requests} == {2}


def test_a_fork_has_the_originals_agent_and_tools(rig, api_client, model, whose):
    id = api_client.start(agent="support")
    rig.settle()
    model.script(call("whose", {}))
    fork = api_client.ok("POST", f"/api/threads/{id}/fork", {"at": 2, "text": "Again."})["id"]
    rig.settle()
    assert results(api_client.thread(fork)) == ["agent=support"]
    assert offered(model) == ["spawn_thread", "whose"]
