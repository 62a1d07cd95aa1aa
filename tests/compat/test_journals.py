"""Every journal in journals/ opens, migrates and resumes. To add one: TEST_SAVE=1 pytest -k sample_has."""

import base64
import json
import os
import re
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.parse import urlsplit

import pytest
from django.apps import apps
from django.contrib.auth.models import Group
from django.contrib.contenttypes.models import ContentType
from django.db import connection
from django.test import Client

from audit.log import verify
from flowrs.core import clock, sql
from flowrs.core.actors import SYSTEM
from flowrs.core.database import migrate
from journal import wired
from journal.models import Artefact, Task, Worker
from journal.outbox import sender
from lab.models import Recording
from review import accounts, tokens
from review.models import Item
from review.notices.models import GroupWebhook, PendingNotice
from review.signin import identities
from tests.remote.conftest import connect, servers  # noqa: F401
from tests.remote.test_rap import Clock
from tests.review.signin.people import add_app
from tests.review.test_sign_in import signed_in
from tests.support.api import GRAPH, REFUND, Api, entries, results
from tests.support.fake_provider import call, fail, say
from tests.support.receiver import answer
from tests.support.scenes import SCENES
from tests.support.tools import runs
from tests.threads.test_schedules import host  # noqa: F401
from threads.search import indexing
from toolbox import outside as outside_tools
from toolbox.mcp import sign_in_items
from toolbox.models import OAuthRecord
from toolbox.remote.servers import Server

pytestmark = pytest.mark.skipif("TEST_JOURNAL" in os.environ, reason="the samples are SQLite's")

JOURNALS = Path(__file__).parent / "journals"
WAITS = {"person", "tool", "timer", "child", "event", "model"}


def test_the_sample_has_every_kind_of_row_and_wait(
    rig,
    api_client,
    person,
    model,
    runtime,
    ask,
    connect,  # noqa: F811
    configure,
    host,  # noqa: F811
):
    def thread(title, *steps, until=rig.settle, **fields):
        model.script(*steps)
        tools = [name for step in steps for name, _ in getattr(step, "calls", ())]
        id = api_client.start(title=title, tools=[*tools, "sleep"] if title == "parent" else tools, **fields)
        until()
        return id

    configure(FLOWRS_MCP_HTTP_PROFILE="full")
    with Clock() as remote:
        connect(rapServers={"clock": {"url": remote.origin, "approval": {"never": ["*"]}}})
        thread("remote", call("clock__now", {}))
    for name, (step, fields) in SCENES.items():
        thread(name, step, **fields)
    decided = thread("decided", call("refund", REFUND))
    person.decide(next(item for item in person.items() if item["thread"] == decided), "reject")
    rig.settle()
    note = {"name": "note.txt", "media_type": "text/plain", "data": base64.b64encode(b"Order A-17.").decode()}
    thread("attached", say("Read."), attachments=[note])
    host(cron="0 0 1 1 *")
    thread("timer", call("sleep", {"seconds": 600}))
    thread("event", call("sleep_until_event_or_input", {}), subscriptions=["bench"])
    model.respond = lambda seen: call("sleep", {"seconds": 600}) if "You are the child" in seen.text else say("Done.")
    thread("parent", call("spawn_thread", {"instructions": "Sleep."}))
    api_client.close(thread("closed", say("Done.")))
    proved = thread("proved", call("graph_prove", {"node": "out", "low": -2, "high": 2}), graph=GRAPH)
    workspace = json.loads(ask("workspace_open"))["workspace"]
    ask("session_acquire", {"workspace": workspace})
    runtime.invoke("rap_watch_task", {"call": runtime.invoke("refund", REFUND, id="gated")})
    runtime.cancel("a call that is yet to come")
    with NamedTemporaryFile("w") as gates:
        print('{"*": {"standing": true}}', file=gates, flush=True)
        configure(FLOWRS_GATES=gates.name)
        outside_tools.gates()  # read now, and kept
    outside = api_client.ok("POST", "/api/approvals", {"key": "sample", "tool": "deploy", "arguments": {}})
    person.approve({"id": outside["item"]}, standing={"for_s": 3600, "uses": 2, "scope": "owner"})
    rig.settle()
    runtime.receiver.script(answer(503))
    runtime.invoke("lookup", id="retried")
    rig.settle()
    thread("cut off", call("send_mail", {"to": "a"}), until=rig.until_a_tool_is_out)
    api_client.ok("POST", f"/api/threads/{decided}/tickets")
    indexing.update_index()
    thread("retry", fail(503), until=rig.until_a_tool_is_out)  # the last to be answered, so its outage stays
    configure(FLOWRS_THREADS_IN_FLIGHT=1)
    thread("under the limit", until=rig.run_slices)
    thread("over the limit", until=rig.run_slices)
    api_client.start(title="ready", tools=[])

    tokens.issue_token("ada", actor=SYSTEM)
    accounts.new_link(accounts.add("alice", "reviewer", actor=SYSTEM), actor=SYSTEM)
    Client().post("/sign-in/", {"username": "alice", "password": "wrong"})
    add_app(signed_in("fay"))
    identities.sign_in(
        identities.Claims("1", "sam", "sam@shop.example", frozenset([Group.objects.create(name="sales").name]))
    )
    Recording.objects.create(id="rc-sample", owner="agent", values=[0.5])
    Artefact.objects.create(id="af-sample", task_id=proved, name="a.bin", media_type="text/plain", data=b"\0\xff")
    OAuthRecord.objects.create(key="sample", kind="tokens", server="notes", encrypted="")
    sign_in_items.ask(Server(name="notes", protocol="mcp", url="https://notes.example/mcp"))
    idle = Group.objects.create(name="idle")  # no item names it, so nothing is ever posted
    GroupWebhook.objects.create(group=idle, service="slack", url="https://chat.example/hook")
    PendingNotice.objects.create(channel="chat", recipient=f"group:{idle.pk}", item_ids=[])
    Worker.objects.create(id="wk-sample", build="first", leased_until=clock.now())

    ours = [each for each in apps.get_models() if not each.__module__.startswith(("django", "allauth"))]
    assert [each.__name__ for each in ours if not each._meta.proxy and not each.objects.exists()] == []
    assert set(Task.objects.values_list("kind", flat=True)) == set(wired.task_kinds)
    assert {wait["kind"] for task in Task.objects.all() for wait in task.waits} == WAITS
    assert Task.objects.exclude(waiting_for="").count() == 1
    assert set(Item.objects.values_list("kind", flat=True)) == set(Item.Kind.values) - {"upgrade"}  # filed on opening
    if os.environ.get("TEST_SAVE"):
        facts = {"at": clock.iso(clock.now()), "origin": runtime.receiver.origin, "call": remote.sent("/invoke")[0]}
        with open(JOURNALS / f"{len(list(JOURNALS.iterdir())) + 1}.sql", "x") as file:
            print(f"-- {json.dumps(facts)}", *connection.connection.iterdump(), sep="\n", file=file)


