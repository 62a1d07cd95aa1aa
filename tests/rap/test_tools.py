"""Which tools /rap offers, and how workspaces, rules and `task_read` work through it."""

import json

import jsonschema
import pytest

from lab.models import Graph, Workspace
from tests.support.api import GRAPH, REFUND, cutoff

CRITIC = {"workspace_open", "workspace_close", "graph_read", "graph_check", "task_read", "rap_watch_task"}
LSL = {"lsl_list", "lsl_record", "rap_watch_lsl"}
JOBS = {"firmware_build", "graph_prove", "twin_run", "rap_watch_twin"}
NEURO = CRITIC | LSL | {"graph_run", "neural_release"}
PLAN = NEURO | JOBS | {"graph_propose", "refund", "lookup", "send_mail", "misbehave"}
BENCH = {"instrument_connect", "instrument_read", "instrument_set", "rap_watch_limits"}
FULL = PLAN | BENCH | {"session_acquire", "session_release"}


def toolset(api_client):
    return api_client.ok("GET", "/rap/.well-known/rap-toolset")


def test_the_toolset_has_valid_schemas_and_honest_annotations(runtime, api_client):
    served = toolset(api_client)
    tools = {each["name"]: each for each in served["tools"]}
    assert served["endpoint"] == "https://flowrs.example/rap/invoke"
    assert served["needsMigration"] is False
    for each in tools.values():
        jsonschema.Draft202012Validator.check_schema(each["inputSchema"])
        assert each["description"]
    jsonschema.validate({"workspace": "ws-1", **cutoff(5)}, tools["graph_propose"]["inputSchema"])
    jsonschema.validate({"task": "t", "duration_s": 5}, tools["rap_watch_task"]["inputSchema"])
    assert tools["graph_read"]["inputSchema"]["required"] == ["workspace"]

    def marked(annotation):
        return {name for name, each in tools.items() if each["annotations"][annotation]}

    reads = {"graph_read", "graph_check", "graph_run", "task_read", "rap_watch_task"}
    assert marked("readOnly") == reads | JOBS | {"lsl_list", "rap_watch_lsl"}
    assert marked("destructive") == {"refund", "lookup", "send_mail", "misbehave", "neural_release"}
    assert marked("longRunning") == {"refund", "graph_propose", "neural_release", "rap_watch_task"} | JOBS | LSL


@pytest.mark.parametrize(("profile", "names"), [(None, PLAN), ("critic", CRITIC), ("neuro", NEURO), ("full", FULL)])
def test_a_profile_decides_what_is_listed_and_what_runs(ask, api_client, configure, profile, names):
    configure(FLOWRS_MCP_HTTP_PROFILE=profile)
    assert {each["name"] for each in toolset(api_client)["tools"]} == names
    if "lookup" in names:
        assert ask("lookup") == "Found a."
    else:
        assert ask("lookup").startswith("Error: no tool is named")


def test_a_clients_thread_is_no_way_round_a_narrow_profile(rig, api_client, person, model, configure):
    configure(FLOWRS_MCP_HTTP_PROFILE="critic")
    for starter in (api_client, person):
        starter.start(graph=GRAPH)
        rig.settle()
    of_client, of_person = (set(seen.tools) & PLAN for seen in model.requests)
    assert of_client == {"graph_read", "graph_check"}
    assert of_person == PLAN - CRITIC - LSL - {"rap_watch_twin"} | of_client
    assert api_client.post("/api/threads", {"request": "x", "tools": ["refund"]}).status_code == 400


def test_the_graph_tools_work_in_a_workspace_and_a_proposal_shows_as_a_diff(rig, runtime, person, ask, workspace):
    assert json.loads(ask("graph_run", workspace | {"seconds": 1}))["sinks"]["out"]["samples"] == 1000
    assert "smooth" in ask("graph_propose", workspace | cutoff(9000))
    first, second = (runtime.invoke("graph_propose", workspace | cutoff(hz)) for hz in (5, 6))
    rig.settle()
    graph = person.items()[0]["shown"]["graph"]
    assert person.request("DELETE", f"/api/graphs/{graph}").status_code == 409
    by_cutoff = sorted(person.items(), key=lambda item: item["shown"]["changes"][0]["after"])
    assert [person.decide(item).status_code for item in by_cutoff] == [200, 409]
    rig.settle()

    diff, line = runtime.messages(first)[0]["display_as"]
    changed = [text.split() for text in diff["content"]["patch"].splitlines()[2:] if text[0] in "+-"]
    assert diff["type"] == "diff"
    assert changed == [["-", '"cutoff_hz":', "20"], ["+", '"cutoff_hz":', "5"]]
    assert line["type"] == "text"
    assert "version 2" in line["content"]
    assert "stale" in runtime.text(second)
    assert json.loads(ask("graph_read", workspace))["document"]["nodes"]["smooth"]["cutoff_hz"] == 5


