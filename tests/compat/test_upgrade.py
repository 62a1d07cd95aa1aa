"""A journal that a released server left when it was killed opens under this code, and all its work ends as it should.

upgrade/record.py says what that work is. These tests use only public interfaces, so that no refactoring changes them.
"""

import json
import shutil
import signal
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from standardwebhooks import Webhook

from tests.compat.upgrade import dumps
from tests.compat.upgrade.deployment import WEBHOOK_SECRET, deployment_in
from tests.compat.upgrade.record import CHILD_INSTRUCTIONS, CHILD_SLEEP_S
from tests.support.api import entries, results
from tests.support.fake_provider import say
from tests.support.server import eventually

pytestmark = [pytest.mark.served, pytest.mark.slow]

BUILD = "after-the-upgrade"
DOWNTIME = timedelta(seconds=CHILD_SLEEP_S + 60)  # from the kill to the upgrade, on whatever day the tests run
TIMEOUT_S = 60
MAY_HAVE_HAPPENED = "possibly have happened"


def wait_for(condition):
    """Wait, and go on even if the condition never holds, so that only the tests of that work fail."""
    with suppress(AssertionError):
        eventually(condition, TIMEOUT_S)


class Upgrade:
    """Takes a recorded journal through an upgrade, and keeps what was seen before and after its tasks were resumed."""

    def __init__(self, recording, deployment):
        self.recording, self.deployment = recording, deployment
        self.server, self.runtime = deployment.server, deployment.runtime
        self.recorded = json.loads((recording / "facts.json").read_text())

    def open_journal(self):
        dumps.load(
            self.deployment.journal,
            (self.recording / "journal.sql").read_text(),
            shift=datetime.now(UTC) - DOWNTIME - datetime.fromisoformat(self.recorded["killed_at"]),
            origins={old: self.deployment.origins[name] for name, old in self.recorded["origins"].items()},
        )
        shutil.copy(self.recording / "audit.jsonl", self.deployment.audit_file)
        self.deployment.provider.respond = lambda seen: say("Awake." if CHILD_INSTRUCTIONS in words(seen) else "Done.")
        self.server.start()

    def observe_while_held(self):
        wait_for(
            lambda: (
                all(self.runtime.messages(id) for id in ("refused", "sending", "task watch"))
                and self.notices().keys() >= self.recorded["notices"].keys()
            )
        )
        self.threads_while_held = self.read_threads()
        self.items_while_held = {item["id"]: item for item in self.server.person.items()}
        self.callbacks_while_held = self.runtime.receiver.bodies
        self.notices_while_held = self.notices()
        self.runs_while_held = self.server.runs()
        self.completions_while_held = list(self.deployment.provider.requests)

    def resume_and_approve(self):
        person, items = self.server.person, self.recorded["items"]
        (upgrade,) = eventually(lambda: [item for item in person.items() if item["kind"] == "upgrade"], TIMEOUT_S)
        person.approve(upgrade)
        for name in ("approval", "proposal", "gated", "set voltage"):
            person.approve(items[name])
        self.deployment.approve_as("bob", items["two people"]["id"])

    def cancel_the_limit_watch(self):
        """Cancel it once it has reported the new voltage, since it would otherwise last for a day."""
        wait_for(lambda: self.runtime.events("limit watch"))
        (confirmation,) = with_id(self.recorded["callbacks"], "limit watch")
        self.server.person.ok("POST", f"/api/tasks/{json.loads(confirmation['text'])['subscription']}/cancel")

    def observe_the_end(self):
        wait_for(lambda: not self.read_unfinished_tasks())
        self.unfinished_tasks = self.read_unfinished_tasks()
        self.threads = self.read_threads()
        self.items = {item["id"]: item for item in self.server.person.items("all")}
        self.graph = self.server.api_client.ok("GET", f"/api/graphs/{self.threads['proposal']['graph']}")
        self.server.stop(signal.SIGTERM)
        self.verification = self.server.run("audit", "verify")

    def read_threads(self):
        return {name: self.server.api_client.thread(id) for name, id in self.recorded["threads"].items()}

    def read_unfinished_tasks(self):
        return [task for task in self.deployment.tasks() if task["state"] not in ("idle", "closed")]

    def notices(self):
        return {notice.headers["webhook-id"]: notice for notice in list(self.deployment.webhook.received)}


def words(seen):
    """Return all that a completion request holds as the user's words."""
    return "\n".join(message.text for message in seen.messages if message.role == "user")


