"""What every route does with credentials and bad input."""

import json
import re

import pytest
from django.apps import apps
from django.core.management import call_command
from django.test import Client

from tests.settings import AGENT_TOKEN, PERSON_TOKEN
from tests.support.api import GRAPH, Api
from tests.support.racing import at_once


def stored():
    return {model: model.objects.count() for model in apps.get_models() if model.objects.exists()}


@pytest.fixture
def routes(api_client):
    paths = api_client.ok("GET", "/api/schema")["paths"]
    found = [
        (method.upper(), re.sub("{.*?}", "x", path)) for path in paths for method in paths[path] if "/api/" in path
    ]
    assert len(found) == 37
    return [*found, ("POST", "/ag-ui/x")]


def statuses(api, routes):
    return {api.request(method, path, {"request": "x", "document": GRAPH}).status_code for method, path in routes}


@pytest.mark.parametrize("token", [None, "wrong", "pässwörd-of-sixteen", AGENT_TOKEN + "x", f"sha256:{'0' * 64}"])
def test_without_a_right_token_every_route_refuses_and_stores_nothing(routes, token):
    before = stored()
    assert statuses(Api(token), routes) == {401}
    assert stored() == before


def test_with_no_agent_token_set_even_the_person_is_refused(routes, person, configure):
    configure(FLOWRS_AGENT_TOKEN=None)
    assert statuses(person, [*routes, ("POST", "/rap/invoke"), ("POST", "/mcp")]) == {401}


def test_with_no_journal_every_route_names_it(routes, person, configure):
    configure(FLOWRS_JOURNAL=None)
    assert statuses(person, [*routes, ("GET", "/healthz"), ("GET", "/review/")]) == {503}
    assert "FLOWRS_JOURNAL" in person.get("/api/threads").json()["detail"]


def test_a_client_is_refused_on_exactly_the_persons_routes(routes, api_client):
    assert {f"{method} {path}" for method, path in routes if api_client.request(method, path).status_code == 403} == {
        "GET /api/review", "GET /api/review/x", "POST /api/review/x/decide", "POST /api/threads/x/decide",
        "DELETE /api/threads/x",
        "PATCH /api/threads/x", "POST /api/tasks/x/resume", "PUT /api/graphs/x", "DELETE /api/graphs/x",
        "PUT /api/graphs/x/agents/x", "DELETE /api/graphs/x/agents/x", "GET /api/decisions", "GET /api/decisions/x",
        "GET /api/threads/x/prompt", "GET /api/standing", "DELETE /api/standing/x",
    }  # fmt: skip


def test_a_request_with_both_tokens_acts_as_the_client(rig):
    both = {"Authorization": f"Bearer {PERSON_TOKEN}", "x-flowrs-agent-token": AGENT_TOKEN}
    assert Client().post("/api/threads", {"request": "x"}, "application/json", headers=both).json()["owner"] == "agent"


