import random
from contextlib import closing
from itertools import chain

import pytest
from django.db import connection, transaction
from django.db.utils import ConnectionHandler

from flowrs.core import clock, notify, sql, storage
from flowrs.core.config import config
from journal import claims, runner, wired
from journal.models import LEASE_S, Task
from tests.support.api import results, waits
from tests.support.fake_provider import call
from tests.support.racing import at_once


def test_sqlite_commits_are_durable(rig):
    if connection.vendor == "sqlite":
        with closing(ConnectionHandler({"default": storage.database(config())})["default"]) as served:
            mode = served.cursor().execute("PRAGMA journal_mode").fetchone()
            synchronous = served.cursor().execute("PRAGMA synchronous").fetchone()
        assert mode == ("wal",)
        assert synchronous == (2,)  # FULL
    else:
        assert sql.rows("SHOW synchronous_commit") == [("on",)]


def test_racing_claimers_never_share_a_task(rig, api_client):
    started = {api_client.start() for _ in range(40)}
    claimed = [claim.task for claims in at_once([lambda: list(iter(rig.claim, []))] * 6) for claim in chain(*claims)]
    claimed += [claim.task for claim in chain(*iter(rig.claim, []))]  # a claimer gives up when it loses a whole batch
    assert sorted(claimed) == sorted(started)


@pytest.mark.parametrize("count", [5, 12], ids=["oldest first", "in fair turns"])
def test_tasks_that_fall_due_together_are_claimed_by_age_on_any_database(rig, samples, count):
    tasks = [samples.start() for _ in range(count)]
    random.Random(0).shuffle(tasks)  # so that their ages do not follow the order of the rows
    for place, task in enumerate(tasks):
        Task.objects.filter(id=task).update(created_at=clock.after(place - 100))
    Task.objects.update(run_at=clock.now())
    assert [claim.task for claim in rig.claim()] == tasks[: claims.BATCH]


def test_a_claim_that_outlived_its_lease_writes_nothing(rig, api_client, model):
    api_client.start()
    frozen = rig.claim()
    assert not rig.claim()
    rig.pass_time(seconds=LEASE_S + 1)
    fresh = rig.claim()
    runner.run_claims(rig, frozen)
    assert rig.operations == []
    assert Task.objects.get().claim == fresh[0].version
    runner.run_claims(rig, fresh + fresh)
    assert len(rig.operations) == 1


def test_a_task_that_keeps_killing_its_worker_goes_to_a_person(rig, api_client, person, model):
    id = api_client.start()
    for _ in range(runner.MAX_ATTEMPTS):
        assert rig.claim()
        rig.crash()
    rig.settle()
    api_client.say(id, "Hello?")
    assert person.item()["kind"] == "trouble"
    assert waits(api_client.thread(id)) == ["person"]
    assert rig.claim() == []
    person.approve()
    rig.settle()
    assert api_client.thread(id)["state"] == "idle"
    assert model.requests[0].last.text == "Hello?"


@pytest.fixture
def broken(monkeypatch):
    """The tasks whose slices raise, after doing all their work."""
    kind, tasks = wired.task_kinds["thread"], set()
    run = kind.run

    def run_and_fail(slice):
        run(slice)
        assert slice.task.id not in tasks

    monkeypatch.setattr(kind, "run", run_and_fail)
    return tasks


def test_a_slice_that_fails_sends_nothing_and_spares_its_batch(rig, api_client, model, broken, bugs):
    bad, good = api_client.start(), api_client.start()
    broken.add(bad)
    rig.run_slices()
    assert [each.task for each in rig.operations] == [good]
    assert bad in bugs.pop()


def test_a_result_outlives_a_bug_in_the_slice_that_takes_it(rig, api_client, model, broken, bugs):
    model.script(call("send_mail", {"to": "a"}))
    id = api_client.start()
    rig.until_a_tool_is_out()
    broken.add(id)
    rig.finish_operation()
    broken.clear()
    rig.settle()
    assert results(api_client.thread(id)) == ["Sent to a."]
    assert id in bugs.pop()


def test_a_notification_is_sent_after_a_commit_and_not_after_a_rollback(rig):
    with closing(notify.listen("change")) as listener:
        with transaction.atomic():
            notify.changed("undone")
            transaction.set_rollback(True)
        with transaction.atomic():
            notify.changed("kept")
            assert listener.wait(0.01) == []
        assert listener.wait(10) == ["kept"]
