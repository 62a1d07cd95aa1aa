import json
import random

import pytest

from tests.support import IS_SHORT
from tests.support.api import GRAPH, REFUND, cutoff, entries, results
from tests.support.fake_provider import FakeProvider, call, say
from threads import store
from threads.machine import limits
from threads.models import HistoryRow

pytestmark = pytest.mark.parametrize("wire", ["openai", "anthropic"])

FIRST = "These are the first words, to be kept é for é."
ROOMY = {"tokens": 2_000_000}


@pytest.fixture
def fake():
    with FakeProvider(window=8000) as fake:
        fake.respond = lambda seen: say("A summary." if is_summary(seen) else "Noted.")
        yield fake
    assert not fake.violations


def is_summary(seen):
    return seen.system.startswith("Summarise")


def compact(document):
    return json.dumps(document, separators=(",", ":"))


def talk_until_compacted(rig, api_client, id, compactions):
    """Send words until the thread has compacted so often, and return how many were sent."""
    for number in range(200):
        if HistoryRow.objects.filter(thread=id, kind="compaction").count() >= compactions:
            return number
        api_client.say(id, f"Message {number}. " + "Some filler. " * 80)
        rig.settle()
    raise AssertionError("it never compacted")


@pytest.mark.parametrize("events", ["call", "text"])
@pytest.mark.parametrize("in_child", [False, True], ids=["root", "child"])
def test_two_compactions_while_an_approval_waits(rig, api_client, person, model, configure, in_child, events):
    configure(FLOWRS_THREADS_EVENTS=events)
    id = root = api_client.start(FIRST, graph=GRAPH, budget=ROOMY)
    if in_child:
        model.script(call("spawn_thread", {"instructions": "The child's own first words."}))
    else:
        model.script(call("refund", REFUND))
    usual = model.respond
    model.respond = lambda seen: call("refund", REFUND) if seen.last.text.endswith("own first words.") else usual(seen)
    rig.settle()
    id = person.item()["thread"]
    sent = talk_until_compacted(rig, api_client, id, compactions=2)

    seen, asked = model.requests[-1], api_client.thread(id)["waiting_on"][0]["call"]
    assert seen.messages[0].text.startswith(FIRST)
    assert compact(GRAPH) in seen.messages[0].text
    assert (id != root) == in_child
    assert ("The child's own first words." in seen.text) == in_child
    if events == "call":
        assert (asked, "refund", REFUND) in [made for message in seen.messages for made in message.calls]
    else:
        assert f"{asked}: refund {compact(REFUND)}" in seen.text
    assert "A summary." in seen.text
    assert "Message 0." not in seen.text
    assert f"Message {sent - 1}." in seen.last.text
    assert len(entries(api_client.thread(id), "words")) == sent + 1
    assert api_client.thread(id)["spent"]["tokens"] == model.billed

    person.approve()
    rig.settle()
    assert any(seen.text.count("Refunded 250") == 1 for seen in model.requests[-3:])


def test_a_child_of_a_compacted_parent_reads_the_summary_and_keeps_both_first_words(rig, api_client, model):
    id = api_client.start(FIRST, budget=ROOMY)
    talk_until_compacted(rig, api_client, id, compactions=1)
    model.script(call("spawn_thread", {"instructions": "Child's words."}))
    api_client.say(id, "Delegate.")
    rig.settle()
    seen = next(seen for seen in model.requests if seen.last.text.endswith("Child's words."))
    assert seen.messages[0].text == FIRST
    assert "A summary." in seen.text
    assert "Message 0." not in seen.text


def test_compaction_starts_at_three_quarters_and_carries_the_graph_as_it_is_now(rig, api_client, person, model):
    model.script(call("subscribe", {"name": "bench"}), call("graph_propose", cutoff(7)))
    id = api_client.start(FIRST, graph=GRAPH, budget=ROOMY)
    rig.settle()
    person.approve()
    talk_until_compacted(rig, api_client, id, compactions=1)
    assert 5400 < max(seen.tokens for seen in model.requests if not is_summary(seen)) <= 6000
    assert '"cutoff_hz":7' in model.requests[-1].messages[0].text
    assert "subscription bench, which is still live" in model.requests[-1].text


def test_a_large_window_compacts_by_150_000_tokens(rig, api_client, model):
    model.window = 1_000_000
    id = api_client.start(budget=ROOMY)
    for _ in range(7):
        api_client.say(id, "word " * 20_000)
        rig.settle()
    assert len(entries(api_client.thread(id), "compaction")) == 1
    assert 120_000 < max(seen.tokens for seen in model.requests) < 150_000


def test_cached_tokens_that_fill_the_window_cause_one_compaction(rig, api_client, model):
    model.script(say("One."), say("Two.", usage={"input": 6500, "cached": 6490}))
    id = api_client.start()
    for text in ("Second.", "Third.", "Fourth.", None):
        rig.settle()
        if text:
            api_client.say(id, text)
    purposes = ["summary" if is_summary(seen) else "turn" for seen in model.requests]
    assert purposes == ["turn", "turn", "summary", "turn", "turn"]
    assert model.requests[3].last.text == "Third."


def test_a_result_larger_than_the_window_is_read_as_a_marked_excerpt_and_kept_whole(rig, api_client, model):
    model.script(call("misbehave", {"how": "long", "size": 100_000}))
    id = api_client.start()
    rig.settle()
    assert "of 100000 bytes are left out" in model.requests[-1].last.text
    assert len(results(api_client.thread(id))[0]) == 100_000
    assert api_client.thread(id)["state"] == "idle"


