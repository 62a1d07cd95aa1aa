"""The real server under SIGKILL. Each time, the restarted one must finish the work."""

import os
import signal

import pytest

from tests.support.api import REFUND, entries, results
from tests.support.fake_provider import call, hang, say
from tests.support.server import descendants, eventually, is_gone

pytestmark = pytest.mark.slow  # each waits out a lease


@pytest.fixture
def hold(tmp_path):
    (tmp_path / "hold").touch()
    return tmp_path / "hold"


def test_an_open_approval_survives_a_kill(server, fake):
    fake.script(call("refund", REFUND))
    id = server.start().api_client.start()
    item = eventually(server.person.items)[0]
    server.restart()
    assert server.person.items() == [item]
    server.person.approve(item)
    assert results(server.api_client.until(id, "idle")) == ["Refunded 250 on A-17."]
    assert len(server.runs()) == 1
    assert len(fake.requests) == 2
    assert server.run("audit", "verify").returncode == 0


def test_a_completion_cut_off_by_a_kill_is_charged_and_asked_again(server, fake):
    fake.script(hang(), say("Second try."))
    id = server.start().api_client.start()
    eventually(lambda: fake.hanging)
    server.restart()
    thread = server.api_client.until(id, "idle")
    assert thread["reply"] == "Second try."
    assert entries(thread, "note")[0]["cost"]["tokens"] > fake.requests[0].tokens + 8192
    assert thread["spent"]["tokens"] > fake.billed


def test_a_safe_tool_cut_off_by_a_kill_runs_again_with_the_same_id(server, fake, hold):
    fake.script(call("lookup", {"query": "a", "hold": str(hold)}))
    id = server.start().api_client.start()
    eventually(server.runs)
    server.restart()
    hold.unlink()
    assert results(server.api_client.until(id, "idle")) == ["Found a."]
    first, second = server.runs()
    assert first["id"] == second["id"]


def test_an_unsafe_tool_cut_off_by_a_kill_is_reported_and_not_run_again(server, fake, hold):
    fake.script(call("send_mail", {"to": "a", "hold": str(hold)}))
    id = server.start().api_client.start()
    eventually(server.runs)
    server.restart()
    hold.unlink()
    (result,) = results(server.api_client.until(id, "idle"))
    assert "possibly have happened" in result
    assert len(server.runs()) == 1


def test_a_cluster_that_loses_any_member_is_replaced_whole(server):
    server.settings["FLOWRS_WORKERS"] = "2"
    server.start()
    for index in range(3):
        members = eventually(lambda: len(found := server.members("cluster")) == 3 and found)
        sorted(members, key=lambda member: member.pid)[index].kill()
        eventually(lambda: all(map(is_gone, members)))  # noqa: B023
    server.api_client.until(server.api_client.start(), "idle")


def test_a_worker_frozen_past_its_lease_cannot_write_when_it_thaws(server, fake, hold):
    fake.script(call("send_mail", {"to": "a", "hold": str(hold)}))
    id = server.start("--no-workers", healthy=False).api_client.start()
    assert "No worker" in server.client.get("/healthz").json()["detail"]
    workers = [server.spawn("worker")]
    try:
        eventually(server.runs)
        # Stopped between two heartbeats, since inside one it would hold SQLite's lock.
        frozen = os.getpgid(descendants(workers[0], "cluster")[0].pid)
        with server.journal_to_itself():
            os.killpg(frozen, signal.SIGSTOP)
        workers.append(server.spawn("worker"))
        before = server.api_client.until(id, "idle")
        assert "possibly have happened" in results(before)[0]
        hold.unlink()
        os.killpg(frozen, signal.SIGCONT)
        workers[0].terminate()  # it drains, so it first tries to record its result
        assert workers[0].wait(30) == 0
        assert server.api_client.thread(id) == before
        assert len(server.runs()) == 1
    finally:
        for worker in workers:
            if worker.poll() is None:
                worker.kill()


def test_a_worker_that_dies_is_logged_with_its_signal_and_its_work(server, fake, hold):
    fake.script(call("send_mail", {"to": "a", "hold": str(hold)}))
    id = server.start().api_client.start()
    eventually(server.runs)
    next(member for member in server.members("cluster") if not member.children()).kill()
    server.api_client.until(id, "idle")
    assert "was ended by SIGKILL" in server.log
    assert f"the tool_run of {id}" in server.log


def test_sigterm_waits_for_an_unsafe_call_and_takes_requests_but_starts_nothing_new(server, fake, hold):
    fake.script(call("send_mail", {"to": "a", "hold": str(hold)}))
    server.settings["FLOWRS_DRAIN_S"] = "0.01"
    id = server.start().api_client.start()
    eventually(server.runs)
    members = server.members()
    server.process.terminate()
    eventually(lambda: f"of send_mail in {id}" in server.log)
    later = server.api_client.start()
    hold.unlink()
    assert server.process.wait(30) == 0
    eventually(lambda: all(map(is_gone, members)), 10)
    assert not any(wal.stat().st_size for wal in server.folder.glob("*-wal"))
    assert "Traceback" not in server.log
    assert len(fake.requests) == 1
    assert results(server.start().api_client.until(id, "idle")) == ["Sent to a."]
    server.api_client.until(later, "idle")


def test_a_second_signal_stops_at_once_and_the_call_is_shown_to_a_person(server, fake, hold):
    fake.script(call("send_mail", {"to": "a", "hold": str(hold)}))
    server.start().api_client.start()
    eventually(server.runs)
    server.process.terminate()
    eventually(lambda: "A second signal" in server.log)
    server.stop(signal.SIGTERM)
    assert "of send_mail" in eventually(server.start(healthy=False).person.items)[0]["detail"]
