"""Several processes on one journal, and the move from SQLite to PostgreSQL."""

import os
import signal

import pytest

from tests.support.api import GRAPH, REFUND, results
from tests.support.fake_provider import call
from tests.support.server import eventually

pytestmark = pytest.mark.slow  # each starts several servers


@pytest.mark.skipif(not os.environ.get("TEST_JOURNAL"), reason="needs PostgreSQL: .ci/with-postgres")
def test_a_copied_journal_goes_on_where_it_was(server, fake, tmp_path):
    url, server.settings["FLOWRS_JOURNAL"] = server.settings["FLOWRS_JOURNAL"], str(tmp_path / "old.db")
    assert "holds no journal" in server.run("copy-journal", url).stderr
    fake.script(call("refund", REFUND))
    server.start().api_client.until(rejected := server.api_client.start(), "waiting")
    server.person.decide(server.person.item(), "reject")
    server.api_client.until(rejected, "idle")
    fake.script(call("refund", REFUND))
    id = server.api_client.start(graph=GRAPH)
    before, token = server.api_client.until(id, "waiting"), server.run("token", "add", "ada").stdout.strip()
    assert "Stop every flowRS process" in server.run("copy-journal", url).stderr
    server.stop(signal.SIGTERM)
    assert "url: must name a database" in server.run("copy-journal", "postgres://").stderr
    assert server.run("copy-journal", url).stdout.startswith("Copied")
    assert "has tables already" in server.run("copy-journal", url).stderr
    server.restart(FLOWRS_JOURNAL=url)
    assert server.api_client.thread(id) == before
    assert [record["tree"] for record in server.person.ok("GET", "/api/decisions")["results"]] == [rejected]
    assert server.client.get("/api/threads", headers={"Authorization": f"Bearer {token}"}).status_code == 200
    server.api_client.say(id, "A new input needs a new row id.")
    server.person.approve()
    assert results(server.api_client.until(id, "idle")) == ["Refunded 250 on A-17."]
    assert server.run("audit", "verify").returncode == 0


def test_workers_of_two_builds_run_side_by_side_behind_a_web_process_of_its_own(server, fake):
    workers = []
    try:
        server.settings["FLOWRS_WORKERS"] = "1"
        workers.append(server.spawn("worker"))
        old = server.start("--no-workers").api_client.start()
        server.api_client.until(old, "idle")
        server.restart(FLOWRS_BUILD="second")
        new = eventually(server.api_client.start)
        server.api_client.say(old, "More.")
        polled = server.api_client.ok("GET", f"/api/threads/{old}?after=3&wait=60")
        assert polled["history"][0]["kind"] == "completion"
        assert server.api_client.until(new, "idle")["reply"] == "Done."
        builds = [server.api_client.ok("GET", f"/api/tasks/{id}")["build"] for id in (old, new)]
        assert builds == ["first", "second"]
        assert server.person.items() == []
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()