@pytest.fixture(params=sorted(JOURNALS.iterdir()), ids=lambda path: path.name)
def sample(request, rig):
    """The sample in place of the tests' journal, at the time when it was written."""
    text = request.param.read_text()
    with closing(sqlite3.connect(":memory:")) as old, closing(sqlite3.connect(":memory:")) as ours:
        old.executescript(text)
        connection.ensure_connection()
        connection.connection.backup(ours)
        old.backup(connection.connection)
        ContentType.objects.clear_cache()
        facts = json.loads(re.match("-- (.*)", text)[1])
        rig.traveller.move_to(datetime.fromisoformat(facts["at"]))
        yield facts
        ours.backup(connection.connection)
        ContentType.objects.clear_cache()


def test_an_old_journal_opens_and_all_its_work_resumes(sample, rig, api_client, person, model, configure, monkeypatch):
    delivered = []
    monkeypatch.setattr(
        sender, "post", lambda _, __, body, ___: delivered.append(json.loads(body)) or sender.AttemptResult("", 200)
    )
    configure(FLOWRS_BUILD="later", FLOWRS_RAP_CALLBACK_ORIGINS=sample["origin"])
    migrate()
    ids = {thread["title"]: thread["id"] for thread in api_client.ok("GET", "/api/threads")["results"]}
    assert {api_client.thread(id)["state"] for id in ids.values()} == {"held", "closed"}
    rig.crash()
    rig.run_periodic_jobs()
    for item in person.items():
        person.approve(item, **{"decision": "answer", "text": "rev C"} if item["kind"] == "question" else {})
    api_client.event(ids["event"], "bench", {"volts": 3})
    remote_call = sample["call"]
    result = {"type": "tool_result", "group_id": remote_call["group_id"], "id": remote_call["id"], "text": "Noon."}
    assert Api(None).post(urlsplit(remote_call["callback_url"]).path, result).status_code == 200
    rig.pass_time(seconds=601)
    rig.settle()
    rig.pass_time(seconds=60)  # a completion that was cut off is sent again after a delay
    rig.settle()

    threads = {title: api_client.thread(id) for title, id in ids.items()}
    unfinished = {title: each["state"] for title, each in threads.items() if each["state"] != "idle"}
    assert unfinished == {"closed": "closed", "Sleep.": "closed", "event": "waiting"}
    for title, expected in {
        "refund": "Refunded 250",
        "proposal": "now at version 2",
        "question": "rev C",
        "budget": "Found a.",
        "timer": "Slept",
        "remote": "Noon.",
        "proved": "proved",
        "cut off": "possibly have happened",
    }.items():
        assert expected in results(threads[title])[0], title
    assert len(entries(threads["event"], "event")) == 1
    assert len(entries(threads["parent"], "event")) == 1
    assert sorted(each["tool"] for each in runs()) == ["lookup", "refund", "refund"]
    answers = {each["id"]: each["text"] for each in delivered if each["type"] == "tool_result"}
    assert answers == {"gated": "Refunded 250 on A-17.", "retried": "Found a."}
    assert any(each.get("final") for each in delivered)
    assert verify().fault is None
    assert bytes(Artefact.objects.get(id="af-sample").data) == b"\0\xff"


@pytest.mark.parametrize("sample", [JOURNALS / "1.sql"], indirect=True, ids=["1.sql"])
def test_a_thread_that_waited_for_a_concurrency_limit_in_the_first_format_still_runs(sample, rig, api_client, model):
    ((id,),) = sql.rows("SELECT task_id FROM threads_thread WHERE title = 'ready'")
    sql.run("UPDATE journal_task SET state = 'waiting', phase = 'turn', run_at = NULL WHERE id = %s", id)
    migrate()
    rig.run_slices()
    assert id in [operation.task for operation in rig.operations]


@pytest.mark.parametrize("sample", [JOURNALS / "1.sql"], indirect=True, ids=["1.sql"])
@pytest.mark.parametrize("is_neural", [False, True])
def test_what_had_ended_follows_the_new_setting_unless_it_is_neural(sample, rig, configure, is_neural):
    configure(FLOWRS_KEEP_ENDED_S="forever")
    sql.run("UPDATE lab_job SET is_neural = %s", is_neural)
    rig.pass_time(days=2)
    migrate()
    assert Task.objects.get(thread__title="closed").is_erased is False
    assert {job.is_erased for job in Task.objects.filter(kind="job").exclude(ended_at=None)} == {is_neural}
