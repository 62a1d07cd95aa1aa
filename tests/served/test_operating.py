"""Backups, and what happens when the disk or the database fails under a running server."""

import os
import resource
import signal
import sqlite3
from contextlib import closing

import pytest

from tests.support.api import GRAPH, REFUND, entries, results
from tests.support.fake_provider import call, hang, say
from tests.support.server import eventually, flowrs

pytestmark = pytest.mark.slow  # each starts several processes


def test_a_restored_backup_is_held_and_repeats_no_approved_call_unasked(server, fake, tmp_path):
    fake.script(call("refund", REFUND))
    id = server.start().api_client.start(graph=GRAPH)
    server.api_client.until(id, "waiting")
    server.stop(signal.SIGTERM)
    server.start("--no-workers", healthy=False).person.approve()
    assert "restored: 1." in server.run("backup", "backup.db").stdout
    assert "exists already" in server.run("backup", "backup.db").stderr
    backup = tmp_path / "backup.db"
    assert backup.stat().st_mode & 0o777 == 0o600
    assert list(tmp_path.glob(".backup*")) == []
    with closing(sqlite3.connect(backup)) as database, database:
        database.execute("UPDATE journal_mission SET moved_at = '2020-01-01 00:00:00'")  # an old backup

    server.restart(FLOWRS_JOURNAL=str(backup), FLOWRS_AUDIT_LOG=str(tmp_path / "new.jsonl"))
    (item,) = eventually(server.person.items)
    assert f"1 would move at once, the oldest being: {id}." in item["detail"]
    assert server.api_client.thread(id)["state"] == "held"
    assert server.runs() == []
    assert "comes from a backup" in server.person.post(f"/api/tasks/{id}/resume", {}).json()["detail"]
    server.person.approve(item)
    assert results(server.api_client.until(id, "idle")) == ["Refunded 250 on A-17."]
    assert server.person.ok("GET", "/api/decisions?tool=refund")["results"][0]["outcome"]["status"] == "succeeded"
    assert server.run("audit", "verify").returncode == 0


def test_an_approval_that_was_given_after_the_backup_is_not_paid_twice(server, fake, tmp_path):
    fake.script(call("refund", REFUND))
    id = server.start().api_client.start()
    (item,) = eventually(server.person.items)
    server.run("backup", "backup.db").check_returncode()
    server.person.approve(item)
    server.api_client.until(id, "idle")
    server.stop(signal.SIGTERM)
    (tmp_path / "audit.jsonl").rename(tmp_path / "audit.jsonl.old")

    server.settings["FLOWRS_JOURNAL"] = str(tmp_path / "backup.db")
    assert server.start().person.decide(item).status_code == 409
    (upgrade,) = eventually(server.person.items)
    server.person.approve(upgrade)
    assert "will not be sent again" in results(server.api_client.until(id, "idle"))[0]
    assert len(server.runs()) == 1


@pytest.mark.skipif(not hasattr(resource, "prlimit") or "TEST_JOURNAL" in os.environ, reason="needs Linux and SQLite")
def test_a_disk_that_takes_no_writes_refuses_loses_nothing_and_recovers(server, fake):
    def limit_files(size):
        for process in (server.process, *server.members("cluster")):
            process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    fake.script(call("refund", REFUND), hang(say("It came meanwhile.")))
    gated = server.start().api_client.start()
    (item,), slow = eventually(server.person.items), server.api_client.start()
    eventually(lambda: fake.hanging)
    limit_files(0)
    fake.release()
    refusals = [server.api_client.post("/api/threads", {"request": "Hello."}), server.person.decide(item)]
    for refusal in refusals:
        assert refusal.status_code == 503
        assert "disk" in refusal.json()["detail"]
    assert server.api_client.thread(gated)["state"] == "waiting"
    assert server.runs() == []
    limit_files(resource.RLIM_INFINITY)
    server.person.approve(item)
    assert results(server.api_client.until(gated, "idle")) == ["Refunded 250 on A-17."]
    assert [each["text"] for each in entries(server.api_client.until(slow, "idle"), "completion")] == [
        "It came meanwhile."
    ]
    assert len(server.runs()) == 1
    assert server.run("audit", "verify").returncode == 0


@pytest.mark.parametrize(("url", "warns"), [("https://flowrs.example", False), ("http://flowrs.example", True)])
def test_the_deployment_check_is_clean_only_behind_tls(server, url, warns):
    settings = server.settings | {"FLOWRS_PUBLIC_URL": url, "FLOWRS_SECRET_KEY": os.urandom(32).hex()}
    done = flowrs("check", "--deploy", "--fail-level", "WARNING", cwd=server.folder, **settings)
    assert bool(done.returncode) == warns
    assert ("FLOWRS_PUBLIC_URL is no https" in done.stderr) == warns