def with_id(callbacks, id):
    return [body for body in callbacks if id in (body.get("id"), body.get("tool_call_id"))]


def with_arguments(runs, **arguments):
    return [run for run in runs if run["arguments"] == arguments]


# For the session, not the module: conftest.py spreads served tests among other modules' tests.
@pytest.fixture(scope="session", params=sorted(path.name for path in dumps.RECORDINGS.iterdir()))
def upgrade(request, tmp_path_factory):
    """A finished upgrade from one release. Its server has stopped by the time that any test looks."""
    with deployment_in(tmp_path_factory.mktemp("upgrade"), FLOWRS_BUILD=BUILD) as deployment:
        upgrade = Upgrade(dumps.RECORDINGS / request.param / dumps.DATABASE, deployment)
        upgrade.open_journal()
        upgrade.observe_while_held()
        upgrade.resume_and_approve()
        upgrade.cancel_the_limit_watch()
        upgrade.observe_the_end()
    return upgrade


def test_threads_are_held_and_nothing_runs_until_a_person_resumes_them(upgrade):
    states = {name: thread["state"] for name, thread in upgrade.threads_while_held.items()}
    assert states == dict.fromkeys(upgrade.recorded["threads"], "held")
    assert upgrade.runs_while_held == []
    assert upgrade.completions_while_held == []


@pytest.mark.parametrize("name", ["approval", "proposal", "two people", "gated", "set voltage"])
def test_an_open_item_shows_what_it_showed_before(upgrade, name):
    before = upgrade.recorded["items"][name]
    after = upgrade.items_while_held[before["id"]]
    for field in ("kind", "task", "tool", "arguments", "stale", "required", "approvals"):
        assert after[field] == before[field], field
    assert after["shown"].items() >= before["shown"].items()


def test_an_approved_call_runs_once_with_the_arguments_that_were_shown(upgrade):
    shown = upgrade.recorded["items"]["approval"]["arguments"]
    assert [run["tool"] for run in with_arguments(upgrade.server.runs(), **shown)] == ["refund"]
    assert results(upgrade.threads["approval"]) == ["Refunded 250 on A-17."]


def test_a_vote_from_before_the_upgrade_counts_as_one_of_two(upgrade):
    item = upgrade.items[upgrade.recorded["items"]["two people"]["id"]]
    assert item["approvals"] == ["alice", "bob"]
    assert [run["approved_by"] for run in with_arguments(upgrade.server.runs(), account="C-3")] == ["bob"]
    assert results(upgrade.threads["two people"]) == ["Closed C-3."]


def test_an_approved_proposal_changes_its_graph(upgrade):
    assert upgrade.graph["version"] == 2
    assert upgrade.graph["document"]["nodes"]["smooth"]["cutoff_hz"] == 7
    (result,) = results(upgrade.threads["proposal"])
    assert "version 2" in result


def test_a_completion_that_was_cut_off_is_charged_its_reservation_and_retried(upgrade):
    thread, reserved = upgrade.threads["completion"], upgrade.recorded["reserved_tokens"]
    assert [note["cost"]["tokens"] for note in entries(thread, "note")] == [reserved]
    (retry,) = entries(thread, "completion")
    assert retry["text"] == "Done."
    assert thread["spent"]["tokens"] == reserved + retry["cost"]["tokens"]


def test_a_threads_unsafe_call_is_reported_as_possibly_done_and_not_sent_again(upgrade):
    (result,) = results(upgrade.threads["unsafe"])
    assert MAY_HAVE_HAPPENED in result
    assert with_arguments(upgrade.server.runs(), to="ann") == []


def test_a_threads_repeatable_call_is_sent_again_under_the_same_id(upgrade):
    (first,) = with_arguments(upgrade.recorded["tool_runs"], query="tides")
    assert [run["id"] for run in with_arguments(upgrade.server.runs(), query="tides")] == [first["id"]]
    assert results(upgrade.threads["repeatable"]) == ["Found tides."]


def test_a_sleeping_child_wakes_and_reports_to_its_parent(upgrade):
    child = upgrade.threads["child"]
    assert [result["tool"] for result in entries(child, "result")][-1:] == ["sleep"]
    assert child["state"] == "closed"
    (report,) = entries(upgrade.threads["parent"], "event")
    assert report["child"] == child["id"]
    assert report["text"] == "Awake."
    assert report["final"] is True


def test_a_proof_that_was_cut_off_starts_again_and_answers_its_thread(upgrade):
    (result,) = results(upgrade.threads["proof"])
    assert json.loads(result)["verdict"] == "proved"


