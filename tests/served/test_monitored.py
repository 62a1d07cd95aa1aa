"""A real server as an operator runs it, with a JSON log and limits."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import entries
from tests.support.fake_provider import call
from tests.support.server import Remote, eventually

TOOLS = '''
import logging
from flowrs import tool

@tool
def noisy() -> str:
    """Print and log."""
    print("printed by a tool")
    try:
        1 / 0
    except ZeroDivisionError:
        logging.getLogger("shop").exception("logged by a tool")
    return "done"
'''


@pytest.mark.slow
def test_a_json_log_a_crowd_of_streams_and_a_long_poll_whose_token_is_revoked(server, fake):
    (server.folder / "noisy_tools.py").write_text(TOOLS)
    server.settings |= {"FLOWRS_LOG_FORMAT": "json", "FLOWRS_TOOLS": "noisy_tools", "FLOWRS_MAX_STREAMS": "20"}
    fake.script(call("noisy", {}))
    ada = Remote(server.start().client, server.run("token", "add", "ada").stdout.strip())
    id = ada.start()
    ada.until(id, lambda thread: thread["answered"] and entries(thread, "result"))

    def follow():
        request = server.client.build_request("GET", f"/api/threads/{id}/events", headers=server.api_client.headers)
        return server.client.send(request, stream=True)

    *crowd, refused = (follow() for _ in range(21))
    assert {each.headers["Content-Type"] for each in crowd} == {"text/event-stream"}
    assert refused.status_code == 503
    crowd.pop().close()
    crowd.append(eventually(lambda: (stream := follow()).status_code == 200 and stream))
    with ThreadPoolExecutor() as pool:
        poll = pool.submit(ada.get, f"/api/threads/{id}?after=999&wait=60")
        server.run("token", "revoke", "ada")
        last = server.api_client.close(id)["history"][-1]["seq"]
        assert poll.result().status_code == 401
    assert poll.result().headers["Cache-Control"] == "no-store"
    assert all(f"id: {last}\n".encode() in each.read() for each in crowd)

    server.members("cluster")[-1].kill()
    eventually(lambda: "is being replaced" in server.log)
    server.stop(signal.SIGTERM)
    log = {line["logger"]: line for line in map(json.loads, reversed(server.log.splitlines()))}
    assert log["stdout"]["message"].startswith("flowRS is serving at")
    assert log["tools"]["message"] == "printed by a tool"
    assert log["tools.shop"]["level"] == "error"
    assert log["tools.shop"]["message"].endswith("ZeroDivisionError: division by zero")

    server.settings["FLOWRS_MAX_STREAMS"] = "many"
    assert "FLOWRS_MAX_STREAMS" in json.loads(server.run("serve").stderr)["message"]
