import json
import re

import pytest
from django.core.management import call_command
from django.test import Client

from audit.models import Entry
from flowrs.core.actors import SYSTEM
from flowrs.core.errors import ApiError
from review import tokens
from review.models import AgentToken
from tests.support.api import GRAPH, REFUND, Api, results
from tests.support.factories import GraphFactory, UserFactory
from tests.support.fake_provider import call
from tests.support.runtime import Runtime


@pytest.fixture
def ada(rig):
    return Api(tokens.issue_token("ada", actor=SYSTEM))


@pytest.fixture
def bo(rig):
    return Api(tokens.issue_token("bo", actor=SYSTEM))


def test_a_token_is_kept_as_a_digest_and_stops_at_once(rig, capsys):
    def run(*arguments):
        call_command("token", *arguments)
        return capsys.readouterr().out.strip()

    first = run("add", "ada")
    id = Api(first).start()
    assert first not in str(list(AgentToken.objects.values())) + str(list(Entry.objects.values()))
    second = run("rotate", "ada")
    assert Api(first).get(f"/api/threads/{id}").status_code == 401
    assert Api(second).get(f"/api/threads/{id}").status_code == 200
    run("revoke", "ada")
    assert Api(second).get("/api/threads").status_code == 401
    assert run("list").split()[:2] == ["ada", "revoked"]
    for arguments in (("add", "ada"), ("add", "No:Good"), ("revoke", "nobody")):
        with pytest.raises(ApiError):
            run(*arguments)


@pytest.mark.parametrize(("role", "status"), [("admin", 200), ("auditor", 403)])
def test_only_an_admin_issues_and_revokes_tokens(rig, role, status):
    client = Client()
    client.force_login(UserFactory(role=role))
    response = client.post("/admin/review/agenttoken/issue/", {"name": "ada"}, follow=True)
    assert response.status_code == status
    if status == 200:
        ada = Api(re.search(r"flowrs_[\w-]{43}", response.text)[0])
        assert ada.get("/api/threads").status_code == 200
        client.post("/admin/review/agenttoken/", {"action": "revoke", "_selected_action": "ada"})
        assert ada.get("/api/threads").status_code == 401


def test_each_client_sees_only_its_own_work(rig, ada, bo, api_client, person, model):
    model.script(call("refund", REFUND))
    id = ada.start(graph=GRAPH, key="same")
    rig.settle()
    graph = ada.thread(id)["graph"]
    for method, path, body in [
        *(("GET", path, None) for path in (f"threads/{id}", f"threads/{id}/events", f"tasks/{id}", f"graphs/{graph}")),
        ("POST", f"threads/{id}/input", {"text": "Hello."}),
        ("POST", f"threads/{id}/fork", {"at": 1}),
        ("POST", f"threads/{id}/close", None),
        ("POST", f"tasks/{id}/cancel", None),
        ("POST", "threads", {"request": "x", "graph": graph}),
    ]:
        assert bo.request(method, f"/api/{path}", body).status_code == 404, path
    for path in ("threads", "tasks", "graphs"):
        assert bo.ok("GET", f"/api/{path}")["results"] == [], path
    both = Client().get(
        f"/api/threads/{id}", headers=api_client.headers | {"x-flowrs-agent-token": bo.headers["Authorization"][7:]}
    )
    assert both.status_code == 404
    assert api_client.thread(id)["owner"] == "agent:ada"
    assert bo.start(key="same") != id
    assert ada.decide(person.item()).status_code == 403
    person.approve()
    ada.close(id)
    assert Entry.objects.get(action="review.decided").data["owner"] == "agent:ada"
    assert Entry.objects.get(action="task.cancelled").actor == "agent:ada"


def test_rap_tools_hide_another_clients_work(rig, ada, bo, runtime, receiver):
    def ask(api, tool, **arguments):
        its = Runtime(api, receiver, group=f"thread-{len(receiver.received)}")
        its.invoke(tool, arguments)
        rig.settle()
        return receiver.bodies[-1]["text"]

    opened, task = json.loads(ask(ada, "workspace_open", graph=GRAPH)), ada.start()
    assert not ask(ada, "task_read", task=task).startswith("Error: ")
    for tool, arguments in [
        ("graph_read", {"workspace": opened["workspace"]}),
        ("workspace_open", {"graph": opened["graph"]}),
        ("task_read", {"task": task}),
        ("rap_watch_task", {"task": task}),
    ]:
        assert ask(bo, tool, **arguments).startswith("Error: "), tool


def test_a_person_shares_a_graph_and_takes_it_back(rig, ada, person, alice, model):
    graph = GraphFactory().id
    assert ada.request("PUT", f"/api/graphs/{graph}/agents/ada").status_code == 403
    assert person.ok("PUT", f"/api/graphs/{graph}/agents/ada")["shared_with"] == ["ada"]
    model.script(call("graph_read", {}))
    id = ada.start(graph=graph)
    assert "Stop sharing with ada" in alice.get(f"/graphs/{graph}").text
    alice.post(f"/graphs/{graph}/share", {"unshare": "ada"})
    rig.settle()
    assert "no longer shared" in results(ada.thread(id))[0]
    assert ada.get(f"/api/graphs/{graph}").status_code == 404
