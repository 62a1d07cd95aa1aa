from functools import partial

import pytest
from django.db import transaction

from audit.models import Entry
from journal import runner
from journal.models import Task
from journal.outbox import attempts, queues
from journal.outbox.models import Delivery, DeliveryQueue
from tests.support.racing import at_once
from tests.support.receiver import Receiver

cancel, drop_oldest = map(transaction.atomic, (queues.cancel, queues.drop_oldest))


@transaction.atomic
def open_queue(*arguments, **options):
    return queues.start(*arguments, **options).task_id


@transaction.atomic
def put(queue, *numbers, **options):
    for number in numbers:
        queues.put(queue, str(number), label="event", **options)


@pytest.fixture
def queue(rig, channel, receiver):
    return open_queue("test", receiver.url, about="job", owner="agent")


def test_messages_go_in_order_and_one_given_up_on_blocks_none(rig, queue, receiver, channel):
    receiver.script(500, 200, 400)
    put(queue, 1, 2)
    rig.settle()
    put(queue, 3)
    rig.settle()
    assert receiver.bodies == [1]
    rig.pass_time(seconds=10)
    rig.settle()
    assert receiver.bodies == [1, 1, 2, 3]
    assert channel.ended == []
    put(queue, 4, last=True)
    put(queue, 5)
    rig.settle()
    assert receiver.bodies[4:] == [4]
    assert channel.ended == [("job", True)]


def test_dropping_spares_what_is_being_sent_and_what_is_not_droppable(rig, queue, receiver):
    put(queue, 1, 2, droppable=True)
    put(queue, 3)
    put(queue, 4, 5, droppable=True)
    rig.run_slices()
    assert drop_oldest(queue, keep=5) == 0
    assert drop_oldest(queue, keep=2) == 2
    assert drop_oldest(queue, keep=2) == 0
    rig.settle()
    assert receiver.bodies == [1, 3, 5]
    assert Delivery.objects.exclude(body=None).count() == 0


def test_dropping_a_message_that_waits_to_retry_keeps_the_queues_delay(rig, queue, receiver):
    receiver.script(500)
    put(queue, 1, 2, droppable=True)
    rig.settle()
    drop_oldest(queue, 1)
    rig.settle()
    assert receiver.bodies == [1]
    rig.pass_time(seconds=10)
    rig.settle()
    assert receiver.bodies == [1, 2]


@pytest.mark.parametrize(("step", "sent"), [("claim", 0), ("run_slices", 0), ("settle", 1)])
def test_after_a_cancel_nothing_goes_out(rig, queue, receiver, channel, step, sent):
    receiver.script(500)
    put(queue, 1, 2)
    getattr(rig, step)()
    cancel(queue)
    cancel(queue)
    put(queue, 3)
    rig.pass_time(days=1)
    rig.settle()
    assert len(receiver.received) == sent
    assert channel.ended == [("job", False)]
    assert DeliveryQueue.objects.get().url == ""
    assert list(Delivery.objects.values_list("state", "body")) == [("cancelled", None)] * 2


def test_only_a_person_can_cancel_a_queue_through_the_api(queue, api_client, person):
    assert api_client.post(f"/api/tasks/{queue}/cancel").status_code == 403
    assert Task.objects.get().state == "idle"
    assert person.ok("POST", f"/api/tasks/{queue}/cancel")["state"] == "closed"


def test_an_idle_queue_outlasts_an_inactive_tree_but_not_for_ever(rig, queue, receiver, channel):
    rig.pass_time(days=31)
    rig.run_periodic_jobs()
    assert not Entry.objects.exists()
    put(queue, 1)
    rig.settle()
    rig.pass_time(days=61)
    rig.run_periodic_jobs()
    assert receiver.bodies == [1]
    assert channel.ended == [("job", False)]


def test_writers_and_a_worker_at_once_lose_nothing(rig, channel, receiver, api_client):
    queue = open_queue("test", receiver.url, about=api_client.start(), owner="agent")
    at_once([rig.settle, *(partial(put, queue, n, n + 100) for n in range(8))])
    rig.settle()
    assert sorted(receiver.bodies[::2]) == list(range(8))
    assert receiver.bodies[1::2] == [n + 100 for n in receiver.bodies[::2]]


@pytest.fixture
def backlog(rig, send, monkeypatch):
    """Six deliveries to one origin: two are being sent, and four wait for the concurrency limit."""
    monkeypatch.setattr(attempts, "PER_ORIGIN", 2)
    deliveries = []
    for number in range(6):
        deliveries.append(send(str(number)))
        rig.run_slices()
    return deliveries


def test_a_full_origin_holds_up_no_other_and_its_waiting_queues_are_not_polled(rig, backlog, send):
    rig.pass_time(seconds=30)
    rig.run_periodic_jobs()
    assert len(rig.operations) == 2
    assert rig.claim() == []
    with Receiver() as healthy:
        send(url=healthy.url)
        rig.run_slices()
        rig.finish_operation(-1)
        assert len(healthy.received) == 1


def test_waiting_queues_go_in_order_and_a_new_one_goes_last(rig, backlog, send, receiver):
    send("6")
    rig.finish_operation()
    rig.settle()
    assert receiver.bodies == list(range(7))


def test_two_outcomes_in_one_commit_wake_two(rig, backlog):
    runner.record(rig, [rig.run_operation(), rig.run_operation()])
    rig.run_slices()
    assert {each.task for each in rig.operations} == {delivery.queue_id for delivery in backlog[2:4]}


def test_a_cancelled_queue_gives_its_place_to_the_next(rig, backlog):
    cancel(backlog[0].queue_id)
    cancel(backlog[2].queue_id)
    rig.run_slices()
    assert [each.task for each in rig.operations[2:]] == [backlog[3].queue_id]


def test_the_periodic_job_makes_up_for_a_lost_wake(rig, backlog):
    rig.finish_operation()
    Task.objects.update(run_at=None)
    rig.run_periodic_jobs()
    rig.run_slices()
    assert len(rig.operations) == 2
