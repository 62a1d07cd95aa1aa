"""An outlet listens on every interface, so this runs again in a network namespace that has only loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys

import pytest

from tests.support.api import GRAPH, results
from tests.support.fake_provider import call
from tests.support.programs import need
from tests.support.receiver import Receiver
from tests.support.runtime import Runtime
from tests.support.server import ROOT, clean_environment, eventually

pytestmark = pytest.mark.slow  # it records in real time

MARKER = "731.25"
ISOLATED = os.environ.get("TEST_ONLY_LOOPBACK")


def test_the_marker_test_passes_in_a_network_namespace():
    isolate = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    works = shutil.which("unshare") and subprocess.run([*isolate, "true"], capture_output=True).returncode == 0
    need(works, "A network namespace (unshare and ip)")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("TEST_", "PYTEST_"))}
    command = [*isolate, sys.executable, "-m", "pytest", "-q", f"{__file__}::test_a_marker_stays_hidden"]
    run = subprocess.run(
        command, cwd=ROOT, env=environment | {"TEST_ONLY_LOOPBACK": "1"}, capture_output=True, text=True
    )
    assert "1 passed" in run.stdout, run.stdout


@pytest.fixture
def outlet():
    assert [name for _, name in socket.if_nameindex() if name != "lo" and _is_up(name)] == []
    with subprocess.Popen([sys.executable, "-m", "tests.support.outlet", MARKER], env=clean_environment()) as process:
        yield
        process.kill()


def _is_up(interface):
    return bool(subprocess.check_output(["ip", "link", "show", interface, "up"]))


def test_a_marker_stays_hidden(outlet, server, fake):
    with Receiver() as receiver, Receiver() as webhook:
        server.settings |= {
            "FLOWRS_LSL_GATEWAY": "127.0.0.1",
            "FLOWRS_LOG_LEVEL": "debug",
            "FLOWRS_RAP_CALLBACK_ORIGINS": receiver.origin,
            "FLOWRS_WEBHOOK_URL": webhook.url,
            "FLOWRS_WEBHOOK_SECRET": "whsec_" + "A" * 32,
        }
        api_client, person, runtime = server.start().api_client, server.person, Runtime(server.api_client, receiver)

        def call_tool(tool, approved=False, **arguments):
            id = runtime.invoke(tool, arguments)
            if approved:
                person.approve(eventually(person.items)[0])
            return eventually(lambda: runtime.messages(id), 60)[0]["text"]

        (stream,) = eventually(lambda: json.loads(call_tool("lsl_list"))["streams"])
        assert stream["name"] == "eeg"
        assert stream["channels"] == 2
        assert stream["rate_hz"] == 100
        watch = runtime.invoke("rap_watch_lsl", {"interval_s": 0.5})
        eventually(lambda: any(each["flowing"] for event in runtime.events(watch) for each in event["streams"]))
        assert 'Those open are: "eeg"' in call_tool("lsl_record", stream="ecg", seconds=1)
        recorded = json.loads(call_tool("lsl_record", stream="eeg", seconds=1.5, channel=1))
        assert recorded["samples"] == 150
        assert any(
            each["recording"] and each["samples"] for event in runtime.events(watch) for each in event["streams"]
        )

        opened = json.loads(call_tool("workspace_open", graph=GRAPH))
        workspace, graph = {"workspace": opened["workspace"]}, opened["graph"]
        patch = {"nodes": {"eeg": {"kind": "series", "recording": recorded["recording"]}, "out": {"in": "eeg"}}}
        assert "applied" in call_tool("graph_propose", approved=True, **workspace, patch=patch, reason="Play it.")
        firmware = json.loads(call_tool("firmware_build", **workspace))["firmware"]
        call_tool("twin_run", firmware=firmware, seconds=0.1)
        call_tool("graph_prove", **workspace, node="out", low=0, high=1, timeout_s=1)
        fake.script(call("graph_read", {}), call("graph_run", {"seconds": 0.1}))
        task = json.loads(results(api_client.until(thread := api_client.start(graph=graph), "idle"))[1])["task"]

        def everything_a_client_can_read():
            tasks = [each["id"] for each in api_client.ok("GET", "/api/tasks?limit=200")["results"]]
            routes = ["/api/graphs", f"/api/graphs/{graph}", "/api/threads", f"/api/threads/{thread}", "/api/review"]
            routes += [f"/graphs/{graph}", f"/jobs/{task}", *(f"/api/tasks/{id}" for id in tasks)]
            read = [call_tool("task_read", task=id) for id in tasks if id.startswith("jb-")]
            sent = [each.body.decode() for each in receiver.received + webhook.received]
            logs = [server.log, (server.folder / "audit.jsonl").read_text()]
            return "".join(
                [*(api_client.get(r).text for r in routes), *read, *sent, *logs, *(r.text for r in fake.requests)]
            )

        fake.script(call("neural_release", {"task": task}))
        api_client.say(thread, "Ask for it.")
        (item,) = eventually(person.items)
        assert MARKER not in everything_a_client_can_read()
        assert len(webhook.received) > 0
        person.approve(item)
        eventually(lambda: MARKER in fake.requests[-1].text)


test_a_marker_stays_hidden.__test__ = bool(ISOLATED)
