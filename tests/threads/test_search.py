"""Finding threads through the API, and keeping the index that does it."""

from pathlib import Path
from urllib.parse import urlencode

import pytest
from django.core.management import call_command
from django.db import connection

from flowrs.core import clock
from journal import store as journal
from journal.models import Task
from tests import settings
from tests.support.api import REFUND, Api
from tests.support.fake_provider import call, say
from tests.support.racing import at_once
from threads import kind
from threads.models import HistoryRow, SearchDocument, SearchMark, SearchTerm
from threads.search import finding, indexing, terms


def found(api, **query):
    return [thread["id"] for thread in api.ok("GET", f"/api/threads?{urlencode(query)}")["results"]]


@pytest.fixture
def shop(rig, capsys):
    """A client with a token of its own."""
    call_command("token", "add", "shop")
    return Api(next(word for word in capsys.readouterr().out.split() if len(word) > 30))


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("ÄPFEL", "Drei äpfel, bitte."),
        ("äpfel", "A\u0308PFEL"),
        ("STRASSE", "Straße"),
        ("istanbul", "İSTANBUL"),
        ("a-17", "See /orders/A-17."),
        ("A-17", "Größe: A\u201117"),
        ("17", "A-17"),
        ("A-17", "我的订单A-17还没到"),
        ("订单", "我的订单还没到"),
        ("单", "我的订单还没到"),
        ("コーヒー", "朝のコーヒーを飲む"),
        ("คืนเงิน", "ขอคืนเงินครับ"),
        ("किताब", "मेरी किताब।"),
        ("ann@example.com", "Write to <Ann@Example.com>."),
        ("late refund", "The refund is late."),
    ],
)
def test_a_query_finds_a_text(query, text):
    assert terms.of_query(query)
    assert terms.of_query(query) <= terms.of_texts([text])


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("A-17", "A-170"),
        ("A-17", "A refund of 17 euros."),
        ("订单", "单独订购"),
        ("fund", "refund"),
        ("late box", "late"),
    ],
)
def test_a_query_does_not_find_a_text(query, text):
    assert not terms.of_query(query) <= terms.of_texts([text])


def test_every_part_of_a_thread_is_searched(rig, api_client, person, model):
    api_client.start("Another job.")
    rig.settle()
    model.script(call("refund", REFUND), say("Gesendet."))
    id = api_client.start(
        "Broken kettle.", title="Complaint", metadata={"shop": {"town": "Köln"}}, subscriptions=["bank"]
    )
    rig.settle()
    person.approve(text="Receipt seen.")
    rig.settle()
    api_client.event(id, "bank", {"status": "cleared"})
    rig.settle()
    for q in ("complaint", "KÖLN", "kettle", "A-17", "refund", "refunded", "receipt", "gesendet", "cleared", id):
        assert found(api_client, q=q) == [id], q
    assert found(api_client, q="complaint köln kettle A-17 gesendet cleared") == [id]
    assert found(api_client, q="complaint köln kettle A-17 gesendet cleared another") == []


def test_a_result_in_json_is_searched_without_its_escapes():
    assert "Äpfel" in indexing._texts_of_entry("result", {"text": '{"item": "\\u00c4pfel"}'})


def test_words_are_found_before_a_slice_takes_them_and_after(rig, api_client, model):
    id = api_client.start()
    assert found(api_client, q="kettle") == []
    api_client.say(id, "The kettle.")
    assert found(api_client, q="kettle") == [id]
    api_client.say(id, "The toaster.")
    rig.settle()
    assert found(api_client, q="kettle toaster") == [id]


def test_words_that_were_queued_when_the_thread_closed_are_found(api_client):
    api_client.say(id := api_client.start(), "The kettle.")
    api_client.close(id)
    assert found(api_client, q="kettle") == [id]


def test_a_fork_is_found_by_what_it_copied(api_client):
    id = api_client.start("The kettle.", title="First")
    fork = api_client.ok("POST", f"/api/threads/{id}/fork", {"at": 1})["id"]
    assert found(api_client, q="kettle") == [fork, id]


def test_a_client_finds_only_its_own_threads(shop, person):
    fields = {"key": "k", "metadata": {"n": 1}}
    own, other = shop.start("The kettle.", **fields), person.start("The kettle.", **fields)
    for query in ({"q": "kettle"}, {"key": "k"}, {"metadata.n": 1}, {"q": "kettle", "state": "ready"}):
        assert found(shop, **query) == [own], query
        assert found(person, **query) == [other, own], query
    assert found(shop, q=other) == []


def test_metadata_matches_whole_strings_and_numbers(api_client):
    number, string, fraction, flag = (
        api_client.start(metadata={"n": each, "m": "x"}) for each in (17, "17", 9.9, True)
    )
    assert found(api_client, **{"metadata.n": "17", "metadata.m": "x"}) == [string, number]
    assert found(api_client, **{"metadata.n": "17.0"}) == [number]
    assert found(api_client, **{"metadata.n": "9.90"}) == [fraction]
    assert found(api_client, **{"metadata.n": "true"}) == [flag]
    assert found(api_client, **{"metadata.n": "1"}) == []
    assert found(api_client, **{"metadata.m": "X"}) == []
    assert found(api_client, **{"metadata.m": "17"}) == []


