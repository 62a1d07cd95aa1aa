import json

import pytest
from django.core.management import CommandError, call_command

from tests.support.api import results
from tests.support.fake_provider import call, drop, fail, say
from threads.machine.transcript import Failure, Usage
from threads.providers.wire import responses


def read(*events):
    reader = responses.Reader()
    reader.feed("".join(f"data: {json.dumps(event)}\n\n" for event in events).encode())
    return reader.finish()


@pytest.mark.parametrize("wire", ["responses"])
def test_reasoning_and_phases_go_back_in_their_places(rig, agent, model):
    model.script(call("lookup", {"query": "a"}, text="Looking."), drop())
    id = agent.start()
    rig.settle()
    reasoning, said, called, answered = model.requests[-1].body["input"][1:]
    assert (reasoning["encrypted_content"], said["phase"], said["content"]) == ("sealed-1", "commentary", "Looking.")
    assert (called["call_id"], answered["output"]) == (answered["call_id"], *results(agent.thread(id)))
    assert agent.thread(id)["history"][-1]["failure"] == "cut_off"


def test_items_count_when_the_last_event_lists_none():
    item = {"type": "function_call", "name": "lookup", "arguments": "{}"}
    usage = {"input_tokens": 9, "output_tokens": 2, "input_tokens_details": {"cached_tokens": 4}}
    done = {"type": "response.completed", "response": {"status": "completed", "output": [], "usage": usage}}
    reply = read({"type": "response.output_item.done", "item": item}, done)
    assert (reply.calls, reply.usage, reply.stop) == ((("lookup", "{}"),), Usage(9, 2, 4), "end")


@pytest.mark.parametrize(
    ("event", "kind"),
    [
        ({"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}}, "overflow"),
        ({"type": "response.failed", "response": {"status": "failed"}}, "cut_off"),
        ({"type": "error", "message": "Overloaded."}, "cut_off"),
        ({"type": "response.completed", "response": {"status": "completed", "output": [7]}}, "cut_off"),
    ],
)
def test_a_failure_inside_a_200(event, kind):
    outcome = read(event)
    assert (type(outcome), outcome.kind) == (Failure, kind)


@pytest.mark.parametrize("wire", ["openai", "anthropic", "responses"])
def test_model_check_reports_the_window_the_price_and_the_call(model, configure, capsys):
    configure(FLOWRS_THREADS_PRICE="3,15")
    model.script(call("report", {"code": "tulip-42"}))
    call_command("model", "check")
    said = capsys.readouterr().out
    assert ("200,000 tokens" in said, "$3 in and $15 out" in said, "right" in said) == (True, True, True)


@pytest.mark.parametrize(
    ("step", "cause"),
    [(fail(401), "FLOWRS_THREADS_API_KEY"), (say("No."), "called no tool"), (call("report", "{"), "wrong call")],
)
def test_model_check_names_a_fault(model, step, cause):
    model.script(step)
    with pytest.raises(CommandError, match=cause):
        call_command("model", "check")
