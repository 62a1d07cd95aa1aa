import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import IS_SHORT
from tests.support.api import REFUND
from tests.support.receiver import Receiver, hold
from tests.support.runtime import Runtime
from tests.support.server import eventually

pytestmark = pytest.mark.slow  # each is a soak

INVOCATIONS, KILLS = (150, 2) if IS_SHORT else (2000, 10)
LIVE = ("ready", "running", "waiting", "idle")


def test_a_flood_of_invocations_all_get_their_answer_through_kills(server):
    tries, answers, dice = Counter(), {}, random.Random(5)

    def respond(received):
        body = received.json
        tries[body["id"]] += 1
        if int(body["id"]) % 3 == 0 and tries[body["id"]] <= 2:
            return 503
        answers.setdefault(body["id"], set()).add(body["text"])
        return 200

    def invoke(number):
        tool = ("send_mail", {"to": str(number)}) if number % 2 else ("lookup", {"query": str(number)})
        body = runtime.body(*tool, id=str(number))
        assert eventually(lambda: [runtime.send(body).status_code], 120) == [200]

    with Receiver() as receiver, ThreadPoolExecutor(4) as pool:
        receiver.respond = respond
        server.settings["FLOWRS_RAP_CALLBACK_ORIGINS"] = receiver.origin
        runtime = Runtime(server.start().api_client, receiver)
        for kill in range(KILLS):
            batch, before = range(kill, INVOCATIONS, KILLS), len(server.runs())
            sent = [pool.submit(invoke, number) for number in batch]
            eventually(lambda: len(server.runs()) > before + 20 or all(each.done() for each in sent), 120)  # noqa: B023
            time.sleep(dice.uniform(0, 0.5))
            server.restart()
            for each in sent:
                each.result()
        eventually(lambda: len(answers) == INVOCATIONS, 400)

    mails = Counter(run["to"] for run in server.runs() if run["tool"] == "send_mail")
    assert set(mails.values()) == {1}
    assert {len(texts) for texts in answers.values()} == {1}
    cut_off = {id for id, (text,) in answers.items() if "possibly have happened" in text}
    for id in answers.keys() - cut_off:
        assert answers[id] == {f"Sent to {id}." if int(id) % 2 else f"Found {id}."}
        assert mails[id] == int(id) % 2
    assert server.run("audit", "verify").returncode == 0
    print(f"{len(cut_off)} calls were cut off, and {sum(tries.values())} callbacks were made")


def test_a_dead_receivers_backlog_does_not_delay_a_healthy_one(server):
    with Receiver() as dead, Receiver() as healthy:
        dead.respond = lambda received: hold
        server.settings["FLOWRS_RAP_CALLBACK_ORIGINS"] = f"{dead.origin},{healthy.origin}"
        api_client = server.start().api_client
        stuck, lively = Runtime(api_client, dead, "stuck"), Runtime(api_client, healthy, "lively")
        for _ in range(150):
            stuck.invoke()
        eventually(lambda: len(server.runs()) == 150)
        for _ in range(10):
            id = lively.invoke()
            eventually(lambda: lively.messages(id))  # noqa: B023
        assert 0 < len(dead.received) < 50
        dead.release()
        eventually(lambda: len({body["id"] for body in dead.bodies}) == 150, 60)


def test_calls_watches_cancels_closes_and_approvals_at_once_never_deadlock(server):
    def converse(number):
        runtime = Runtime(server.api_client, receiver, f"thread_{number}")
        for turn in range(3):
            call = runtime.invoke(*[("refund", REFUND), ("lookup",), ("workspace_open",)][turn], id=f"{number}-{turn}")
            watch = runtime.invoke("rap_watch_task", {"call": call}, id=f"watch-{call}")
        runtime.cancel(watch if number % 2 else call)
        for item in server.person.items():
            assert server.person.decide(item).status_code in (200, 409)
        if number % 3 == 0:
            runtime.close()

    def all_is_over():
        for item in server.person.items():
            server.person.decide(item)
        return not any(server.api_client.ok("GET", f"/api/tasks?state={state}")["results"] for state in LIVE)

    with Receiver() as receiver, ThreadPoolExecutor(4) as pool:
        server.settings |= {"FLOWRS_RAP_CALLBACK_ORIGINS": receiver.origin, "FLOWRS_RAP_SUBSCRIPTIONS": "500"}
        server.start()
        list(pool.map(converse, range(24)))
        eventually(all_is_over, 60)
    assert set(Counter(body["id"] for body in receiver.bodies if "id" in body).values()) == {1}
    assert "ERROR" not in server.log
