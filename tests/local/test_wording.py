"""The page and its downloads speak of a tab and its form, and never of a server's settings."""

import io
import json
import re
import zipfile

import pytest

from local import site
from local.tab.wording import reword
from tests.support.api import entries
from tests.support.fake_provider import fail, refuse, say
from threads.providers.wire import failures, openai


def lead(tab, id):
    (item,) = tab.view(id)["thread"]["items"]
    return "".join(text for _, text in item["lead"])


def test_every_setting_that_the_tabs_python_names_has_other_words():
    with zipfile.ZipFile(io.BytesIO(site.python_zip())) as archive:
        sources = [archive.read(name).decode() for name in archive.namelist() if name.startswith("threads/")]
    settings = set(re.findall(r"\b(?:FLOWRS|ANTHROPIC)_[A-Z_]*[A-Z]\b", "".join(sources)))
    assert "FLOWRS_THREADS_WINDOW" in settings
    assert [name for name in settings if name in reword(f"It failed. Set {name}.")] == []


@pytest.mark.parametrize(
    "said",
    [
        "'tools': array too long",
        "use v1/responses",
        "missing a thought_signature",
        "does not support tools",
        "max_tokens is too large",
        "request too large for m on tokens per min",
        "unknown field stream_options",
        "insufficient_quota",
        "model_not_found",
        "something else",
    ],
)
def test_a_providers_error_names_no_setting(said):
    failure = failures.from_status(400, json.dumps({"error": {"message": said}}).encode(), openai.context())
    assert "FLOWRS_" in failure.detail
    assert "FLOWRS_" not in reword(failure.detail)


def test_what_others_wrote_is_not_reworded(tab, fake):
    fake.script(fail(401, {"error": {"message": "the server stopped"}}))
    id = tab.act("start", request="Why has the server stopped?")
    assert entries(tab.thread(id), "words")[0]["text"] == "Why has the server stopped?"
    assert lead(tab, id).endswith("It said: the server stopped")


def test_a_download_says_that_the_tab_closed(tab):
    tab.is_holding = True
    id = tab.act("start", request="Say hello.")
    tab.reopen(model=False)
    tab.settle()
    (note,) = entries(tab.thread(id), "note")
    assert note["text"] == "The completion failed: the tab closed before the reply ended."


def test_a_thread_with_no_model_does_not_speak_of_configuration(tab):
    tab.reopen(model=False)
    id = tab.act("start", request="Say hello.")
    assert tab.view(id)["thread"]["waits"] == [{"kind": "model", "reason": "none is in use in this tab"}]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [(say(""), "The model's reply was empty."), (refuse("No."), "The provider refused to answer. It said: No.")],
)
def test_an_empty_or_refused_reply_waits_for_the_person_who_can_try_again(tab, fake, reply, cause):
    fake.script(reply, say("Hello."))
    id = tab.act("start", request="Say hello.")
    assert lead(tab, id) == cause
    assert [row["for_model"] for row in tab.view(id)["thread"]["rows"] if row["kind"] == "note"] == [True]
    tab.decide(id)
    assert entries(tab.thread(id), "completion")[-1]["text"] == "Hello."
