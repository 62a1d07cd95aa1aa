import pytest

from journal.outbox.attempts import PER_ORIGIN
from tests.review.test_webhook import SECRET, types
from tests.support.api import REFUND
from tests.support.fake_provider import call, say
from tests.support.receiver import Receiver, hold
from tests.support.server import eventually

pytestmark = pytest.mark.slow  # each waits out a lease or a timeout


@pytest.fixture
def hook(server):
    with Receiver() as hook:
        url = f"{hook.origin}/hush?token=hush"
        server.settings |= {"FLOWRS_WEBHOOK_URL": url, "FLOWRS_WEBHOOK_SECRET": SECRET, "FLOWRS_LOG_LEVEL": "debug"}
        yield hook


def test_a_notice_cut_off_by_a_kill_is_sent_again_by_the_next_build(server, fake, hook):
    hook.script(hold)
    fake.script(call("refund", REFUND))
    server.start().api_client.start()
    eventually(lambda: hook.received)
    server.restart(FLOWRS_BUILD="second")
    first = hook.received[0]
    again = eventually(lambda: [other for other in hook.received[1:] if other.body == first.body])
    assert again[0].headers["webhook-id"] == first.headers["webhook-id"]
    assert first.json["data"]["url"].startswith(f"{server.url}/review/")
    assert "hush" not in server.log + (server.folder / "audit.jsonl").read_text()


def test_a_receiver_that_hangs_stays_within_its_concurrency_limit_and_holds_up_no_thread(server, fake, hook):
    hook.respond = lambda received: hold
    fake.respond = lambda seen: say("Done.")
    server.settings["FLOWRS_WEBHOOK_EVENTS"] = "thread.idle"
    server.start()
    threads = [server.api_client.start() for _ in range(3 * PER_ORIGIN)]
    for thread in threads:
        server.api_client.until(thread, "idle")
    eventually(lambda: len(hook.received) == PER_ORIGIN)
    hook.release()
    eventually(lambda: {body["data"]["thread"] for body in hook.bodies} == set(threads))
    assert set(types(hook)) == {"thread.idle"}
    assert "ERROR" not in server.log