@pytest.mark.parametrize(
    "name", ["approval", "proposal", "two people", "parent", "completion", "unsafe", "repeatable", "proof"]
)
def test_a_root_thread_ends_idle_with_the_models_reply(upgrade, name):
    assert upgrade.threads[name]["state"] == "idle"
    assert upgrade.threads[name]["reply"] == "Done."


def test_an_approved_rap_call_runs_once_and_is_answered(upgrade):
    shown = upgrade.recorded["items"]["gated"]["arguments"]
    assert [run["tool"] for run in with_arguments(upgrade.server.runs(), **shown)] == ["refund"]
    assert upgrade.runtime.text("gated") == "Refunded 900 on B-4."


def test_an_unsafe_rap_call_is_reported_as_possibly_done_and_not_sent_again(upgrade):
    assert MAY_HAVE_HAPPENED in upgrade.runtime.text("unsafe")
    assert with_arguments(upgrade.server.runs(), to="ben") == []


def test_a_repeatable_rap_call_is_sent_again_under_the_same_id(upgrade):
    (first,) = with_arguments(upgrade.recorded["tool_runs"], query="winds")
    assert [run["id"] for run in with_arguments(upgrade.server.runs(), query="winds")] == [first["id"]]
    assert upgrade.runtime.text("repeatable") == "Found winds."


def test_a_subscription_reports_its_task_as_held_and_follows_it_to_the_end(upgrade):
    events = upgrade.runtime.events("task watch")
    assert events[0]["state"] == "held"
    assert events[-1]["state"] == "closed"
    *earlier, last = upgrade.runtime.messages("task watch")
    assert [message for message in earlier if message.get("final")] == []
    assert last["final"] is True


def test_a_subscription_numbers_its_events_on_from_the_last_one_sent(upgrade):
    last_sent = json.loads(with_id(upgrade.recorded["callbacks"], "task watch")[-1]["text"])["seq"]
    numbers = [event["seq"] for event in upgrade.runtime.events("task watch")]
    assert numbers[0] == last_sent + 1
    assert numbers == list(range(numbers[0], numbers[-1] + 1))


def test_a_limit_watch_sees_the_approved_voltage_and_sends_a_final_event_when_cancelled(upgrade):
    crossing, ending = upgrade.runtime.events("limit watch")
    assert crossing["side"] == "above"
    assert crossing["value"] == upgrade.recorded["items"]["set voltage"]["arguments"]["value"]
    assert ending["ended"] == "cancelled"
    assert upgrade.runtime.messages("limit watch")[-1]["final"] is True


@pytest.mark.parametrize("id", ["refused", "sending"])
def test_an_undelivered_callback_arrives_once_and_unchanged_without_a_resume(upgrade, id):
    attempted = with_id(upgrade.recorded["callbacks"], id)[0]
    assert with_id(upgrade.callbacks_while_held, id) == [attempted]
    assert upgrade.runtime.messages(id) == [attempted]
    assert with_arguments(upgrade.server.runs(), text=attempted["text"]) == []


def test_undelivered_notices_arrive_signed_and_under_their_ids_without_a_resume(upgrade):
    arrived = {
        id: Webhook(WEBHOOK_SECRET).verify(notice.body, dict(notice.headers))
        for id, notice in upgrade.notices_while_held.items()
        if id in upgrade.recorded["notices"]
    }
    assert arrived == upgrade.recorded["notices"]


def test_no_task_or_item_is_left_unfinished(upgrade):
    assert upgrade.unfinished_tasks == []
    left = [item for item in upgrade.items.values() if item["state"] != "approved"]
    # The kill that ended the recording cut off two unsafe calls, and a person is told of each.
    assert ["was cut off, and may have happened" in item["detail"] for item in left] == [True, True]


def test_the_provider_accepts_every_prompt_that_is_built_from_an_old_history(upgrade):
    assert upgrade.deployment.provider.violations == []


def test_the_audit_log_goes_on_from_the_old_one_and_verifies(upgrade):
    old, new = (upgrade.recording / "audit.jsonl").read_text(), upgrade.deployment.audit_file.read_text()
    assert new.startswith(old)
    assert "review.decided" in {json.loads(line)["action"] for line in new.removeprefix(old).splitlines()}
    assert upgrade.verification.returncode == 0, upgrade.verification.stderr


def test_the_server_logs_no_error(upgrade):
    assert " ERROR " not in upgrade.server.log
    assert "Traceback" not in upgrade.server.log
