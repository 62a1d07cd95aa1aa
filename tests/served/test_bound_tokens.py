"""A bound token over MCP, with the official client against the real server."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from tests.served.test_mcp import call, connected
from tests.support.api import REFUND, Api


async def listed(client):
    async with connected(client) as session:
        return sorted(tool.name for tool in (await session.list_tools()).tools)


@pytest.mark.slow
def test_it_lists_and_calls_only_its_tools_as_they_are_now(server):
    server.start()
    made = server.run("token", "add", "bot", "--tools", "look*,refund,git__*")
    assert "matches 'git__*'" in made.stderr
    bot = SimpleNamespace(url=server.url, api_client=Api(made.stdout.strip()))
    assert asyncio.run(listed(bot)) == ["lookup", "refund"]
    assert call(bot, "lookup", {"query": "a"})[0] == "Found a."
    pending = json.loads(call(bot, "refund", REFUND)[0])
    assert "task_read, which this token lacks" in pending["note"]
    for tool, arguments in [("send_mail", {"to": "x"}), ("task_read", {"task": pending["task"]}), ("nothing", {})]:
        text, is_error = call(bot, tool, arguments)
        assert text.startswith("Error: this token is bound"), tool
        assert is_error

    server.run("token", "bind", "bot", "--agents", "support").check_returncode()
    assert asyncio.run(listed(bot)) == []
    assert call(bot, "lookup", {"query": "b"})[0].startswith("Error: this token is bound")
    assert [run["tool"] for run in server.runs()] == ["lookup"]
