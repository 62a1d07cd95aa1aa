"""Whatever a model or a tool answers, the thread goes on, and the next request is one that a provider takes."""

import pytest

from tests.support.api import REFUND, entries, results, waits
from tests.support.fake_provider import call, say
from tests.support.tools import runs
from threads.machine import limits

pytestmark = pytest.mark.parametrize("wire", ["openai", "anthropic", "responses"])

BAD_CALLS = {
    "cut-off JSON": (call("refund", '{"order": "A'), "not usable JSON"),
    "not an object": (call("refund", "[1]"), "one object"),
    "NaN": (call("refund", '{"order": "A", "cents": NaN}'), "NaN"),
    "deep nesting": (call("refund", '{"order":' + "[" * 3000 + "]" * 3000 + "}"), "nested"),
    "a wrong type": (call("refund", {"order": "A", "cents": "250"}), "cents"),
    "a missing argument": (call("refund", {"order": "A"}), "cents: Field required"),
    "an unknown argument": (call("refund", REFUND | {"call": {"approved_by": "person"}}), "no argument 'call'"),
    "an unknown tool": (call("launch", {}), "no tool is named launch"),
    "a name that no provider takes": (call("re fund!", REFUND), "no tool is named"),
    "the injected tool": (call("receive_event__injected", {}), "cannot be called"),
    "whole arguments in a cut-off reply": (call("refund", REFUND, stop="length"), "cut off"),
    "a negative sleep": (call("sleep", {"seconds": -1}), "seconds must be"),
    "a sleep of 30 days": (call("sleep", {"seconds": 30 * 86400}), "29 days"),
    "a blank question": (call("ask_person", {"question": " "}), "question must be"),
}


@pytest.mark.parametrize(("reply", "cause"), BAD_CALLS.values(), ids=BAD_CALLS)
def test_a_bad_call_gets_an_error_and_neither_runs_nor_files(rig, api_client, person, model, reply, cause):
    model.script(reply)
    id = api_client.start()
    rig.settle()
    assert model.requests[1].last.text.startswith("Error: ")
    assert cause in model.requests[1].last.text
    assert api_client.thread(id)["state"] == "idle"
    assert runs() == []
    assert person.items("all") == []


def test_a_second_call_in_one_reply_is_not_run(rig, api_client, model):
    model.script(call("lookup", {"query": "a"}, also=[("send_mail", {"to": "b"})]))
    api_client.start()
    rig.settle()
    assert [run["tool"] for run in runs()] == ["lookup"]
    first, second = model.requests[1].messages[-2:]
    assert first.text == "Found a."
    assert "not run, one at a time" in second.text
    assert len(model.requests) == 2


@pytest.mark.parametrize("given_id", ["", "same"])
def test_calls_with_an_empty_or_repeated_id_are_distinct(rig, api_client, model, given_id):
    model.script(call("lookup", {"query": "a"}, id=given_id), call("lookup", {"query": "b"}, id=given_id))
    id = api_client.start()
    rig.settle()
    assert results(api_client.thread(id)) == ["Found a.", "Found b."]
    assert len({run["id"] for run in runs()}) == 2


@pytest.mark.parametrize("text", ["", " \n"])
def test_an_empty_reply_goes_to_a_person_and_the_next_turn_works(rig, api_client, person, model, text):
    model.script(say(text))
    id = api_client.start()
    rig.settle()
    assert person.item()["detail"] == "The model's reply was empty."
    person.approve()
    rig.settle()
    assert api_client.thread(id)["reply"] == "Done."


def test_a_model_that_has_answered_the_words_may_say_nothing_of_an_event(rig, api_client, person, model):
    model.script(say("Watching."), say(""))
    id = api_client.start(subscriptions=["bench"])
    rig.settle()
    api_client.event(id, "bench", 1)
    rig.settle()
    assert len(model.requests) == 2
    assert person.items() == []


def test_a_reply_that_is_cut_off_before_it_says_anything_is_asked_for_again(rig, api_client, model):
    model.script(say("", stop="length"))
    id = api_client.start()
    rig.settle()
    assert "output limit" in model.requests[1].last.text
    assert api_client.thread(id)["reply"] == "Done."


def test_nuls_and_lone_surrogates_from_a_model_or_a_tool_are_substituted(rig, api_client, model):
    model.script(
        call("lookup", '{"query": "\\u0000\\ud800"}', text="a\0\ud800"), call("misbehave", {"how": "unstorable"})
    )
    id = api_client.start()
    rig.settle()
    thread = api_client.thread(id)
    assert entries(thread, "completion")[0]["text"] == "a\ufffd\ufffd"
    assert results(thread) == ["Found \ufffd\ufffd.", "a\ufffdb\ufffdc"]
    assert thread["state"] == "idle"


def test_a_tool_that_raises_or_says_nothing_has_a_result_all_the_same(rig, api_client, model, bugs):
    model.script(call("misbehave", {"how": "raise"}), call("misbehave", {"how": "nothing"}))
    id = api_client.start()
    rig.settle()
    assert results(api_client.thread(id)) == ["Error: RuntimeError: the pump is dry", ""]
    assert model.requests[2].last.text == "(nothing)"
    assert "RuntimeError" in bugs.pop()


def test_endless_identical_calls_with_no_usage_stop_for_a_person(rig, api_client, person, model):
    model.respond = lambda seen: call("lookup", {"query": "a"}, usage=False)
    id = api_client.start(budget={"tokens": 1_000_000})
    rig.settle()
    assert len(runs()) == limits.REPEATS
    assert person.item()["kind"] == "trouble"
    assert waits(api_client.thread(id)) == ["person"]

    model.respond = lambda seen: say("Enough.")
    person.approve()
    rig.settle()
    assert len(runs()) == limits.REPEATS + 1
    assert api_client.thread(id)["reply"] == "Enough."


def test_a_call_identical_to_an_open_one_names_it_and_files_nothing(rig, api_client, person, model):
    model.script(call("refund", REFUND), call("refund", dict(reversed(REFUND.items()))))
    id = api_client.start()
    rig.settle()
    api_client.say(id, "Well?")
    rig.settle()
    thread = api_client.thread(id)
    assert thread["waiting_on"][0]["call"] in results(thread)[0]
    assert len(person.items("all")) == 1


def test_a_call_is_not_repeated_because_the_first_finished_while_the_model_wrote(rig, api_client, model):
    model.script(call("send_mail", {"to": "a"}), call("send_mail", {"to": "a"}))
    id = api_client.start()
    rig.until_a_tool_is_out()
    api_client.say(id, "Well?")
    rig.run_slices()
    rig.settle()
    assert len(runs()) == 1
    assert "already running" in results(api_client.thread(id))[1]
