"""Whether a thread has answered."""

import json

from journal.outbox.models import Delivery
from tests.support.api import REFUND
from tests.support.fake_provider import call, say
from threads import store


def test_it_has_answered_while_a_subscription_keeps_it_waiting(rig, api_client, model):
    id = api_client.start(subscriptions=["bench"])
    assert api_client.thread(id)["answered"] is False
    rig.settle()
    assert api_client.thread(id)["state"] == "waiting"
    assert api_client.thread(id)["answered"] is True
    api_client.event(id, "bench", 1)
    rig.until_a_completion_is_out()
    assert api_client.thread(id)["answered"] is True
    api_client.say(id, "And now?")
    assert api_client.thread(id)["answered"] is False


def test_words_that_are_queued_or_came_during_the_reply_are_not_answered(rig, api_client, model):
    id = api_client.start()
    rig.until_a_completion_is_out()
    api_client.say(id, "Also this.")
    rig.finish_operation()
    assert api_client.thread(id)["answered"] is False
    rig.settle()
    api_client.say(id, "And this.")
    assert api_client.thread(id)["answered"] is False


def test_it_has_not_while_a_call_is_out_or_its_result_is_unread(rig, api_client, person, model):
    model.script(call("refund", REFUND), say("A colleague is looking."))
    id = api_client.start()
    rig.settle()
    api_client.say(id, "Well?")
    rig.settle()
    assert api_client.thread(id)["answered"] is False
    person.approve()
    rig.until_a_completion_is_out()
    assert api_client.thread(id)["answered"] is False
    rig.settle()
    assert api_client.thread(id)["answered"] is True


def test_a_result_is_an_answer_and_words_in_its_place_are_not(rig, api_client, model):
    model.script(say("Solved."), call("final_result", {}))
    id = api_client.start(output_schema={})
    rig.until_a_completion_is_out()
    rig.finish_operation()
    assert api_client.thread(id)["answered"] is False
    rig.settle()
    assert api_client.thread(id)["answered"] is True


def test_the_webhook_hears_once_for_each_answer(rig, api_client, model, configure):
    secret = "whsec_" + "A" * 32
    configure(
        FLOWRS_WEBHOOK_URL="http://127.0.0.1:9/", FLOWRS_WEBHOOK_SECRET=secret, FLOWRS_WEBHOOK_EVENTS="thread.answered"
    )
    id = api_client.start(subscriptions=["bench"])
    for send in (lambda: api_client.event(id, "bench", 1), lambda: api_client.say(id, "More."), lambda: None):
        rig.settle(holding=lambda operation: operation.task != id)
        send()
    bodies = [json.loads(each.body) for each in Delivery.objects.all()]
    assert [(body["type"], body["data"]["thread"]) for body in bodies] == [("thread.answered", id)] * 2


def test_words_that_a_slice_takes_while_the_thread_is_being_read_are_not_answered(rig, api_client, model):
    id = api_client.start()
    rig.settle()
    api_client.say(id, "More.")
    (thread,) = store.summaries([id])
    rig.run_slices()
    assert store.is_answered(thread) is False
