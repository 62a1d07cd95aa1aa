import json
from contextlib import ExitStack

import pytest

from tests.support.api import REFUND
from tests.support.fake_provider import call
from tests.support.server import Remote


def messages(response):
    fields = {}
    for line in response.iter_lines():
        if line:
            fields |= dict([line.partition(": ")[::2]])
        elif "data" in fields:
            yield fields.get("id"), json.loads(fields["data"])
            fields = {}


@pytest.mark.slow
def test_events_resume_hold_no_handler_and_end_with_the_thread_or_the_token(server, fake):
    fake.script(call("refund", REFUND))
    ada = Remote(server.start().client, server.run("token", "add", "ada").stdout.strip())
    id = ada.start()
    ada.until(id, "waiting")
    with ExitStack() as stack:

        def follow(api, **headers):
            stream = server.client.stream("GET", f"/api/threads/{id}/events", headers=api.headers | headers)
            return messages(stack.enter_context(stream))

        revoked, *streams = follow(ada), *(follow(server.api_client, **{"Last-Event-ID": "1"}) for _ in range(100))
        server.run("token", "revoke", "ada")
        assert [each for each, _ in revoked] == ["1", "2", None]
        server.person.approve()
        server.api_client.until(id, "idle")
        history = server.api_client.close(id)["history"]
        for stream in streams:
            received = list(stream)
            assert [(int(each), data) for each, data in received if each] == [(e["seq"], e) for e in history[1:]]
            assert received[-1][1]["state"] == "closed"
    assert server.api_client.get(f"/api/threads/{id}/events?after={len(history)}").status_code == 204
