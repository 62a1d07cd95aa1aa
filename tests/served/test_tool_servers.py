"""A real server in front of other real servers."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.served import test_mcp as mcp
from tests.support.api import REFUND, entries, results
from tests.support.fake_provider import call, say
from tests.support.programs import need
from tests.support.server import ROOT, Server, eventually, journal_in

pytestmark = pytest.mark.slow  # each starts two servers


def use(server, **sections):
    (server.folder / "servers.json").write_text(json.dumps(sections))
    server.settings["FLOWRS_TOOL_SERVERS"] = "servers.json"


def test_a_commit_to_a_real_git_server_waits_survives_a_restart_and_happens_once(server, fake, tmp_path):
    need(shutil.which("git"), "git")
    program = str(Path(sys.executable).with_name("mcp-server-git"))
    repository = tmp_path / "repository"

    def git(*arguments):
        return subprocess.check_output(["git", "-C", repository, *arguments], text=True)

    def stage(name):
        (repository / name).write_text(name)
        git("add", name)

    repository.mkdir()
    git("init", "-q")
    stage("first")
    git("-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-qm", "Start")
    stage("second")
    where = {"repo_path": str(repository)}
    use(server, mcpServers={"git": {"command": program, "approval": {"never": ["git_status"]}}})
    fake.script(call("git__git_status", where), call("git__git_commit", where | {"message": "By a thread"}))
    id = server.start().api_client.start()
    (item,) = eventually(server.person.items, 60)
    assert "second" in results(server.api_client.thread(id))[0]
    assert "second" in result(server, "git__git_status", where)
    task = json.loads(mcp.call(server, "git__git_commit", where | {"message": "By a client"})[0])["task"]
    server.restart()
    assert git("log", "--format=%s") == "Start\n"
    server.person.approve(item)
    server.api_client.until(id, "idle", 60)
    stage("third")
    server.person.approve()
    assert "committed" in mcp.result_of(server, task)
    assert git("log", "--format=%s") == "By a client\nBy a thread\nStart\n"


def result(server, tool, arguments):
    text = mcp.call(server, tool, arguments)[0]
    return mcp.result_of(server, json.loads(text)["task"]) if text.startswith('{"task"') else text


@pytest.fixture
def upstream(server, tmp_path):
    (folder := tmp_path / "upstream").mkdir()
    with journal_in(folder) as journal:
        upstream = Server(folder, journal, FLOWRS_RAP_CALLBACK_ORIGINS=server.url, FLOWRS_WORKERS="1")
        yield upstream.start()
        upstream.stop()


def test_one_flowrs_calls_another_with_both_killed_on_the_way(server, upstream, fake):
    entry = {"headers": upstream.api_client.headers, "approval": {"never": ["*"]}}
    use(
        server,
        rapServers={"up": entry | {"url": f"{upstream.url}/rap"}},
        mcpServers={"by": entry | {"url": f"{upstream.url}/mcp"}},
    )
    fake.script(call("by__lookup", {"query": "a"}), call("up__refund", REFUND))
    id = server.start().api_client.start()
    (item,) = eventually(upstream.person.items, 60)
    fake.script(call("up__rap_watch_task", {"task": item["task"]}), say("Watching."))
    server.api_client.say(id, "Watch it.")
    server.api_client.until(id, lambda thread: entries(thread, "event") and thread["state"] == "waiting")
    server.stop()
    upstream.restart()
    upstream.person.approve(item)
    eventually(lambda: len(upstream.runs()) == 2)
    server.start(healthy=False)
    thread = server.api_client.until(id, "idle", 90)
    assert results(thread)[0] == "Found a."
    assert results(thread)[-1] == "Refunded 250 on A-17."
    events = entries(thread, "event")
    assert [each["event"]["seq"] for each in events] == list(range(1, len(events) + 1))
    assert events[-1]["final"] is True
    assert [run["tool"] for run in upstream.runs()] == ["lookup", "refund"]


def test_a_busy_stdio_server_dies_with_its_worker(server, fake, tmp_path):
    small = {"command": sys.executable, "args": [f"{ROOT}/tests/support/mcp_stdio.py", str(tmp_path)]}
    use(server, mcpServers={"small": small | {"approval": {"never": ["*"]}}})
    fake.script(call("small__misbehave", {"text": "hang"}))
    server.start().api_client.start()
    eventually((tmp_path / "calls").exists)
    assert any("mcp_stdio" in " ".join(member.cmdline()) for member in server.members())
    server.stop()  # which fails if any descendant lives on
