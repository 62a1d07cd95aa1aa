"""Whole threads on the strict fake, as it fails and refuses in each format and plays particular services."""

import json

import pytest

from tests.support.api import entries, results
from tests.support.fake_provider import call, fail_inside, refuse, say
from tests.support.fake_provider.services import THOUGHT
from tests.threads.providers.helpers import KEY, every_wire, prompt, provider
from threads.machine.transcript import Assistant, ToolCall, ToolResult, User
from threads.providers.settings import ModelSettings

LOOKUP = call("lookup", {"query": "a"})
OVERLOADED = {"type": "overloaded_error", "message": "Overloaded"}
CALL = ToolCall("abcdefgh1", "look", {})
ANOTHERS_HISTORY = prompt(
    User("Go."), Assistant("Hm."), User("On."), Assistant("", (CALL,)), ToolResult(CALL.id, "Seen."), User("And?")
)


def ask(wire, fake, step):
    fake.script(step)
    model = provider(wire, fake.anthropic_url)
    return model.send(model.encode(prompt()))


def notes(thread):
    return [note for note in entries(thread, "note") if "failure" in note]


@every_wire
def test_an_overload_inside_a_200_is_free_unless_output_came_first(rig, api_client, model):
    model.script(fail_inside(OVERLOADED), fail_inside(OVERLOADED, after="Half"))
    id = api_client.start()
    rig.settle()
    rig.pass_time(seconds=30)
    rig.settle()
    free, charged = notes(api_client.thread(id))
    assert free["failure"] == "busy"
    assert free["cost"]["tokens"] == 0
    assert charged["cost"]["tokens"] >= model.billed > 0


@every_wire
def test_retry_after_on_a_200_is_honoured(wire, fake):
    failure = ask(wire, fake, fail_inside({"type": "too_many_requests", "code": "rate_limit_exceeded"}, retry_after=60))
    assert failure.kind == "busy"
    assert failure.retry_after == 60


@every_wire
def test_a_refusal_files_trouble_with_its_explanation(rig, api_client, person, model):
    model.script(refuse("It asks for malware."))
    api_client.start()
    rig.settle()
    assert person.item()["kind"] == "trouble"
    assert "It asks for malware." in person.item()["detail"]


@every_wire
@pytest.mark.parametrize(
    ("step", "stop"),
    [
        (say("Half a", stop="content_filter"), "refusal"),
        (say("Half a", stop="overflow"), "overflow"),
        (fail_inside({"code": "content_filter"}, after="Half a"), "refusal"),
        (fail_inside({"code": "context_length_exceeded"}, after="Half a"), "overflow"),
    ],
)
def test_a_reply_that_is_stopped_midway_says_why(wire, fake, step, stop):
    assert ask(wire, fake, step).stop == stop


def test_an_explanation_shows_no_key(fake):
    assert ask("anthropic", fake, refuse(f"Not with {KEY}.")).explanation == "Not with [secret]."


def test_a_call_with_no_finish_reason_runs(rig, api_client, model):
    model.script(call("lookup", {"query": "a"}, stop=False))
    id = api_client.start()
    rig.settle()
    (result,) = results(api_client.thread(id))
    assert not result.startswith("Error")


@pytest.mark.parametrize(
    ("service", "field", "value"),
    [
        ("vllm", "reasoning", THOUGHT),
        ("deepseek", "reasoning_content", THOUGHT),
        ("minimax", "content", f"<think>{THOUGHT}</think>\n\n"),
        ("mistral", "content", [{"type": "thinking", "thinking": [{"type": "text", "text": THOUGHT}]}]),
    ],
)
def test_reasoning_stays_out_of_the_reply_and_goes_back_as_it_came(
    rig, api_client, model, configure, service, field, value
):
    configure(FLOWRS_THREADS_EXTRA='{"stream_options": null}')
    model.service = service
    model.script(LOOKUP, say("Found."))
    id = api_client.start()
    rig.settle()
    assert api_client.thread(id)["reply"] == "Found."
    assert model.requests[-1].body["messages"][2][field] == value


