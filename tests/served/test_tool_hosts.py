"""Tool hosts under the real server."""

import os

import pytest

from tests.support.api import results
from tests.support.fake_provider import call, hang, say
from tests.support.programs import need
from tests.support.server import eventually, is_gone
from toolbox import sandbox

pytestmark = pytest.mark.slow  # each starts a server, and most wait for a second host

TOOLS = """
import ctypes, os, pathlib
from flowrs import tool

with open("imported-by", "a") as file:
    print(pathlib.Path(f"/proc/self/cmdline").read_text().split("\\0"), file=file)

@tool
def segfault():
    ctypes.string_at(0)

@tool
def hold_the_gil():
    open("holding", "w").close()
    ctypes.PyDLL(None).sleep(600)

@tool
def read(path: str):
    return pathlib.Path(path).read_bytes().decode("latin-1")
"""


@pytest.fixture
def server(server):
    (server.folder / "shop.py").write_text(TOOLS)
    server.settings["FLOWRS_TOOLS"] = "shop"
    return server


def test_a_tool_that_segfaults_cuts_off_none_of_twenty_completions(server, fake):
    fake.script(*[hang(say("Whole."))] * 20, call("segfault", {}))
    server.start()
    waiting = [server.api_client.start() for _ in range(20)]
    eventually(lambda: fake.hanging == 20)
    (result,) = results(server.api_client.until(server.api_client.start(), "idle"))
    assert "possibly have happened" in result
    fake.release()
    assert [server.api_client.until(id, "idle")["reply"] for id in waiting] == ["Whole."] * 20
    assert len(fake.requests) == 22
    assert 'shop.py", line 10 in segfault' in server.log
    eventually(lambda: len((server.folder / "imported-by").read_text().splitlines()) == 2)
    assert all("flowrs_sdk.host" in line for line in (server.folder / "imported-by").read_text().splitlines())


def test_a_killed_server_leaves_no_host_even_one_that_holds_the_gil(server, fake):
    fake.script(call("hold_the_gil", {}))
    server.start().api_client.start()
    eventually((server.folder / "holding").exists)
    hosts = server.members("flowrs_sdk.host")
    assert hosts
    server.process.kill()
    eventually(lambda: all(map(is_gone, hosts)), 10)


def test_with_reload_a_thread_runs_the_edited_tool(server, fake):
    server.settings["FLOWRS_RAP_CALLBACK_ORIGINS"] = server.url
    server.start("--reload")
    (server.folder / "shop.py").write_text("from flowrs import tool\n@tool\ndef greet(): return 'Hello.'")
    eventually(lambda: "greet" in server.api_client.get("/rap/.well-known/rap-toolset").text)
    fake.script(call("greet", {}))
    assert results(server.api_client.until(server.api_client.start(), "idle")) == ["Hello."]


def test_a_module_that_fails_to_import_stops_the_start_with_its_traceback(server):
    (server.folder / "shop.py").write_text("import nowhere")
    stopped = server.run("serve", "--port", str(server.port))
    assert stopped.returncode == 1
    assert 'shop.py", line 1, in <module>\n    import nowhere' in stopped.stderr


@pytest.mark.skipif("TEST_JOURNAL" in os.environ, reason="the journal must be a file")
def test_a_tool_that_reads_any_file_cannot_read_the_servers_own(server, fake):
    need(not sandbox.why_unavailable(), "A sandbox")
    (server.folder / ".env").write_text("PAYMENTS_KEY=sk_test_1234")
    hidden = [".env", "journal.db", "journal.db-wal", "audit.jsonl"]
    fake.script(*(call("read", {"path": path}) for path in ("shop.py", *hidden)))
    source, *refusals = results(server.start().api_client.until(server.api_client.start(), "idle"))
    assert source == TOOLS
    assert refusals == [f"Error: PermissionError: [Errno 13] Permission denied: '{path}'" for path in hidden]
