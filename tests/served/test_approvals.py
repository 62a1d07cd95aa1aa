"""The approvals API, the SDK's clients and the hook, against a real server."""

import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from flowrs_sdk import AlreadyClaimed, AsyncClient, Client, Outcome, Rejected
from tests.support.api import REFUND
from tests.support.fake_provider import call, say
from tests.support.server import AGENT_TOKEN, clean_environment, eventually

pytestmark = pytest.mark.slow  # each starts a server, and one restarts it

PAYING = '''
from flowrs_sdk import tool

@tool(approval=True, standing=True)
def pay(cents: int):
    """Pay."""
    return "Paid."
'''
EVENT = {
    "session_id": "abc123",
    "transcript_path": "/home/dev/.claude/projects/shop/abc123.jsonl",
    "cwd": "/home/dev/shop",
    "permission_mode": "default",
    "hook_event_name": "PreToolUse",
    "tool_name": "Bash",
    "tool_input": {"command": "rm -rf build", "description": "Clean up", "timeout": 120000},
}


def hook(url, event, *flags):
    command = [sys.executable, "-c", "from flowrs_sdk.hook import main; main()", "claude-code", *flags]
    environment = clean_environment(FLOWRS_URL=url, FLOWRS_TOKEN=AGENT_TOKEN)
    given = event if isinstance(event, str) else json.dumps(event)
    done = subprocess.run(command, input=given, env=environment, capture_output=True, text=True, timeout=90, check=True)
    return json.loads(done.stdout)["hookSpecificOutput"]


@pytest.fixture
def pool():
    with ThreadPoolExecutor(50) as pool:
        yield pool


def test_of_fifty_at_once_one_claim_wins_and_a_standing_approval_passes_its_twenty(server, fake, pool):
    (server.folder / "gates.json").write_text('{"*": {"standing": true}}')
    (server.folder / "paying.py").write_text(PAYING)
    server.settings |= {"FLOWRS_GATES": "gates.json", "FLOWRS_TOOLS": "paying"}
    api_client, person = server.start().api_client, server.person
    standing = {"for_s": 3600, "uses": 20, "scope": "owner"}

    def ask(key):
        return api_client.ok("POST", "/api/approvals", {"key": str(key), "tool": "refund", "arguments": REFUND})

    id = ask("first")["id"]
    person.approve(standing=standing)
    claims = list(pool.map(lambda _: api_client.post(f"/api/approvals/{id}/claim").status_code, range(50)))
    assert sorted(claims) == [200] + [409] * 49
    assert sorted(each["state"] for each in pool.map(ask, range(50))) == ["approved"] * 20 + ["open"] * 30

    # The same for threads, whose slices two workers run, with a kill among them.
    fake.respond = lambda seen: say("Done.") if seen.last.role == "tool" else call("pay", {"cents": 1})
    api_client.until(api_client.start(), "waiting")
    person.approve(person.items()[0], standing=standing)
    ids = list(pool.map(lambda _: api_client.start(tools=["pay"]), range(50)))
    server.restart()
    # The kill may also leave `trouble` items, for calls that it cut off.
    eventually(lambda: [item["kind"] for item in person.items()].count("approval") == 60, 90)
    eventually(lambda: [api_client.thread(id)["state"] for id in ids].count("idle") == 20, 90)
    assert len(person.ok("GET", "/api/decisions?tool=pay")["results"]) == 21
    assert server.run("audit", "verify").returncode == 0


def test_the_clients_wait_through_a_restart_and_the_hook_fails_closed(server, pool):
    person, flowrs = server.start().person, Client(server.url, AGENT_TOKEN)
    waiting = pool.submit(flowrs.approve, "refund", REFUND, key="one")
    item = eventually(person.items)[0]
    server.restart()
    person.approve(item, arguments=REFUND | {"cents": 100}, text="Half will do.")
    approval = waiting.result(60)
    assert approval.arguments == REFUND | {"cents": 100}
    assert approval.text == "Half will do."
    flowrs.report(approval.id, True, "Paid.")
    with pytest.raises(AlreadyClaimed) as replay:
        flowrs.approve("refund", REFUND, key="one")
    assert replay.value.outcome == Outcome(True, "Paid.")

    rejected = pool.submit(asyncio.run, AsyncClient(server.url, AGENT_TOKEN).approve("refund", REFUND, key="two"))
    person.decide(eventually(person.items)[0], "reject", text="No.")
    with pytest.raises(Rejected, match="Their reason: No"):
        rejected.result(60)

    thread = flowrs.wait(flowrs.start("Hello.", tools=[]).id, timeout_s=60)
    flowrs.send(thread.id, "More.")
    assert len(flowrs.wait(thread.id, timeout_s=60).history) == 4

    edited = pool.submit(hook, server.url, EVENT | {"tool_use_id": "toolu_1"})
    person.approve(eventually(person.items)[0], arguments={"command": "rm -r build"})
    assert edited.result(60)["permissionDecision"] == "allow"
    assert edited.result()["updatedInput"] == {"command": "rm -r build"}
    assert hook(server.url, EVENT | {"tool_use_id": "toolu_1"})["permissionDecision"] == "deny"
    assert hook(server.url, EVENT | {"tool_use_id": "toolu_2"}, "--timeout", "6")["permissionDecision"] == "deny"
    eventually(lambda: not person.items())
    server.stop()
    for url, event in (
        (server.url, EVENT | {"tool_use_id": "toolu_3"}),
        (server.url, "{"),
        (server.url, EVENT),
        ("", EVENT),
    ):
        denial = hook(url, event, "--timeout", "2")
        assert denial["permissionDecision"] == "deny"
        assert "did not run" in denial["permissionDecisionReason"]
    flowrs.close()
