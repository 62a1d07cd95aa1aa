"""Reading, filtering and exporting the records of decisions, in the API and in admin, and an item's page there."""

import asyncio
import csv
import io
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from django.db import OperationalError, connections
from django.db.models import QuerySet
from django.test import Client

from audit.models import Entry
from flowrs.core.web import handler
from review.deciding import decide
from review.kinds import Decision
from review.models import Item
from review.records import exporting
from review.records.models import DecisionRecord
from tests import settings
from tests.support.factories import ItemFactory, reviewer

API, ADMIN, ITEMS = "/api/decisions", "/admin/review/decisionrecord/", "/admin/review/item/"
NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


def add(item, by="fay", note="", **fields):
    fields = {"at": NOON, "kind": "approval", "tool": "refund", "state": "approved", **fields}
    votes = [{"by": name, "at": "2026-03-01T12:00:00Z", "decision": "approve", "note": note} for name in by.split()]
    record = DecisionRecord(item=item, votes=votes, **fields)
    record.fill_derived_fields()
    record.save()


@pytest.fixture
def three(rig):
    add("a", "fay", arguments={"order": "A-17", "name": "MÜLLER"})
    add("b", "gus fay2", at=NOON + timedelta(days=1), state="rejected", metadata={"ticket": 4711}, note="Half: 50%")
    add("c", "Fay gus", at=NOON + timedelta(days=2), tool="refund_all", proposed={"order": "A-17"})


def rows_of(response):
    return list(csv.DictReader(io.StringIO(response.getvalue().decode(), newline="")))


FILTERS = {
    "": "cba",
    "tool=refund": "ba",
    "by=fay": "a",
    "by=gus": "cb",
    "state=rejected": "b",
    "from=2026-03-02": "cb",
    "to=2026-03-02": "ba",
    "from=2026-03-02T13:00:00%2B01:00&to=2026-03-02T12:00:00": "b",
    "q=a-17": "ca",
    "q=müller+a-17": "a",
    "q=4711": "b",
    "q=%25": "b",
    "by=gus&tool=refund_all": "c",
}


def test_the_api_admin_and_both_exports_filter_alike(auditor, three):
    for query, expected in FILTERS.items():
        assert [each["item"] for each in auditor.get(f"{API}?{query}").json()["results"]] == [*expected], query
        assert [each.item for each in auditor.get(f"{ADMIN}?{query}").context["cl"].result_list] == [*expected], query
        for export in (f"{API}?format=csv&{query}", f"{ADMIN}export.csv?{query}"):
            assert [row["item"] for row in rows_of(auditor.get(export))] == sorted(expected), export


def test_admins_form_may_leave_filters_empty(auditor, three):
    assert auditor.get(f"{ADMIN}?tool=&by=gus&state=&from=&to=").context["cl"].result_count == 2


def test_a_bad_query_is_refused_by_name(auditor, three):
    for query in ("tol=x", "by=a&by=b", "by=", "from=May", "to=0001-01-01T00:00%2B01:00", "state=open", "format=xml"):
        response = auditor.get(f"{API}?{query}")
        assert response.status_code == 400, query
        assert response.json()["detail"].startswith(query.partition("=")[0] + ": ")
    for address in (f"{API}?format=csv&limit=1", f"{API}/a?tool=x", f"{ADMIN}?from=May"):
        assert auditor.get(address).status_code == 400, address
    assert auditor.get(f"{API}/nothing").status_code == 404


def test_persons_and_auditors_read_and_nobody_else(auditor, alice, api_client, person, sign_in, three):
    nobody = sign_in("nat", "auditor")
    nobody.get(API).wsgi_request.user.groups.clear()
    for address in (API, f"{API}/a", f"{API}?format=csv"):
        assert [reader.get(address).status_code for reader in (auditor, alice, person)] == [200, 200, 200]
        assert [other.get(address).status_code for other in (api_client, nobody, Client())] == [403, 403, 401]
    assert nobody.get(f"{ADMIN}export.csv").status_code == 403
    assert auditor.get(API, headers=api_client.headers).status_code == 403
    assert auditor.get("/api/review").status_code == 403


def test_pages_and_exports_miss_no_record_of_the_same_moment(person, monkeypatch):
    for item in "abcde":
        add(item)
    listed, address = [], f"{API}?limit=2"
    while address:
        page = person.ok("GET", address)
        listed, address = listed + [each["item"] for each in page["results"]], page["next"]
    assert listed == [*"edcba"]
    monkeypatch.setattr(exporting, "ROWS_PER_BATCH", 2)
    assert [row["item"] for row in rows_of(person.get(f"{API}?format=csv"))] == [*"abcde"]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1"])
def test_a_cell_stays_text(person, text):
    add("a", "@fay", note=text, arguments={"x": '";=1'})
    (row,) = rows_of(person.get(f"{API}/a?format=csv"))
    assert row["note"] == f"'{text}"
    assert row["decided_by"] == "'@fay"
    assert row["arguments"] == '{"x":"\\";=1"}'


