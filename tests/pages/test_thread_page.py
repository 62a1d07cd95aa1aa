import re
from datetime import datetime

import pytest
from django.utils.html import strip_tags

from audit.models import Entry
from flowrs.core import clock
from journal.models import Mission
from tests.support.api import Api, entries
from tests.support.fake_provider import call, fail, say
from threads import page_rows
from threads.search import indexing


def text(browser, address):
    return " ".join(strip_tags(browser.get(address).text).split())


def found(api, query):
    return [thread["id"] for thread in api.ok("GET", f"/api/threads?q={query}")["results"]]


def seconds_until(wait):
    return round((datetime.fromisoformat(wait["until"]) - clock.now()).total_seconds())


def test_the_list_finds_later_words_a_call_and_metadata_by_several_words(rig, alice, api_client, model):
    id = api_client.start(metadata={"shop": "Leeds"})
    model.script(call("sleep", {"seconds": 98765}))
    api_client.say(id, "It is order B-42.")
    rig.settle()
    api_client.start("Another order.")
    assert re.findall(r'<li id="thread-(.*?)"', alice.get("/threads/?q=leeds+98765+b-42").text) == [id]


def test_a_renamed_thread_is_found_by_its_new_title_and_its_words_alone(alice, api_client):
    id = api_client.start("It leaks.", title="Kettle")
    assert found(api_client, "kettle") == [id]
    assert "Toaster" in alice.post(f"/threads/{id}/rename", {"title": "Toaster"}, follow=True).text
    assert found(api_client, "toaster+leaks") == [id]
    assert found(api_client, "kettle") == []
    assert "No thread matches" in alice.get("/threads/?q=ettl").text
    entry = Entry.objects.get(action="thread.renamed")
    assert entry.actor == "alice"
    assert entry.data == {}


def test_a_thread_renamed_while_it_is_being_indexed_keeps_no_old_title(api_client, person, monkeypatch):
    id, write = api_client.start(title="Kettle"), indexing._write

    def rename_and_write(updates):
        person.ok("PATCH", f"/api/threads/{id}", {"title": "Toaster"})
        return write(updates)

    monkeypatch.setattr(indexing, "_write", rename_and_write)
    assert found(api_client, "kettle") == []
    assert found(api_client, "toaster") == [id]


def test_only_a_person_renames_and_only_to_a_title_that_fits(alice, api_client, person):
    address = f"/api/threads/{(id := api_client.start())}"
    customer = Api(api_client.ok("POST", f"{address}/tickets")["ticket"])
    assert api_client.request("PATCH", address, {"title": "Mine"}).status_code == 403
    assert customer.request("PATCH", address, {"title": "Mine"}).status_code == 403
    for title in (" ", "x" * 201, "a\0"):
        assert person.request("PATCH", address, {"title": title}).status_code == 400
        assert alice.post(f"/threads/{id}/rename", {"title": title}).status_code == 400
    assert person.ok("PATCH", address, {"title": " Two\nlines "})["title"] == "Two lines"


def test_a_watched_page_keeps_its_first_entry_until_it_is_full(rig, alice, api_client, monkeypatch):
    monkeypatch.setattr(page_rows, "ENTRIES_SHOWN", 2)
    monkeypatch.setattr(page_rows, "MOST_WATCHED", 4)
    id = api_client.start()
    (source,) = re.findall(r'data-source="(.*?)"', alice.get(f"/threads/{id}").text)
    for expected in ("123", "2345"):
        api_client.say(id, "One.")
        api_client.say(id, "Two.")
        rig.settle()
        assert re.findall(r'id="entry-(\d)"', alice.get(source).text) == list(expected)


def test_close_says_when_the_history_is_erased(alice, api_client, configure):
    address = f"/threads/{api_client.start()}"
    assert "is erased 1 day later" in text(alice, address)
    configure(FLOWRS_KEEP_ENDED_S=7 * 86_400)
    assert "is erased 7 days later" in text(alice, address)
    Mission.objects.update(is_sensitive=True)
    assert "is erased 1 day later" in text(alice, address)


def test_a_child_shows_its_own_spend_and_its_parent_its_name_and_wake_time(rig, alice, api_client, model):
    rig.stop_the_clock()
    model.script(call("spawn_thread", {"instructions": "Count the stock."}))
    model.respond = lambda seen: call("sleep", {"seconds": 7200})
    id = api_client.start()
    rig.settle()
    root = api_client.thread(id)
    child = api_client.thread(root["children"][0])
    own = sum(entry["cost"]["tokens"] for entry in entries(child, "completion"))
    assert f"This thread spent {own:,} tokens" in text(alice, f"/threads/{child['id']}")
    assert f"Its tree spent {root['spent']['tokens']:,} of" in text(alice, f"/threads/{child['id']}")
    assert text(alice, "/threads/?q=stock").count(" tokens") == 1
    sleep, on_child = root["waiting_on"]
    assert seconds_until(sleep) == 7200
    assert on_child["title"] == "Count the stock."
    assert "due to wake in 2 h" in text(alice, f"/threads/{id}")
    assert "Waits on its child Count the stock." in text(alice, f"/threads/{id}")


