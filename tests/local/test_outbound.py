"""Requests that are out: how the log shows them, and what aborts them."""

import asyncio
import json

import pytest

from tests.support.api import entries
from tests.support.fake_provider import call, say


def outcomes(tab):
    return [row["outcome"] for row in tab.view(section="outbound")["requests"] if row["thread"]]


def start_and_hold(tab):
    tab.is_holding = True
    return tab.act("start", request="Say hello.")


def test_a_request_is_still_out_until_it_is_answered(tab):
    start_and_hold(tab)
    assert outcomes(tab) == ["in flight"]
    tab.held.pop().set()
    tab.settle()
    assert outcomes(tab) == ["200"]


def test_a_request_of_a_tab_that_closed_is_not_still_out(tab):
    start_and_hold(tab)
    tab.reopen(model=False)
    assert outcomes(tab) == ["the tab closed before an answer was stored"]


@pytest.mark.parametrize(("action", "field"), [("close", "thread"), ("delete", "id")])
def test_ending_a_thread_aborts_its_request_and_no_other(tab, action, field):
    ended, _ = start_and_hold(tab), start_and_hold(tab)
    tab.act(action, **{field: ended})
    assert outcomes(tab) == ["in flight", "aborted"]


def test_closing_a_parent_aborts_its_childs_request(tab, fake):
    fake.script(call("spawn_thread", {"instructions": "Help."}))
    id = start_and_hold(tab)
    tab.held.pop().set()
    tab.settle()
    tab.act("close", thread=id)
    assert outcomes(tab) == ["aborted", "aborted", "200"]


def test_a_request_whose_thread_closes_before_it_is_logged_never_leaves(tab, fake):
    async def close_while_the_log_is_busy():
        async with tab.bridge.host.request_log._lock:
            id = json.loads(await tab.bridge.act("start", '{"request": "Say hello."}'))["value"]
            while not tab.bridge.host._operations:
                await asyncio.sleep(0)
            await tab.bridge.act("close", json.dumps({"thread": id}))

    tab.runner.run(close_while_the_log_is_busy())
    tab.settle()
    assert fake.requests == []
    assert outcomes(tab) == ["aborted"]


def test_clearing_the_log_does_not_lose_the_answer_that_is_out(tab, fake):
    fake.script(say("Hello."))
    id = start_and_hold(tab)
    tab.act("clear_outbound")
    tab.held.pop().set()
    tab.settle()
    assert outcomes(tab) == []
    assert entries(tab.thread(id), "completion")[0]["text"] == "Hello."
