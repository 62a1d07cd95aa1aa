"""The pieces of a draft, from a provider's stream to a web process."""

import json

import pytest

from flowrs.core import notify
from tests.support.fake_provider import call, say
from threads.drafts import messages, receiving, sending
from threads.machine.transcript import Prompt, User
from threads.providers import choice
from threads.providers.wire import openai

PROMPT = Prompt("Be brief.", [], [User("Hello.")], 100)


def words_after_each(contents, **context):
    reader, seen = openai.Reader(openai.context(**context)), []
    for delta in contents:
        chunk = {"choices": [{"delta": delta if isinstance(delta, dict) else {"content": delta}}]}
        reader.feed(f"data: {json.dumps(chunk)}\n\n".encode())
        seen.append(reader.words_so_far())
    return seen


@pytest.mark.parametrize("wire", ["openai", "anthropic", "responses"])
def test_a_draft_has_the_words_and_neither_reasoning_nor_the_call(model):
    model.script(call("refund", {"order": "A-17"}, text="One moment."))
    provider, draft = choice.provider(), sending.OutgoingDraft("th-1", 1)
    provider.send(provider.encode(PROMPT), draft.follow)
    assert draft.read() == "One moment."


@pytest.mark.parametrize(
    ("contents", "seen"),
    [
        (["\n", "<th", "ink>Hm", "</think>", "\n", "Yes", "."], ["", "", "", "", "", "Yes", "Yes."]),
        (["<think>Hm</think>", "<think>And", "</think>Yes"], ["", "", "Yes"]),
        (["<", "b>Yes"], ["", "<b>Yes"]),
        ([{"reasoning_content": "Hm"}, "Yes"], ["", "Yes"]),
    ],
)
def test_reasoning_in_the_content_is_held_back(contents, seen):
    assert words_after_each(contents) == seen


def test_a_model_that_may_reason_with_no_opening_tag_is_held_back_until_that_is_ruled_out():
    assert words_after_each(["Hm", "\n</think>\n", "Yes"], may_think_untagged=True) == ["", "", "Yes"]
    assert words_after_each([{"reasoning": "Hm"}, "Yes"], may_think_untagged=True) == ["", "Yes"]


@pytest.mark.parametrize(
    ("name", "first", "streams"),
    [("qwq", "Yes.", False), ("qwen3-instruct", "Yes.", True), ("mine", "Hm\n</think>\nYes.", False)],
)
def test_a_models_name_or_an_earlier_reply_says_that_it_may(model, configure, name, first, streams):
    configure(FLOWRS_THREADS_MODEL=name, FLOWRS_THREADS_UNTAGGED_REASONING="")
    model.script(say(first))
    provider, draft = choice.provider(), sending.OutgoingDraft("th-1", 1)
    for _ in range(2):
        provider.send(provider.encode(PROMPT), draft.follow)
    assert bool(draft.read()) is streams


def test_the_first_reply_of_an_unknown_model_is_not_streamed_since_it_may_be_reasoning(model, configure):
    configure(FLOWRS_THREADS_MODEL="mine", FLOWRS_THREADS_UNTAGGED_REASONING="")
    model.script(say("Yes."), say("Again."))
    provider, draft = choice.provider(), sending.OutgoingDraft("th-1", 1)
    assert provider.send(provider.encode(PROMPT), draft.follow).text == "Yes."
    assert draft.read() == ""
    provider.send(provider.encode(PROMPT), draft.follow)
    assert draft.read() == "Again."


@pytest.mark.parametrize(("setting", "text"), [("", ""), ("false", "Hm, the rule says")])
def test_its_reply_that_is_cut_off_may_all_be_reasoning_unless_the_operator_says_not(model, configure, setting, text):
    configure(FLOWRS_THREADS_MODEL="qwq", FLOWRS_THREADS_UNTAGGED_REASONING=setting)
    model.script(say("Hm, the rule says", stop="length"))
    assert choice.provider().send(choice.provider().encode(PROMPT)).text == text


def test_half_of_a_character_waits_for_its_other_half():
    texts = iter(["Ok \ud83d", "Ok \ud83d\udc4d\0"])
    draft = sending.OutgoingDraft("th-1", 1, lambda: next(texts))
    assert [(piece.offset, piece.text) for _ in range(2) for piece in draft.new_pieces()] == [
        (0, "Ok "),
        (3, "👍\ufffd"),
    ]


def test_messages_fit_a_notification_and_hold_no_readable_word(monkeypatch):
    sent = []
    monkeypatch.setattr(notify, "send_now", lambda channel, text: sent.append(text))
    text = "kettle\x01" * 500 + "\x01" * 2000
    messages.send("draft", sending.OutgoingDraft("th-" + "1" * 20, 1, lambda: text).new_pieces())
    assert max(map(len, sent)) < notify.MAX_BYTES
    assert "kettle" not in "".join(sent)
    assert "".join(row[3] for rows in messages.read([*sent, '[["th-1",1,0,"Forged"]]']) for row in rows) == text


def test_lost_repeated_and_late_pieces_never_make_a_wrong_text():
    receiver = receiving.Receiver()
    draft = receiver._drafts["th-1"] = receiving.ReceivedDraft(readers={lambda: None})
    receiver.take([("th-1", 2, 0, "ab"), ("th-1", 2, 4, "ef"), ("th-1", 1, 2, "old")])
    assert draft.text == "ab"
    assert receiver._incomplete == {"th-1"}
    receiver.take([("th-1", 2, 0, "abcdef"), ("th-1", 2, 2, "cd")])
    assert draft.text == "abcdef"