def test_a_workspace_opens_on_a_stored_graph_or_an_empty_one_that_goes_with_it(ask, api_client):
    stored = api_client.ok("POST", "/api/graphs", {"document": GRAPH})["id"]
    opened = [json.loads(ask("workspace_open", arguments)) for arguments in ({"graph": stored}, None)]
    read = [json.loads(ask("graph_read", {"workspace": each["workspace"]}))["document"] for each in opened]
    assert opened[0]["graph"] == stored
    assert read[0] == GRAPH
    assert read[1]["nodes"] == {}
    for each in opened:
        ask("workspace_close", {"workspace": each["workspace"]})
    assert [graph.id for graph in Graph.objects.all()] == [stored]
    assert Workspace.objects.count() == 0


def test_a_workspace_survives_a_restart_and_ends_after_a_day_unused(rig, ask, workspace):
    for _ in range(2):
        rig.pass_time(hours=23)
        rig.crash()
        rig.run_periodic_jobs()
        assert json.loads(ask("graph_check", workspace))["ok"]
    rig.pass_time(days=1)
    assert "none is open" in ask("graph_check", workspace)
    rig.run_periodic_jobs()
    assert not Workspace.objects.exists()


def test_a_resent_open_makes_one_workspace_and_one_overtaken_by_a_close_makes_none(rig, runtime):
    runtime.invoke("workspace_open")
    rig.run_slices()
    rig.run_operation()
    rig.crash()
    rig.settle()
    assert Workspace.objects.count() == 1
    assert Graph.objects.count() == 1
    runtime.invoke("workspace_open")
    rig.run_slices()
    runtime.close()
    rig.settle()
    assert Workspace.objects.count() == 0
    assert Graph.objects.count() == 0


def test_task_read_gives_the_result_until_it_is_delivered(rig, runtime, receiver, person, ask):
    runtime.invoke("refund", REFUND)
    rig.settle()
    task = {"task": person.item()["task"]}
    assert json.loads(ask("task_read", task)) == task | {
        "state": "waiting",
        "phase": "awaiting_approval",
        "kind": "invocation",
    }
    receiver.script(503)
    person.approve()
    rig.settle()
    assert json.loads(ask("task_read", task))["result"] == "Refunded 250 on A-17."
    rig.pass_time(seconds=10)
    rig.settle()
    assert json.loads(ask("task_read", task)).keys() & {"result", "erased"} == {"erased"}


def test_a_rule_gates_a_call_as_it_does_in_a_thread(rig, runtime, person, ask, tool_host):
    def pay(cents: int):
        return "Paid."

    tool_host.offer(pay, approval=lambda cents: cents > 100)
    assert ask("pay", {"cents": 5}) == "Paid."
    runtime.invoke("pay", {"cents": 6})
    rig.run_slices()
    rig.crash()
    runtime.invoke("pay", {"cents": 500})
    rig.settle()
    assert sorted(item["arguments"]["cents"] for item in person.items()) == [6, 500]


def test_invocations_and_subscriptions_show_in_admin_without_their_content(rig, runtime, admin_client):
    runtime.invoke(
        "rap_watch_task", {"call": runtime.invoke("refund", REFUND, callback_url=runtime.receiver.url + "/s3cret")}
    )
    rig.settle()
    task = json.loads(runtime.receiver.bodies[0]["text"])["subscription"]
    for model in ("invocation", "subscription"):
        for path in ("", f"?q={task}", f"{task}/change/"):
            page = admin_client.get(f"/admin/rap/{model}/{path}").text
            assert task in page
            assert "rap_watch_task" in page
            assert "s3cret" not in page
