"""A server that lists itself in `rapServers`, under a named token."""

from urllib.parse import urlsplit

import pytest

from flowrs.core.actors import SYSTEM
from rap.models import RemoteCall
from review import tokens
from tests.support import tools
from tests.support.api import Api, results
from tests.support.fake_provider import call
from tests.support.receiver import Receiver


@pytest.fixture
def loop(rig):
    return Api(tokens.issue_token("loop", actor=SYSTEM))


@pytest.fixture
def sending(rig, api_client, model, connect, runtime, configure):
    """A thread of another owner, and the invocation that is about to leave for it."""
    configure(FLOWRS_PUBLIC_URL=runtime.receiver.origin)
    with Receiver() as front:
        tool = {"name": "lookup", "description": "A tool.", "inputSchema": {}}
        front.page = {"name": "me", "endpoint": f"{front.origin}/invoke", "tools": [tool]}
        connect(rapServers={"me": {"url": front.origin, "approval": {"never": ["*"]}}})
        model.script(call("me__lookup", {"query": "a"}))
        thread = api_client.start()
        rig.settle(holding=lambda operation: operation.kind == "remote_invocation")
        yield thread, RemoteCall.objects.get().request["body"]


def test_its_own_invocation_is_accepted_and_answered(rig, api_client, runtime, loop, sending):
    thread, body = sending
    assert body["group_id"] == thread
    assert loop.post("/rap/invoke", body).status_code == 200
    rig.settle()
    assert loop.post("/rap/invoke", body).status_code == 200
    (answer,) = runtime.messages(body["id"])
    assert Api(None).post(urlsplit(body["callback_url"]).path, answer).status_code == 200
    rig.settle()
    assert results(api_client.thread(thread)) == ["Found a."]
    assert len(tools.runs()) == 1


@pytest.mark.parametrize("field", ["operation", "arguments", "id", "callback_url", "group_id"])
def test_knowing_that_invocation_allows_no_other(api_client, loop, sending, field):
    _, body = sending
    other = {"operation": "refund", "arguments": {"query": "b"}, "id": "rc-other", "group_id": api_client.start()}
    other["callback_url"] = body["callback_url"] + "x"
    assert loop.post("/rap/invoke", body | {field: other[field]}).status_code == 403


def test_an_invocation_that_another_server_took_cannot_be_sent_back(rig, loop, sending):
    rig.settle()
    assert loop.post("/rap/invoke", sending[1]).status_code == 403
