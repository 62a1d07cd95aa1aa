import sqlite3
from contextlib import closing

import pytest
from django.db import connection
from django.db.transaction import atomic

from flowrs.core import clock, database, sql
from journal import runner
from journal.claims import BATCH, Claims
from journal.models import RunningOperation, Task
from tests.support.api import REFUND
from tests.support.fake_provider import call
from tests.support.rig import is_a_completion


def test_a_decision_does_not_wait_behind_a_burst_of_invocations(rig, api_client, person, model, runtime):
    model.script(call("refund", REFUND))
    id = api_client.start()
    rig.settle()
    for _ in range(3 * BATCH):
        runtime.invoke()
    person.approve()
    assert id in [claim.task for claim in rig.claim()[:2]]


def test_one_owners_many_trees_do_not_hold_up_another_owner(rig, api_client, person, model):
    for _ in range(3 * BATCH):
        api_client.start()
    id = person.start()
    assert id in [claim.task for claim in rig.claim()[:2]]


def test_a_free_completion_goes_to_the_owner_who_has_fewest(rig, api_client, person, model, configure):
    configure(FLOWRS_THREADS_IN_FLIGHT=2, FLOWRS_THREADS_WINDOW=100_000)
    api_client.start()
    rig.settle()
    for _ in range(6):
        api_client.start()
    rig.settle(holding=is_a_completion)
    id = person.start()
    rig.settle(holding=is_a_completion)
    rig.finish_operation()
    rig.run_slices()
    assert rig.operations[-1].task == id


def test_a_task_that_kills_its_worker_under_an_unwritten_claim_is_still_quarantined(rig, api_client, person, model):
    claims = Claims()
    rig.pass_time(seconds=1)
    id = api_client.start()
    assert [claim.task for claim in claims.take()] == [id]
    assert claims.take() == []
    for _ in range(runner.MAX_ATTEMPTS + 2):
        rig.pass_time(seconds=9)
        last = Claims().take()
    runner.run_claims(rig, last)
    assert Task.objects.get().quarantined
    assert person.item()["kind"] == "trouble"


def test_a_slice_that_fails_is_tried_again_under_a_written_claim_and_an_outdated_claim_runs_nothing(
    rig, api_client, model
):
    claims = Claims()
    rig.pass_time(seconds=1)
    api_client.start()
    first = claims.take()
    rig.pass_time(seconds=9)
    second = claims.take()
    assert Task.objects.get().leased_until > clock.now()
    runner.run_claims(rig, first)
    assert rig.operations == []
    runner.run_claims(rig, second)
    assert len(rig.operations) == 1


def test_completions_are_capped_and_the_least_busy_tree_goes_first(rig, api_client, model, configure):
    configure(FLOWRS_THREADS_IN_FLIGHT=2, FLOWRS_THREADS_WINDOW=100_000)
    busy = api_client.start(budget={"tokens": 2_000_000})
    rig.settle()
    forks = [api_client.ok("POST", f"/api/threads/{busy}/fork", {"at": 1})["id"] for _ in range(6)]
    rig.settle(holding=is_a_completion)
    quiet = api_client.start()
    rig.settle(holding=is_a_completion)
    assert RunningOperation.objects.count() == 2
    assert api_client.thread(quiet)["waiting_on"][0]["kind"] == "model"
    rig.finish_operation()
    rig.run_slices()
    assert len(rig.operations) == 2
    assert rig.operations[-1].task == quiet
    rig.settle()
    assert {api_client.thread(id)["state"] for id in (*forks, quiet)} == {"idle"}


@pytest.mark.parametrize(
    "write",
    [lambda: sql.run("DELETE FROM journal_worker"), lambda: Task.objects.update(attempts=0), atomic(lambda: None)],
    ids=["raw", "orm", "transaction"],
)
def test_every_writer_keeps_asking_for_sqlites_lock_and_never_backs_off(rig, write):
    if database.on_postgres():
        pytest.skip("PostgreSQL queues its waiters")
    tries = []

    def release_at_the_third_try(statement):
        tries.append(statement)
        if len(tries) == 3:
            holder.rollback()

    with closing(sqlite3.connect(connection.settings_dict["NAME"])) as holder:
        connection.ensure_connection()
        holder.execute("BEGIN IMMEDIATE")
        connection.connection.set_trace_callback(release_at_the_third_try)
        try:
            write()
        finally:
            connection.connection.set_trace_callback(None)
    assert tries[:3] == [tries[0]] * 3
