from pathlib import Path

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from audit.log import verify
from audit.models import Entry
from flowrs.core import sql
from journal.models import Task
from tests.support.api import GRAPH, cutoff
from tests.support.fake_provider import call, say

MARKER = "zebra-crossing-marker"


def tables_with(marker):
    tables = connection.introspection.table_names()
    return [table for table in tables if marker in repr(sql.rows(f'SELECT * FROM "{table}"'))]


def assert_erased(api, id):
    assert api.get(f"/api/threads/{id}").status_code == 404
    assert api.ok("GET", f"/api/tasks/{id}")["erased_at"]


@pytest.fixture
def marked(rig, api_client, person, model, bugs):
    """A tree with the marker wherever a user, a model or a tool can put text."""
    model.script(
        call("graph_propose", cutoff(5) | {"reason": MARKER}),
        call("lookup", {"query": MARKER}, text=MARKER),
        call("misbehave", {"how": MARKER}),
        call("subscribe", {"name": MARKER + "2"}),
        call("spawn_thread", {"instructions": MARKER}),
    )
    model.respond = lambda seen: call("refund", {"order": MARKER, "cents": 1})
    fields = {"title": MARKER, "instructions": MARKER, "key": MARKER, "metadata": {MARKER: 1}}
    id = api_client.start(MARKER, graph=GRAPH, subscriptions=[MARKER], **fields)
    rig.settle()
    person.approve(text=MARKER, arguments=cutoff(6) | {"reason": MARKER})
    rig.settle()
    model.respond = lambda seen: say(MARKER)
    api_client.event(id, MARKER, {"a": MARKER}, id=MARKER)
    rig.settle()
    api_client.say(id, MARKER, id=MARKER + "2")
    assert len(tables_with(MARKER)) == 6
    assert MARKER not in bugs.pop()
    return id


@pytest.mark.parametrize("way", ["deleted", "a day after closing", "thirty inactive days"])
def test_a_marker_is_in_no_table_file_or_log_after_erasure(
    rig, api_client, person, marked, way, audit_file, caplog, configure
):
    tree = [marked, *api_client.thread(marked)["children"]]
    if way == "deleted":
        assert person.request("DELETE", f"/api/threads/{tree[-1]}").status_code == 204
    else:
        configure(FLOWRS_KEEP_DECISIONS_S=86_400)
        if way == "a day after closing":
            api_client.close(marked)
        rig.pass_time(days=30 if way == "thirty inactive days" else 1, seconds=1)
        rig.run_periodic_jobs()

    for id in tree:
        assert_erased(api_client, id)
    assert tables_with(MARKER) == []
    assert MARKER not in audit_file.read_text() + caplog.text
    if connection.vendor == "sqlite":
        journal = Path(connection.settings_dict["NAME"])
        assert not [path for path in journal.parent.iterdir() if MARKER.encode() in path.read_bytes()]
    assert sorted(Entry.objects.filter(action="task.erased").values_list("subject", flat=True)) == sorted(tree)
    assert verify().fault is None
    assert person.items() == []
    assert api_client.ok("GET", "/api/threads")["results"] == []
    assert api_client.post(f"/api/threads/{marked}/input", {"text": "x"}).status_code == 404


def test_a_closed_thread_is_readable_for_a_day(rig, api_client):
    id = api_client.close(api_client.start())["id"]
    rig.pass_time(hours=23, minutes=59)
    rig.run_periodic_jobs()
    assert api_client.thread(id)["history"][0]["text"] == "Do the job."


def test_an_item_warns_before_it_expires_and_cannot_be_decided_after(rig, person, model, api_client):
    model.script(call("ask_person", {"question": "Which?"}))
    api_client.start()
    rig.settle()
    assert person.item()["warning"] is None
    rig.pass_time(days=24)
    rig.run_periodic_jobs()
    item = person.item()
    assert "cancelled and erased" in item["warning"]
    rig.pass_time(days=6, seconds=1)
    rig.run_periodic_jobs()
    assert person.decide(item, "answer", text="Red.").status_code == 409
    (item,) = person.items("all")
    assert item["state"] == "expired"
    assert item["arguments"] is None


def test_activity_anywhere_in_a_tree_puts_off_its_expiry(rig, api_client, model):
    model.script(call("spawn_thread", {"instructions": "Keep watch."}))
    model.respond = lambda seen: (
        call("sleep", {"seconds": 20 * 86400}) if "You are the child" in seen.text else say("OK.")
    )
    id = api_client.start()
    for _ in range(4):
        rig.settle()
        rig.pass_time(days=20)
        rig.run_periodic_jobs()
    assert api_client.thread(id)["state"] == "waiting"


def test_reading_a_thread_and_waking_it_for_nothing_do_not_put_off_its_expiry(rig, api_client):
    id = api_client.start()
    rig.pass_time(days=29)
    rig.settle()
    api_client.thread(id)
    rig.pass_time(days=1, seconds=1)
    rig.run_periodic_jobs()
    assert_erased(api_client, id)


def test_a_long_history_goes_in_small_batches(rig, api_client, person, model):
    id = api_client.start()
    for _ in range(2):
        for number in range(600):
            api_client.say(id, str(number))
        rig.settle()
    with CaptureQueriesContext(connection) as queries:
        person.request("DELETE", f"/api/threads/{id}")
    assert sum(query["sql"].startswith("DELETE FROM threads_entry") for query in queries) == 3
    assert_erased(api_client, id)


def test_nothing_is_erased_while_the_audit_log_cannot_record_it(rig, api_client, person, audit_file):
    id = api_client.start()
    audit_file.mkdir()
    assert person.request("DELETE", f"/api/threads/{id}").status_code == 503
    assert api_client.thread(id)["state"] == "ready"
    assert Task.objects.live().count() == 1