def test_an_export_that_the_database_cuts_short_says_so(person, three, monkeypatch):
    def fail(_):
        raise OperationalError

    response = person.get(f"{API}?format=csv")
    with monkeypatch.context() as patched:
        patched.setattr(QuerySet, "_fetch_all", fail)
        assert [row["item"] for row in rows_of(response)] == [exporting.INCOMPLETE]


def test_the_server_sends_an_export_a_batch_at_a_time(three, monkeypatch):
    monkeypatch.setattr(exporting, "ROWS_PER_BATCH", 2)
    headers = [(b"host", b"localhost"), (b"authorization", f"Bearer {settings.PERSON_TOKEN}".encode())]
    scope = {"type": "http", "method": "GET", "path": API, "query_string": b"format=csv", "headers": headers}

    async def download():
        received, sent = asyncio.Queue(), asyncio.Queue()
        received.put_nowait({"type": "http.request", "body": b""})
        await handler.PooledHandler()(scope, received.get, sent.put)
        return [sent.get_nowait() for _ in range(sent.qsize())]

    with ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(handler, "_pool", pool)
        _, *chunks = asyncio.run(download())
        pool.submit(connections.close_all)
    assert [chunk["body"].count(b"\r\n") for chunk in chunks] == [1, 2, 1, 0]


def test_a_records_text_stays_text_in_admin(auditor):
    add("a", note="<b id=x>", arguments={"<b id=x>": "<b id=x>"}, metadata={"a": "<b id=x>"})
    DecisionRecord.objects.update(outcome={"status": "failed", "text": "<b id=x>", "at": "2026-03-01T12:00:00Z"})
    for address in (ADMIN, f"{ADMIN}a/change/", f"{ADMIN}?by=<b id=x>&q=<b id=x>"):
        page = auditor.get(address).text
        assert "&lt;b id=x&gt;" in page
        assert "<b id=x>" not in page


def test_an_auditor_is_led_from_the_audit_entry_and_the_item_to_what_was_approved(auditor, person, open_item):
    id = person.approve(open_item())["id"]
    entry = Entry.objects.get(action="review.decided")
    assert f'href="{ADMIN}{id}/change/"' in auditor.get(f"/admin/audit/entry/{entry.seq}/change/").text
    assert "A-17" in auditor.get(f"{ITEMS}{id}/change/", follow=True).text


def test_only_an_admin_deletes_a_calls_tree_from_its_record(rig, ada, auditor, person, runtime):
    runtime.invoke("refund", {"order": "B-4", "cents": 900})
    rig.settle()
    address = f"{ADMIN}{person.approve()['id']}/delete-tree/"
    rig.settle()
    assert auditor.post(address).status_code == 403
    assert "1 decision." in ada.get(address).text
    assert DecisionRecord.objects.exists()
    ada.post(address)
    assert not DecisionRecord.objects.exists()
    assert Entry.objects.get(action="tree.deleted").actor == "ada"


def test_an_edited_items_page_shows_what_ran_before_what_was_proposed(ada, person, open_item):
    id = person.approve(open_item(), arguments={"order": "A-17", "cents": 100})["id"]
    card = ada.get(f"{ITEMS}{id}/change/").text.partition("<article>")[2]
    ran, _, proposed = card.partition("As first proposed")
    assert "&quot;cents&quot;: 100" in ran
    assert "&quot;cents&quot;: 250" not in ran
    assert "&quot;cents&quot;: 250" in proposed


def test_a_two_person_items_page_shows_the_count_both_names_and_the_edit(ada, open_item, tool_host):
    tool_host.change("refund", people=2)
    id = open_item()["id"]
    decide(id, Decision("approve", arguments={"order": "A-17", "cents": 100}, note="Too much."), actor=reviewer("fay"))
    page = ada.get(f"{ITEMS}{id}/change/").text
    assert "It has 1 of 2 approvals." in page
    assert "&quot;cents&quot;: 100" in page
    assert "Too much." in page
    assert "1 of 2: fay" in ada.get(ITEMS).text
    ada.post(f"{ITEMS}decide/", {"items": id, "decision": "approve", f"revision-{id}": 1})
    assert "It has 2 of 2 approvals." in ada.get(f"{ITEMS}{id}/change/").text
    assert "fay, ada" in ada.get(ITEMS).text


def test_admins_form_takes_a_private_note(ada):
    id = ItemFactory().id
    assert 'name="note"' in ada.get(f"{ITEMS}{id}/change/").text
    ada.post(f"{ITEMS}decide/", {"items": id, "decision": "reject", "text": "No.", "note": "A known fraud."})
    assert Item.objects.get().decision["text"] == "No."
    assert DecisionRecord.objects.get().note == "A known fraud."