def test_a_fork_has_not_spent_what_it_copied(rig, alice, api_client, model):
    id = api_client.start()
    rig.settle()
    fork = api_client.ok("POST", f"/api/threads/{id}/fork", {"at": 2})["id"]
    assert "This thread spent 0 tokens" in text(alice, f"/threads/{fork}")


@pytest.mark.parametrize(("retry_after", "wait_s"), [(3600, 3600), (None, 1)], ids=["outage", "own backoff"])
def test_a_failed_completion_shows_its_cause_and_next_attempt_and_can_be_tried_now(
    rig, alice, api_client, model, retry_after, wait_s
):
    rig.stop_the_clock()
    model.script(fail(503, {"error": {"message": "Out of coal."}}, retry_after), say("Mended."))
    id = api_client.start()
    rig.settle()
    assert seconds_until(api_client.thread(id)["waiting_on"][0]) == wait_s
    waits = text(alice, f"/threads/{id}").partition("with the next attempt due in 1 ")[2]
    assert "answered 503" in waits
    assert "Out of coal." in text(alice, f"/threads/{id}")
    assert "Try now" in text(alice, f"/threads/{id}")
    alice.post(f"/threads/{id}/try-now")
    rig.settle()
    assert api_client.thread(id)["reply"] == "Mended."
    assert "waits for no attempt" in alice.post(f"/threads/{id}/try-now", follow=True).text


def test_a_backoff_within_an_outage_waits_for_both_and_the_api_quotes_no_other_thread(rig, alice, api_client, model):
    rig.stop_the_clock()
    model.script(fail(503), fail(429, {"error": {"message": "A secret prompt."}}, 3600))
    id = api_client.start()
    rig.settle()
    other = api_client.start()
    rig.settle()
    assert seconds_until(api_client.thread(id)["waiting_on"][0]) == 3600
    assert api_client.thread(other)["waiting_on"][0]["cause"] == "The model default is down. The provider answered 429."
    assert "secret" not in api_client.get(f"/api/threads/{id}").text
    alice.post(f"/threads/{id}/try-now")
    rig.settle()
    assert api_client.thread(id)["reply"] == "Done."


def test_a_stopped_thread_says_why(rig, alice, api_client, model):
    model.script(fail(400, {"error": {"message": "No such field."}}))
    id = api_client.start()
    rig.settle()
    assert "No such field." in api_client.thread(id)["waiting_on"][0]["cause"]
    assert "No such field." in text(alice, "/threads/")


def test_words_to_a_held_thread_are_shown_once_before_and_after_it_resumes(rig, alice, api_client, configure):
    id = api_client.start()
    configure(FLOWRS_BUILD="second")
    alice.post(f"/threads/{id}/say", {"text": "Are you there?"})
    assert "Queued until the thread is resumed Are you there?" in text(alice, f"/threads/{id}")
    alice.post(f"/threads/{id}/resume")
    rig.settle()
    assert text(alice, f"/threads/{id}").count("Are you there?") == 1


def test_a_form_whose_answer_was_lost_takes_other_words_and_the_same_ones_once(rig, alice):
    first, second = (alice.post("/threads/new", {"request": each, "tokens": 500, "key": "k"}).url for each in "AB")
    assert first != second
    for words in ("First try.", "First try.", "Other words."):
        alice.post(f"{first}/say", {"text": words, "input": "in-1"})
    assert re.findall("First try|Other words", text(alice, first)) == ["First try", "Other words"]


def test_a_customers_words_are_marked_and_staff_are_told_who_reads_theirs(rig, alice, api_client):
    id = api_client.start()
    assert "the customer does not" not in text(alice, f"/threads/{id}")
    Api(api_client.ok("POST", f"/api/threads/{id}/tickets")["ticket"]).say(id, "Hello?")
    assert text(alice, f"/threads/{id}").count("Customer Not staff") == 2  # the first words too
    rig.settle()
    api_client.request("DELETE", f"/api/threads/{id}/tickets")
    assert text(alice, f"/threads/{id}").count("Customer Not staff") == 2
    assert "the customer does not" in text(alice, f"/threads/{id}")


def test_a_deleted_threads_page_says_so(alice, api_client, person):
    person.request("DELETE", f"/api/threads/{(id := api_client.start())}")
    page = alice.get(f"/threads/{id}")
    assert page.status_code == 404
    assert "This thread is gone" in page.text
