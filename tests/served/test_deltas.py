"""Words as they are written, from a worker of a real server to its readers."""

import os
import signal
from contextlib import ExitStack

import pytest

from flowrs_sdk.api import parse_events
from tests.support.fake_provider import drop, midway, say
from tests.support.server import Remote, descendants, eventually

pytestmark = pytest.mark.slow  # it waits out a lease

TEXT = "The kettle left us today. " * 100 + "It arrives on Monday. " * 118 + "Ok 👍"
HALF = TEXT[: len(TEXT) // 2]


class Reader:
    """Keeps a draft as a page does: a delta adds to it, and a reset or a completion ends it."""

    def __init__(self, stack, api, id, **headers):
        stream = api.client.stream("GET", f"/api/threads/{id}/events?deltas=1", headers=api.headers | headers)
        self.events, self.seen, self.draft, self.replies = (
            parse_events(stack.enter_context(stream).iter_bytes()),
            [],
            "",
            [],
        )

    def until(self, holds):
        for count, (name, data) in enumerate(self.events):
            assert count < 100
            self.seen.append(name)
            self.draft = self.draft + data["text"] if name == "delta" else self.draft
            if name == "reset" or data.get("kind") == "completion":
                self.draft = ""
                self.replies += [data["text"]] if data else []
            if holds(self):
                return self
        raise AssertionError("the stream ended")


def test_readers_get_the_words_whenever_they_join_and_no_stray_ones_remain(server, fake):
    server.start("--no-workers", healthy=False)
    worker = server.spawn("worker")
    with ExitStack() as stack:
        stack.callback(lambda: worker.kill() or worker.wait())
        fake.script(midway(say(f"<think>SECRET</think>{TEXT}Twenty-one more here.")))
        id = server.api_client.start(tools=[])
        customer = Remote(server.client, server.api_client.ok("POST", f"/api/threads/{id}/tickets")["ticket"])
        first = Reader(stack, customer, id).until(lambda reader: len(reader.draft) > 2000)
        assert TEXT.startswith(first.draft)
        fake.release()
        first.until(lambda reader: reader.replies)
        assert "reset" not in first.seen

        # Nobody watches this one begin, and it then breaks off.
        fake.script(midway(drop()), midway(say(TEXT)))
        other = server.api_client.start(tools=[])
        eventually(lambda: fake.hanging)
        late = Reader(stack, server.api_client, other).until(lambda reader: reader.draft == "This rep")
        fake.release()
        late.until(lambda reader: reader.draft == HALF)
        assert late.seen.count("reset") == 1
        again = Reader(stack, server.person, other, **{"Last-Event-ID": "1"}).until(lambda reader: reader.draft == HALF)
        assert again.seen[0] == "reset"

        for member in descendants(worker, "cluster")[:1]:
            os.killpg(os.getpgid(member.pid), signal.SIGKILL)
        for reader in (late, again):
            assert reader.until(lambda reader: reader.replies).replies == ["Done."]
        assert late.seen.count("reset") == 2
    assert server.api_client.thread(other)["spent"]["tokens"] > fake.billed
