"""JSON with a key twice in one object is refused from people and clients, and still read from a model."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from flowrs.core.text import from_json
from lab.models import Graph
from local.tab.browser import UserError
from local.tab.graphs import first_version
from tests.support.factories import GraphFactory

TWICE = '{"rate_hz": 100, "nodes": {"größe": {"kind": "noise"}, "größe": {"kind": "constant", "value": 1}}}'
CAUSE = "is repeated in one object"


def test_the_pages_refuse_a_node_that_is_named_twice(alice):
    graph = GraphFactory()
    assert CAUSE in alice.post("/graphs/", {"file": SimpleUploadedFile("graph.json", TWICE.encode())}).text
    assert CAUSE in alice.post("/graphs/", {"document": TWICE}).text
    assert CAUSE in alice.post(f"/graphs/{graph.id}", {"document": TWICE, "version": 1}).text
    assert Graph.objects.get().version == 1


def test_every_route_that_takes_a_graph_refuses_one_too(runtime, api_client):
    for path, body in [
        ("/api/graphs", '{"document": %s}'),
        ("/api/threads", '{"request": "Look.", "graph": %s}'),
        ("/rap/invoke", '{"operation": "workspace_open", "arguments": {"graph": %s}}'),
        ("/mcp", '{"method": "tools/call", "params": {"name": "workspace_open", "arguments": {"graph": %s}}}'),
    ]:
        assert f'"größe" {CAUSE}' in api_client.send("POST", path, (body % TWICE).encode()).json()["detail"], path


def test_the_tab_refuses_one_too():
    with pytest.raises(UserError, match=CAUSE):
        first_version(TWICE.encode())


@pytest.mark.parametrize("source", ['{"a": 1, "\\u0061": 1}', '[{"b": {"\\ud800": 1, "\\ud800": 2}}]'])
def test_a_key_repeats_however_it_is_spelt_and_the_error_is_text(source):
    with pytest.raises(ValueError, match=CAUSE) as refusal:
        from_json(source)
    assert str(refusal.value).isprintable()


def test_a_models_repeated_key_has_its_last_value():
    assert from_json('{"cents": 1, "cents": 2}', sanitise=True) == {"cents": 2}