@pytest.mark.parametrize(("service", "name"), [("gemini", "gemini-3-pro"), ("deepseek", "deepseek-v4-pro")])
@pytest.mark.parametrize("events", [None, "call"])
def test_a_model_that_refuses_others_turns_takes_an_event(rig, api_client, model, configure, service, name, events):
    configure(FLOWRS_THREADS_MODEL=name, FLOWRS_THREADS_EVENTS=events)
    model.service = service
    model.script(LOOKUP, say("Found."), say("Seen."))
    id = api_client.start(subscriptions=["bench"])
    rig.settle()
    api_client.event(id, "bench", 3)
    rig.settle()
    assert api_client.thread(id)["reply"] == "Seen."
    assert model.requests[-1].last.role == ("tool" if events else "user")


@pytest.mark.parametrize(
    ("service", "root", "name"),
    [
        ("gemini", "https://generativelanguage.googleapis.com", "gemini-flash-latest"),
        ("deepseek", "https://api.deepseek.com", "deepseek-chat"),
        ("deepseek", "https://api.moonshot.ai", "kimi-k2.5"),
        ("mistral", "https://api.mistral.ai", "my-tuned-model"),
    ],
)
def test_a_service_takes_a_history_that_another_model_wrote(fake, service, root, name):
    fake.service, on_loopback = service, provider("openai", fake.anthropic_url)
    assert on_loopback.send(on_loopback.encode(ANOTHERS_HISTORY)).kind == "refused"
    fake.violations.clear()
    body = provider("openai", root, threads_model=name).encode(ANOTHERS_HISTORY)
    assert on_loopback.send(body).usage


def test_a_real_signature_is_not_replaced(rig, api_client, model, configure):
    configure(FLOWRS_THREADS_MODEL="gemini-3-pro")
    model.service = "gemini"
    model.script(LOOKUP)
    api_client.start()
    rig.settle()
    (called,) = model.requests[-1].body["messages"][2]["tool_calls"]
    assert called["extra_content"] == {"google": {"thought_signature": "signed"}}


@pytest.mark.parametrize("wire", ["anthropic"])
def test_a_refused_signature_is_sent_again_without_the_thinking(rig, api_client, model):
    id = api_client.start()
    rig.settle()
    model.signing_key = "another"
    api_client.say(id, "More.")
    model.script(say("Again."))
    rig.settle()
    assert "Invalid `signature`" in model.violations.pop()
    assert api_client.thread(id)["reply"] == "Again."
    assert "thinking" not in json.dumps(model.requests[-1].body["messages"])


@pytest.mark.parametrize(
    ("given", "wire_format"),
    [
        ({"endpoint": "https://api.openai.com/v1"}, "responses"),
        ({"endpoint": "https://eu.api.openai.com/v1"}, "responses"),
        ({"endpoint": "https://shop.openai.azure.com/openai/v1/"}, "responses"),
        ({"endpoint": "https://shop.services.ai.azure.com/models"}, "chat"),
        ({"endpoint": "https://api.openai.com.example/v1"}, "chat"),
        ({"endpoint": "https://api.openai.com/v1", "api": "chat"}, "chat"),
        ({"endpoint": "https://api.openai.com/v1", "extra": {"reasoning_effort": "low"}}, "chat"),
    ],
)
def test_responses_is_the_default_on_the_hosts_of_openai_and_azure(given, wire_format):
    assert ModelSettings(model="m", **given).wire_format == wire_format


@pytest.mark.parametrize(
    ("root", "name", "is_asked"),
    [
        ("https://api.openai.com", "gpt-5.2", True),
        ("https://api.openai.com", "gpt-4o-mini", False),
        ("https://api.openai.com", "gpt-5-chat-latest", False),
        ("https://shop.openai.azure.com/openai", "prod-o4-mini", True),
        ("https://shop.openai.azure.com/openai", "prod", False),
    ],
)
def test_encrypted_reasoning_is_asked_only_of_a_model_that_has_it(root, name, is_asked):
    body = json.loads(provider("responses", root, threads_model=name).encode(prompt()))
    assert ("include" in body) == is_asked


@every_wire
def test_the_messages_stay_last_after_extra_fields(wire):
    body = json.loads(provider(wire, "http://127.0.0.1:1", threads_extra={"top_p": 1}).encode(prompt()))
    assert list(body)[-2:] == ["top_p", "input" if wire == "responses" else "messages"]


def test_a_model_that_does_not_reason_works_through_responses(fake):
    model = provider("responses", fake.anthropic_url, threads_model="gpt-4.1")
    assert model.send(model.encode(prompt())).text == "Done."