@pytest.mark.parametrize("few", [0, 1000])
def test_waits_on_picks_a_kind_of_wait_alone_or_with_words(rig, api_client, model, monkeypatch, few):
    monkeypatch.setattr(finding, "FEW", few)
    model.script(call("refund", REFUND), call("sleep", {"seconds": 900}))
    asking = api_client.start()
    rig.settle()
    sleeping = api_client.start()
    rig.settle()
    assert found(api_client, waits_on="person") == [asking]
    assert found(api_client, waits_on="timer", q="job") == [sleeping]


def test_a_thread_waits_on_a_person_while_its_subtask_does(api_client):
    id, _ = api_client.start(), api_client.start()
    journal.insert_task("sub", "sample", "agent", id, "first", {}, 1, caller=id)
    Task.objects.filter(id="sub").update(waits=[{"kind": "person", "item": "rv-1"}])
    assert found(api_client, waits_on="person") == [id]


def test_threads_that_start_at_one_instant_are_each_on_one_page(rig, api_client):
    rig.stop_the_clock()
    started = [api_client.start("The kettle.") for _ in range(5)]
    listed, path = [], "/api/threads?q=kettle&limit=2"
    while path:
        page = api_client.ok("GET", path)
        listed, path = listed + [thread["id"] for thread in page["results"]], page["next"]
    assert sorted(listed) == sorted(started)


@pytest.mark.parametrize("query", ["q=%25", "q=%22%27+OR+1", "metadata.a%22=%25", "metadata.n=1e999", "agent=nobody"])
def test_odd_text_is_only_text(api_client, query):
    api_client.start()
    assert api_client.ok("GET", f"/api/threads?{query}")["results"] == []


def test_a_bad_filter_is_refused_by_name(api_client):
    many = "&".join(f"metadata.n{n}=1" for n in range(21))
    for query in (f"q={'x' * 201}", "waits_on=godot", "key=", "metadata.=1", "cursor=cD1ub3Q=&q=a", many):
        refusal = api_client.get(f"/api/threads?{query}").json()
        assert refusal["status"] == 400
        assert refusal["detail"].startswith(query.partition("=")[0].removesuffix("n0"))


def test_a_list_says_when_the_index_is_behind_and_the_job_catches_up(rig, api_client, model, monkeypatch):
    monkeypatch.setattr(indexing, "TIME_LIMIT_S", 0)
    monkeypatch.setattr(indexing, "CHARACTERS_PER_BATCH", 1)
    api_client.say(id := api_client.start(), "The kettle.")
    rig.settle()
    assert api_client.ok("GET", "/api/threads?q=kettle")["incomplete"]
    for _ in range(HistoryRow.objects.count()):
        indexing.update_index()
    assert not SearchMark.objects.exists()
    assert "incomplete" not in api_client.ok("GET", "/api/threads?q=kettle")
    assert found(api_client, q="kettle") == [id]


def test_a_damaged_entry_holds_up_no_other_thread(api_client):
    damaged, whole = api_client.start(), api_client.start("The kettle.")
    with connection.cursor() as cursor:
        cursor.execute("UPDATE threads_entry SET body = '{' WHERE thread_id = %s", [damaged])
    assert found(api_client, q="kettle") == [whole]


def test_searches_at_once_each_find_what_is_new(api_client):
    id = api_client.start("The kettle.")
    assert at_once([lambda: found(api_client, q="kettle")] * 4) == [[id]] * 4


def test_a_thread_that_is_due_for_erasure_is_not_found(api_client):
    api_client.close(id := api_client.start("The kettle."))
    indexing.update_index()
    Task.objects.filter(id=id).update(erase_at=clock.now())
    assert found(api_client, q="kettle") == []


def test_erasure_leaves_nothing_in_the_index(api_client, person, monkeypatch):
    monkeypatch.setattr(kind, "ROWS_PER_BATCH", 3)
    id = api_client.start("The Zwetschgenknödel.")
    assert found(api_client, q="zwetschgenknödel") == [id]
    person.request("DELETE", f"/api/threads/{id}")
    assert found(api_client, q="zwetschgenknödel") == []
    assert not SearchTerm.objects.exists()
    assert not SearchDocument.objects.exists()
    assert not SearchMark.objects.exists()
    if not settings.POSTGRES:
        path = Path(connection.settings_dict["NAME"])
        stored = b"".join(file.read_bytes() for file in path.parent.glob(f"{path.name}*"))
        (term,) = terms.of_query("zwetschgenknödel")
        assert b"wetschgen" not in stored
        assert term.to_bytes(6, signed=True) not in stored


def test_a_thread_erased_while_it_is_being_indexed_stays_erased(api_client, person, monkeypatch):
    id, write = api_client.start(), indexing._write

    def erase_and_write(updates):
        person.request("DELETE", f"/api/threads/{id}")
        return write(updates)

    monkeypatch.setattr(indexing, "_write", erase_and_write)
    indexing.update_index()
    assert not SearchTerm.objects.exists()


@pytest.mark.slow
def test_threads_from_before_the_index_are_found(api_client):
    id = api_client.start("The kettle.")
    call_command("migrate", "threads", "0003", verbosity=0)
    call_command("migrate", verbosity=0)
    assert found(api_client, q="kettle") == [id]