def test_a_burst_larger_than_the_window_is_summarised_in_parts_and_none_is_skipped(rig, api_client, model):
    id = api_client.start(subscriptions=["bench"], budget=ROOMY)
    for number in range(60):
        api_client.event(id, "bench", {"name": f"Reading {number}:", "rows": [{"a": 'say "x"'}] * 70})
    rig.settle()
    read = "".join(seen.text for seen in model.requests)
    assert [read.count(f"Reading {number}:") for number in range(60)] == [1] * 60
    assert [is_summary(seen) for seen in model.requests].count(False) == 1


@pytest.mark.parametrize("failure", [say(" "), say("The user", stop="length")], ids=["empty", "cut off"])
def test_a_summary_that_keeps_failing_goes_to_a_person_and_loses_nothing(rig, api_client, person, model, failure):
    usual = model.respond
    model.respond = lambda seen: failure if is_summary(seen) else usual(seen)
    id = api_client.start(budget=ROOMY)
    for number in range(40):
        api_client.say(id, f"Message {number}. " + "Some filler. " * 80)
        rig.settle()
        rig.pass_time(minutes=5)
    assert sum(map(is_summary, model.requests)) == limits.ATTEMPTS
    assert person.item()["kind"] == "trouble"
    model.respond = usual
    person.approve()
    rig.settle()
    assert api_client.thread(id)["state"] == "idle"
    assert model.requests[-1].last.text[:11] == "Message 39."


def test_an_overflow_compacts_and_tries_once_more(rig, api_client, person, model, configure):
    configure(FLOWRS_THREADS_WINDOW=100_000, FLOWRS_THREADS_MAX_OUTPUT=1000)
    id = api_client.start(budget=ROOMY)
    talk_until_compacted(rig, api_client, id, compactions=1)
    assert len(model.violations) == 1
    assert api_client.thread(id)["state"] == "idle"
    assert person.items() == []
    model.violations.clear()


def test_a_prompt_that_overflows_whatever_is_done_goes_to_a_person(rig, api_client, person, model, configure):
    configure(FLOWRS_THREADS_WINDOW=100_000, FLOWRS_THREADS_MAX_OUTPUT=1000)
    api_client.start("word " * 10_000)
    rig.settle()
    assert len(model.violations) == 2
    assert "FLOWRS_THREADS_WINDOW" in person.item()["detail"]
    model.violations.clear()


def test_first_words_that_cannot_fit_are_not_sent(rig, api_client, person, model):
    api_client.start("word " * 10_000)
    rig.settle()
    assert model.requests == []
    assert "FLOWRS_THREADS_WINDOW" in person.item()["detail"]


@pytest.mark.slow
def test_many_turns_in_a_small_window_are_never_refused_and_load_no_more_with_age(
    rig, api_client, person, model, monkeypatch
):
    rng, loaded, load = random.Random(3), [], store.entries_for_prompt
    monkeypatch.setattr(store, "entries_for_prompt", lambda state: loaded.append(len(rows := load(state))) or rows)

    def prose(most):
        return "lorem é 数 " * rng.randrange(1, most // 13)

    def respond(seen):
        model.requests.clear()
        if is_summary(seen):
            return say(prose(3000))
        if seen.last.role == "tool":
            return say(prose(1500))
        return call("misbehave", {"how": "long", "size": rng.choice([10, 400, 400, 400, 30_000])}, text=prose(1500))

    model.respond = respond
    model.script(call("refund", REFUND))
    id = person.start(FIRST, graph=GRAPH, subscriptions=["bench"], budget={"tokens": 10**9})
    rig.settle()
    for turn in range(turns := 200 if IS_SHORT else 2000):
        if turn % 7 == 0:
            api_client.event(id, "bench", prose(300))
        api_client.say(id, prose(400))
        rig.settle()
    assert HistoryRow.objects.filter(kind="result").count() == turns
    assert person.item()["tool"] == "refund"
    assert HistoryRow.objects.filter(kind="note").count() == 0
    assert max(loaded) < 80


def test_words_that_are_summarised_before_the_reply_they_overtook_still_get_an_answer(rig, api_client, model):
    id = api_client.start(budget=ROOMY)
    for _ in range(8):
        api_client.say(id, "Some filler. " * 40)
        rig.settle()
    api_client.say(id, "Write at length.")
    rig.until_a_completion_is_out()
    api_client.say(id, "Meanwhile. " * 500)
    model.script(say("Long reply. " * 600))
    rig.settle()
    assert api_client.thread(id)["state"] == "idle"
    assert "Meanwhile." in model.requests[-2].text + model.requests[-1].text


def test_children_with_long_instructions_fit_and_their_reports_are_no_loop(rig, api_client, person, model):
    spawns = iter([call("spawn_thread", {"instructions": f"{n} " + "Be thorough. " * 160}) for n in range(12)])

    def respond(seen):
        if is_summary(seen):
            return say("A summary.")
        if "From your parent thread" in seen.text:
            return say("Done.") if "Report now." in seen.text else call("sleep_until_event_or_input", {})
        return next(spawns, call("sleep_until_event_or_input", {}))

    model.respond = respond
    id = api_client.start(budget=ROOMY)
    rig.settle()
    for child in api_client.thread(id)["children"]:
        api_client.say(child, "Report now.")
        rig.settle()
    assert len(entries(api_client.thread(id), "event")) == 12
    assert person.items("all") == []
