"""What a tool is given beside its arguments, and what a model reads of its results and failures."""

import asyncio
import sys

import httpx
import numpy
import pytest
from django.utils.translation import gettext_lazy

from flowrs import Call, ToolError
from tests.support.fake_provider import call
from toolbox import calls
from toolbox.call import TaskCall


@pytest.fixture
def result_of(tool_host):
    return lambda function: calls.run(tool_host.offer(function, "act"), {}, TaskCall("call-1", task="th-1")).text


def raising(error):
    def fail():
        raise error

    return fail


def test_a_tool_error_is_the_result_and_is_not_logged(caplog, result_of):
    assert (
        result_of(raising(ToolError("No such order. Did you mean A-17?"))) == "Error: No such order. Did you mean A-17?"
    )
    assert caplog.records == []


@pytest.mark.parametrize(
    ("message", "read"),
    [
        ("401 for url 'https://pay.example/v1?api_key=abc&x=1'", "401 for url 'https://pay.example/v1?[secret]'"),
        ("exceeded with url: /v1?key=abc (Caused by X)", "exceeded with url: /v1?[secret] (Caused by X)"),
        ("no route to postgres://shop:p@ss@db/orders", "no route to postgres://[secret]@db/orders"),
        ("bad key sk_live_12345678", "bad key [secret]"),
        ("Is it true? Ask ann@shop.example", "Is it true? Ask ann@shop.example"),
    ],
)
def test_another_exception_loses_its_secrets_and_the_log_names_the_call(message, read, monkeypatch, caplog, result_of):
    monkeypatch.setenv("PAYMENTS_KEY", "sk_live_12345678")
    monkeypatch.setenv("USE_AUTH", "true")
    assert result_of(raising(ValueError(message))) == f"Error: ValueError: {read}"
    assert "call-1 of th-1" in caplog.text
    assert message not in caplog.text
    caplog.clear()


def test_a_result_that_is_not_json_is_an_error_that_names_its_type(result_of):
    class Frame:
        def __str__(self):
            return "a long ce..."

    text = result_of(lambda: {"rows": [Frame()]})
    assert text.startswith("Error: the tool ran, but its result holds a Frame")
    assert "long ce" not in text


def test_a_result_that_contains_itself_is_an_error_that_says_the_tool_ran(result_of):
    (loop := []).append(loop)
    assert result_of(lambda: loop).startswith("Error: the tool ran, but its result holds a list that contains itself")


def test_infinity_and_a_lazy_translation_become_json(result_of):
    assert result_of(lambda: [float("inf"), gettext_lazy("hi")]) == '["Infinity","hi"]'


def test_a_numpy_array_is_returned_whole(result_of):
    assert result_of(lambda: [numpy.arange(2000), numpy.int64(1)]) == str([list(range(2000)), 1]).replace(" ", "")


def test_async_tools_share_a_client_between_calls(fake, result_of):
    client = httpx.AsyncClient(trust_env=False)

    async def fetch():
        await client.get(fake.openai_url + "/models")
        return id(asyncio.get_running_loop())

    first = result_of(fetch)
    assert first.isdigit()
    assert result_of(fetch) == first


def test_an_async_tool_that_exits_leaves_the_loop_running(caplog, result_of):
    async def leave():
        sys.exit(3)

    async def stay():
        return "here"

    assert (result_of(leave), result_of(stay)) == ("Error: SystemExit: 3", "here")
    caplog.clear()


def test_a_tool_gets_the_roots_metadata_in_a_child_too(rig, api_client, model, tool_host):
    seen = []

    def whoami(call: Call):
        seen.append((call.thread, dict(call.metadata), call.owner))
        call.metadata["customer"] = "overwritten"

    tool_host.offer(whoami)
    model.script(
        call("whoami", {}), call("spawn_thread", {"instructions": "Look."}), call("whoami", {}), call("whoami", {})
    )
    api_client.start(metadata={"customer": 7})
    rig.settle()
    assert len({thread for thread, _, _ in seen}) == 2
    assert [rest for _, *rest in seen] == [[{"customer": 7}, "agent"]] * 3
