"""Questions, sleeps, the queue, and providers that fail."""

import pytest

from journal import runner, tasks
from journal.models import Input
from tests.support.api import entries, results, waits
from tests.support.fake_provider import call, fail, say
from tests.support.racing import at_once
from threads.machine import limits


def test_a_question_waits_for_its_answer(rig, api_client, person, model):
    model.script(call("ask_person", {"question": "Which?", "choices": ["red", "blue"]}))
    id = api_client.start()
    rig.settle()
    item = person.item()
    assert item["kind"] == "question"
    assert item["arguments"]["choices"] == ["red", "blue"]
    assert person.decide(item).status_code == 400
    assert person.decide(item, "answer", text=" ").status_code == 400
    answer = {"item": item["id"], "decision": "answer", "text": "Blue."}
    assert person.ok("POST", f"/api/threads/{id}/decide", answer)["state"] == "answered"
    rig.settle()
    assert model.requests[1].last.text == "Blue."


def test_a_sleep_is_a_row_that_comes_due(rig, api_client, model):
    model.script(call("sleep", {"seconds": 86_400}))
    id = api_client.start()
    rig.settle()
    rig.pass_time(hours=23, minutes=59)
    rig.crash()
    rig.settle()
    assert waits(api_client.thread(id)) == ["timer"]
    rig.pass_time(minutes=1)
    rig.settle()
    assert results(api_client.thread(id)) == ["Slept for the whole time."]
    assert api_client.thread(id)["state"] == "idle"


def test_words_end_a_sleep_and_its_timer_is_then_ignored(rig, api_client, model):
    model.script(call("sleep", {"seconds": 60}), call("sleep", {"seconds": 600}))
    id = api_client.start()
    rig.settle()
    first = api_client.thread(id)["waiting_on"][0]["call"]
    api_client.say(id, "Wake up.")
    rig.settle()
    tasks.post(id, "timer", {"key": first})
    rig.pass_time(seconds=61)
    rig.settle()
    assert results(api_client.thread(id)) == ["Woken, because something arrived."]
    assert waits(api_client.thread(id)) == ["timer"]
    assert len(model.requests) == 2


def test_a_wait_keeps_the_time_it_began(rig, api_client, model):
    model.script(call("ask_person", {"question": "Which?"}))
    id = api_client.start()
    rig.settle()
    before = api_client.thread(id)["waiting_on"]
    rig.pass_time(hours=1)
    api_client.say(id, "Still there?")
    rig.settle()
    assert api_client.thread(id)["waiting_on"] == before


def test_inputs_are_read_in_the_order_they_came(rig, api_client, model):
    id = api_client.start("0")
    for number in range(1, 20):
        api_client.say(id, str(number))
    rig.settle()
    assert [message.text for message in model.requests[0].messages] == [str(number) for number in range(20)]


def test_thirty_copies_of_an_input_at_once_are_one_input(rig, api_client, model):
    id = api_client.start()
    answers = at_once([lambda: api_client.say(id, "Hello.", id="one")] * 30)
    assert sorted(answer["duplicate"] for answer in answers) == [False] + [True] * 29
    assert Input.objects.count() == 1
    rig.settle()
    assert api_client.say(id, "Hello.", id="one") == {"id": "one", "duplicate": True}
    rig.settle()
    assert [entry["text"] for entry in entries(api_client.thread(id), "words")] == ["Do the job.", "Hello."]
    assert api_client.post(f"/api/threads/{id}/input", {"text": "Other.", "id": "one"}).status_code == 409


def test_an_input_that_arrives_as_a_slice_ends_host_retries_unprompted(rig, api_client, model):
    id = api_client.start()
    for number in range(15):
        rig.until_a_completion_is_out()
        finished = rig.run_operation()
        at_once([lambda: runner.record(rig, [finished]), lambda: api_client.say(id, f"Word {number}.")])  # noqa: B023
    rig.settle()
    assert model.requests[-1].last.text == "Word 14."
    assert len(model.requests) == 16


def test_a_closed_thread_takes_nothing_and_keeps_what_it_had_not_read(rig, api_client, model):
    id = api_client.start()
    api_client.say(id, "Unread.", id="one")
    assert api_client.close(id)["state"] == "closed"
    assert api_client.close(id)["state"] == "closed"  # closing again is no error
    assert api_client.post(f"/api/threads/{id}/input", {"text": "More."}).status_code == 409
    assert api_client.say(id, "Unread.", id="one")["duplicate"]
    rig.settle()
    assert entries(api_client.thread(id), "note")[0]["unread"]["text"] == "Unread."
    assert model.requests == []


@pytest.mark.parametrize("wire", ["openai", "anthropic"])
def test_a_busy_provider_is_retried_when_it_asks_to_be_and_costs_nothing(rig, api_client, model):
    model.script(fail(429, retry_after=30), fail(503))
    id = api_client.start()
    rig.settle()
    rig.pass_time(seconds=25)
    rig.crash()
    rig.settle()
    assert len(model.requests) == 2
    assert waits(api_client.thread(id)) == ["model"]
    assert api_client.thread(id)["spent"]["tokens"] == 0
    rig.pass_time(seconds=6)
    rig.settle()
    assert api_client.thread(id)["spent"]["tokens"] == model.billed > 0


def test_retries_that_are_charged_end_at_a_person(rig, api_client, person, model):
    model.respond = lambda seen: fail(504)
    id = api_client.start(tools=[])
    for _ in range(limits.ATTEMPTS + 3):
        rig.settle()
        rig.pass_time(minutes=5)
    assert len(model.requests) == limits.ATTEMPTS
    assert person.item()["kind"] == "trouble"
    person.decide(person.item(), "reject")
    assert api_client.thread(id)["state"] == "closed"


def test_a_refused_key_goes_to_a_person_at_once(rig, api_client, person, model):
    model.script(fail(401), say("Back."))
    id = api_client.start()
    rig.settle()
    assert "FLOWRS_THREADS_API_KEY" in person.item()["detail"]
    person.approve()
    rig.settle()
    assert api_client.thread(id)["reply"] == "Back."


def test_an_unknown_window_is_trouble_that_names_the_setting(rig, api_client, person, model, configure):
    model.window = None
    id = api_client.start()
    rig.settle()
    assert "FLOWRS_THREADS_WINDOW" in person.item()["detail"]
    model.window = 200_000
    configure(FLOWRS_THREADS_WINDOW=8000)
    person.approve()
    rig.settle()
    assert api_client.thread(id)["reply"] == "Done."
    assert model.requests[0].max_output == 2000


def test_words_from_a_page_lead_back_to_a_relative_address(api_client, alice):
    assert alice.post(f"/threads/{api_client.start()}/say", {"text": "More.", "back": "new"}).url == "new"