BAD_STARTS = {
    "not JSON": (b"{", "not usable JSON"),
    "not UTF-8": (b'{"request": "\xff"}', "not usable JSON"),
    "a list": (b"[]", "JSON object"),
    "no request": (b"", "request: This field is required"),
    "blank": ({"request": " "}, "request"),
    "a number": ({"request": 5}, "request: Must be a string"),
    "NUL": ({"request": "a\0"}, "U+0000"),
    "a lone surrogate in a key": ({"request": "a", "metadata": {"\ud800": 1}}, "U+D800"),
    "NaN": (b'{"request": "a", "metadata": {"a": NaN}}', "NaN"),
    "1e999": (b'{"request": "a", "budget": {"tokens": 1e999}}', "too large"),
    "5000 digits": (b'{"request": "a", "metadata": {"a": ' + b"9" * 5000 + b"}}", "digits"),
    "deep nesting": (b'{"request": "a", "metadata": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", "nested"),
    "a budget of 2^63": ({"request": "a", "budget": {"tokens": 2**63}}, "budget.tokens"),
    "a budget of true": ({"request": "a", "budget": {"tokens": True}}, "budget.tokens"),
    "a budget of 0": ({"request": "a", "budget": {"tokens": 0}}, "budget.tokens"),
    "a bare budget": ({"request": "a", "budget": 5}, "budget"),
    "a misspelt field": ({"request": "a", "budgit": {}}, "budgit: No such field"),
    "an unknown tool": ({"request": "a", "graph": GRAPH, "tools": ["launch"]}, "'launch' is no tool"),
    "tools as text": ({"request": "a", "tools": "lookup"}, "tools"),
    "an invalid graph": ({"request": "a", "graph": GRAPH | {"nodes": {"n": {"kind": "sin"}}}}, "sine"),
    "a graph that is a number": ({"request": "a", "graph": 5}, "graph"),
    "huge metadata": ({"request": "a", "metadata": {"a": "x" * 20_000}}, "metadata"),
}


@pytest.mark.parametrize(("body", "cause"), BAD_STARTS.values(), ids=BAD_STARTS)
def test_a_bad_start_is_a_400_with_its_cause_and_stores_nothing(api_client, body, cause):
    before, response = stored(), api_client.post("/api/threads", body)
    assert response.status_code == 400
    assert response["Content-Type"] == "application/problem+json"
    assert cause in response.json()["detail"]
    assert stored() == before


def test_bad_inputs_and_queries_are_400(api_client):
    id = api_client.start()
    bodies = [{}, {"text": ""}, {"text": 1}, {"text": "a", "event": 1}, {"event": 1}, {"text": "a", "id": "x" * 257}]
    assert {api_client.post(f"/api/threads/{id}/input", body).status_code for body in bodies} == {400}
    queries = ["?state=odd", "?state=%00", "?cursor=x", "?cursor=cD1ub3Q=", f"/{id}?after=-1", f"/{id}?after={2**63}"]
    assert {api_client.get(f"/api/threads{query}").status_code for query in queries} == {400}


def test_a_404_or_405_is_sent_as_problem_details(api_client, person):
    paths = ["/api/threads/x", "/api/threads/", "/api/threads/%00", "/api/tasks/x", "/api/graphs/x", "/api/review/x"]
    answers = [person.get(path) for path in paths] + [api_client.post("/api/threads", {"request": "a", "graph": "x"})]
    assert {answer.status_code for answer in answers} == {404}
    assert {answer["Content-Type"] for answer in answers} == {"application/problem+json"}
    assert api_client.request("PATCH", "/api/threads").json()["status"] == 405


def test_an_unknown_host_is_421(rig):
    assert Client().get("/healthz", headers={"Host": "evil.test"}).status_code == 421


def test_requests_with_the_same_key_start_one_thread(api_client, person):
    body = {"request": "a", "graph": GRAPH, "key": "k"}
    answers = at_once([lambda: api_client.post("/api/threads", body)] * 10)
    assert sorted(answer.status_code for answer in answers) == [200] * 9 + [201]
    assert len({answer.json()["id"] for answer in answers}) == 1
    assert len(api_client.ok("GET", "/api/graphs")["results"]) == 1
    assert api_client.post("/api/threads", body | {"request": "b"}).status_code == 409
    assert person.post("/api/threads", body).status_code == 201


def test_lists_page_newest_first_and_filter_by_state(api_client):
    started = [api_client.start() for _ in range(7)]
    listed, path = [], "/api/threads?limit=3"
    while path:
        page = api_client.ok("GET", path)
        listed, path = listed + page["results"], page["next"]
        api_client.start()
    assert [thread["id"] for thread in listed] == started[::-1]
    assert "history" not in listed[0]
    api_client.close(started[2])
    for route in ("threads", "tasks"):
        assert [row["id"] for row in api_client.ok("GET", f"/api/{route}?state=closed")["results"]] == [started[2]]


def test_graphs_keep_their_form_and_only_change_from_the_latest_version(api_client, person):
    document = GRAPH | {"rate_hz": 1e3}
    created = api_client.ok("POST", "/api/graphs", {"document": document})
    path = f"/api/graphs/{created['id']}"
    assert json.dumps(api_client.ok("GET", path)["document"]) == json.dumps(document)
    assert person.ok("PUT", path, {"document": GRAPH, "version": 1})["version"] == 2
    assert person.request("PUT", path, {"document": GRAPH, "version": 1}).status_code == 409
    thread = api_client.start(graph=created["id"])
    assert "in use" in person.request("DELETE", path).json()["detail"]
    api_client.close(thread)
    assert person.request("DELETE", path, {"version": 1}).status_code == 409
    assert person.request("DELETE", path).status_code == 204
    assert api_client.get(path).status_code == 404


def test_the_openapi_document_is_valid(rig, tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yaml")
    assert re.search(r"application/problem\+json", (tmp_path / "schema.yaml").read_text())


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("PUT", "/api/threads/th-1"),
        ("GET", "/api/threads/th-1/decide"),
        ("OPTIONS", "/api/threads/th-1/fork"),
        ("OPTIONS", "/api/graphs/gr-1"),
    ],
)
def test_a_method_that_a_route_lacks_is_405_for_everyone(api_client, person, method, path):
    assert api_client.request(method, path).status_code == 405
    assert person.request(method, path).status_code == 405


def test_every_list_refuses_an_unknown_parameter_and_names_those_that_exist(person):
    gets = {path: each["get"] for path, each in person.ok("GET", "/api/schema")["paths"].items() if "get" in each}
    parameters = {path: [each["name"] for each in get.get("parameters", ())] for path, get in gets.items()}
    lists = {path: names for path, names in parameters.items() if "cursor" in names}
    assert lists.keys() >= {f"/api/{name}" for name in ("threads", "tasks", "review", "graphs", "decisions")}
    for path, names in lists.items():
        refusal = person.get(f"{path}?stat=idle").json()
        assert refusal["status"] == 400
        assert refusal["detail"].startswith("stat: ")
        assert sorted(refusal["detail"].rpartition(": ")[2].rstrip(".").split(", ")) == sorted(names)
        assert person.get(f"{path}?limit=1&limit=2").status_code == 400
