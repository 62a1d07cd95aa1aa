import json

import pytest

from tests.support.api import results
from tests.support.fake_provider import call, drop
from threads.machine.transcript import Failure, Usage
from threads.providers.wire import responses


def read(*events):
    reader = responses.Reader(responses.context())
    reader.feed("".join(f"data: {json.dumps(event)}\n\n" for event in events).encode())
    return reader.finish()


@pytest.mark.parametrize("wire", ["responses"])
def test_reasoning_and_phases_go_back_in_their_places(rig, api_client, model):
    model.script(call("lookup", {"query": "a"}, text="Looking."), drop())
    id = api_client.start()
    rig.settle()
    reasoning, message, called, answered = model.requests[-1].body["input"][1:]
    assert reasoning["encrypted_content"] == "sealed-1"
    assert message["phase"] == "commentary"
    assert message["content"] == "Looking."
    assert called["call_id"] == answered["call_id"]
    assert [answered["output"]] == results(api_client.thread(id))
    assert api_client.thread(id)["history"][-1]["failure"] == "cut_off"


def test_items_count_when_the_last_event_lists_none():
    item = {"type": "function_call", "name": "lookup", "arguments": "{}"}
    usage = {"input_tokens": 9, "output_tokens": 2, "input_tokens_details": {"cached_tokens": 4}}
    done = {"type": "response.completed", "response": {"status": "completed", "output": [], "usage": usage}}
    reply = read({"type": "response.output_item.done", "item": item}, done)
    assert reply.calls == (("lookup", "{}"),)
    assert reply.usage == Usage(9, 2, 4)
    assert reply.stop == "end"


@pytest.mark.parametrize(
    ("event", "kind"),
    [
        ({"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}}, "overflow"),
        ({"type": "response.failed", "response": {"status": "failed"}}, "busy"),
        ({"type": "response.failed", "response": {"status": "failed", "usage": {"output_tokens": 9}}}, "cut_off"),
        ({"type": "response.failed", "response": {"error": {"code": "invalid_prompt"}}}, "refused"),
        ({"type": "error", "message": "Overloaded."}, "busy"),
        ({"type": "response.completed", "response": {"status": "completed", "output": [7]}}, "cut_off"),
    ],
)
def test_an_error_inside_a_200_is_a_failure(event, kind):
    outcome = read(event)
    assert isinstance(outcome, Failure)
    assert outcome.kind == kind


def test_a_failed_response_is_not_classified_by_the_instructions_that_it_repeats():
    response = {"instructions": "Say if a prompt is too long.", "error": {"code": "server_error"}}
    assert read({"type": "response.failed", "response": response}).kind == "busy"
