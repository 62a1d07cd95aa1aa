"""The official MCP client against the real server."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager

import httpx
import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError

from tests.support.api import GRAPH, REFUND
from tests.support.server import ROOT, eventually


@asynccontextmanager
async def connected(server, **options):
    async with (
        httpx2.AsyncClient(headers=server.api_client.headers, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(f"{server.url}/mcp", http_client=http), **options) as client,
    ):
        yield client


def call(server, tool, arguments, **options):
    async def once():
        async with connected(server, **options) as client:
            result = await client.call_tool(tool, arguments)
            return result.content[0].text, result.is_error

    return asyncio.run(once())


def result_of(server, task):
    return eventually(lambda: json.loads(call(server, "task_read", {"task": task})[0]).get("result"))


@pytest.mark.slow
def test_the_client_lists_and_calls_and_collects_a_gated_call_after_a_restart(server):
    server.start()

    async def listed():
        async with connected(server) as client:
            return {tool.name: tool for tool in (await client.list_tools()).tools}

    tools = asyncio.run(listed())
    assert tools.keys() >= {"graph_propose", "refund", "task_read"}
    assert "rap_watch_task" not in tools
    assert tools["graph_read"].annotations.read_only_hint is True
    assert tools["refund"].annotations.destructive_hint is True
    workspace = json.loads(call(server, "workspace_open", {"graph": GRAPH})[0])["workspace"]
    assert json.loads(call(server, "graph_read", {"workspace": workspace}, mode="legacy")[0])["document"] == GRAPH
    assert call(server, "refund", {"order": 1})[1]

    pending, is_error = call(server, "refund", REFUND)
    assert json.loads(pending)["phase"] == "awaiting_approval"
    assert is_error is False
    assert server.runs() == []
    server.restart()
    server.person.approve()
    assert result_of(server, json.loads(pending)["task"]) == "Refunded 250 on A-17."
    assert len(server.runs()) == 1
    assert "Traceback" not in server.log


@pytest.mark.slow
def test_a_slow_call_answers_with_its_task_and_a_disconnect_cancels_nothing(server, tmp_path):
    server.settings["FLOWRS_RATE_AGENT_MAX_BODY_BYTES"] = "10000"
    server.start()
    (hold := tmp_path / "hold").touch()
    headers = server.api_client.headers | {"Accept": "application/json, text/event-stream"}

    def post(to, **options):
        parameters = {"name": "send_mail", "arguments": {"to": to, "hold": str(hold)}}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": parameters}
        return server.client.post("/mcp", json=body, headers=headers, **options)

    assert post("\0").status_code == 400
    assert post("x" * 10_000).status_code == 413
    assert server.api_client.send("POST", "/rap/invoke", b" " * 10_001).status_code == 413
    with pytest.raises(httpx.ReadTimeout):
        post("gone", timeout=2)
    assert json.loads(post("patient").json()["result"]["content"][0]["text"])["phase"] == "running"
    hold.unlink()
    tasks = server.api_client.ok("GET", "/api/tasks")["results"]
    assert [result_of(server, task["id"]) for task in tasks] == ["Sent to patient.", "Sent to gone."]
    assert "Traceback" not in server.log


@pytest.mark.slow
def test_an_unknown_tool_is_a_protocol_error_and_an_approved_call_keeps_its_image(server, tmp_path):
    small = {"command": sys.executable, "args": [f"{ROOT}/tests/support/mcp_stdio.py", str(tmp_path)]}
    (server.folder / "servers.json").write_text(json.dumps({"mcpServers": {"small": small}}))
    server.settings["FLOWRS_TOOL_SERVERS"] = "servers.json"
    server.start()

    async def answer(tool, arguments, **options):
        async with connected(server, **options) as client:
            try:
                return await client.call_tool(tool, arguments)
            except MCPError as error:
                return error

    for tool, mode in [("approve", "auto"), ("rap_watch_task", "legacy"), ("small__none", "auto")]:
        error = asyncio.run(answer(tool, {}, mode=mode))
        assert error.code == -32602
        assert tool in error.message
    assert server.api_client.ok("GET", "/api/tasks")["results"] == []

    task = json.loads(call(server, "small__misbehave", {"text": "image"})[0])["task"]
    server.person.approve()
    result_of(server, task)
    _, image = asyncio.run(answer("task_read", {"task": task})).content
    assert image.mime_type == "image/png"
    assert image.data.startswith("iVBOR")
    assert call(server, "task_read", {"task": "none"})[1]
    assert "Traceback" not in server.log
