"""A decision's record outlives its task's erasure, says how the call ended, and cannot be changed unseen."""

import csv
import io
import math

import pytest
from django.core.management import CommandError, call_command
from django.test import Client
from pydantic import ValidationError

from audit.log import verify
from audit.models import Entry
from flowrs.core import sql
from flowrs.core.actors import CLIENT, PERSON
from flowrs.core.config import Config
from flowrs.core.errors import ApiError
from flowrs.core.text import size
from journal import actions, erasure
from rap import accepting
from review.deciding import decide
from review.kinds import Decision
from review.models import Item
from review.records import keeping
from review.records.models import DecisionRecord
from tests.journal.test_erasure import MARKER, tables_with
from tests.support.api import GRAPH, REFUND, cutoff, results
from tests.support.factories import UserFactory, reviewer
from tests.support.fake_provider import call, say


@pytest.fixture
def auditor(rig):
    """An auditor's browser. It is made when it is used, since a session does not last 60 days."""

    def signed_in():
        client = Client()
        client.force_login(UserFactory(username="omar", role="auditor"))
        return client

    return signed_in


@pytest.fixture(params=["thread", "rap", "mcp"])
def ask(request, rig):
    """Make a gated call by each way in, and return its item."""

    def ask(name="refund", arguments=REFUND):
        if request.param == "thread":
            request.getfixturevalue("model").script(call(name, arguments))
            request.getfixturevalue("api_client").start()
        elif request.param == "rap":
            request.getfixturevalue("runtime").invoke(name, arguments)
        else:
            accepting.call_over_mcp(name, arguments, actor=CLIENT)
        rig.settle()
        return Item.objects.get(state="open")

    return ask


@pytest.fixture
def thread(rig, api_client, model):
    """Start a thread with these steps, and let it run until it waits."""

    def thread(*steps, **fields):
        model.script(*steps)
        id = api_client.start(**fields)
        rig.settle()
        return id

    return thread


@pytest.fixture
def refunded(rig, person, thread):
    """The id of a thread whose refund was approved and has run."""
    id = thread(call("refund", REFUND))
    person.approve()
    rig.settle()
    return id


def approve(item, name="fay", **fields):
    return decide(item.id, Decision("approve", **fields), actor=reviewer(name))


def outcome():
    return DecisionRecord.objects.get().outcome


def wait(rig, **span):
    rig.pass_time(**span)
    rig.run_periodic_jobs()


def test_after_60_days_an_auditor_finds_a_threads_and_a_runtimes_refund_and_no_words(rig, thread, runtime, auditor):
    steps = call("refund", REFUND, text=MARKER), say(MARKER)
    thread(*steps, request=MARKER, title=MARKER, metadata={"customer": "C-9"})
    approve(Item.objects.get(), text=MARKER, note="Checked the receipt.")
    runtime.invoke("refund", {"order": "B-4", "cents": 900})
    rig.settle()
    approve(Item.objects.get(state="open"), "gus", text=MARKER)
    rig.settle()
    wait(rig, days=60)

    omar = auditor()
    of_runtime, of_thread = omar.get("/api/decisions").json()["results"]
    assert of_thread["arguments"] == REFUND
    assert of_thread["decided_by"] == ["fay"]
    assert of_thread["metadata"] == {"customer": "C-9"}
    assert of_thread["note"] == "Checked the receipt."
    assert of_thread["outcome"]["text"] == "Refunded 250 on A-17."
    assert of_runtime["arguments"] == {"order": "B-4", "cents": 900}
    assert of_runtime["decided_by"] == ["gus"]
    found = omar.get("/admin/review/decisionrecord/?q=b-4").context["cl"].result_list
    assert [record.item for record in found] == [of_runtime["item"]]
    assert tables_with(MARKER) == []
    assert verify().fault is None


def test_an_edit_keeps_both_versions_the_defaults_and_every_name(rig, ask, tool_host, person):
    tool_host.change("send_mail", approval=True, people=2)
    item = ask("send_mail", {"to": "a"})
    approve(item, "fay", arguments={"to": "b"}, note="Wrong address.")
    assert not DecisionRecord.objects.exists()
    approve(item, "gus", note="Agreed.", text=MARKER)
    assert outcome() is None
    rig.settle()
    record = person.ok("GET", f"/api/decisions/{item.id}")
    assert record["arguments"] == {"to": "b", "hold": ""}
    assert record["proposed"] == {"to": "a"}
    assert record["decided_by"] == ["fay", "gus"]
    assert {vote["by"]: vote["note"] for vote in record["votes"]} == {"fay": "Wrong address.", "gus": "Agreed."}
    assert record["outcome"]["status"] == "succeeded"
    assert record["outcome"]["text"] == "Sent to b."
    assert verify().fault is None


def test_a_rejection_names_who_had_approved_and_has_no_outcome(rig, ask, tool_host):
    tool_host.change("refund", people=2)
    approve(item := ask())
    decide(item.id, Decision("reject", MARKER, note="Fraud."), actor=reviewer("gus"))
    rig.settle()
    record = DecisionRecord.objects.get()
    assert record.state == "rejected"
    assert {vote["by"]: vote["decision"] for vote in record.votes} == {"fay": "approve", "gus": "reject"}
    assert record.note == "Fraud."
    assert record.outcome is None


def test_an_error_is_a_failure_and_only_an_excerpt_is_kept(rig, ask, tool_host, bugs):
    tool_host.change("misbehave", approval=True)
    approve(ask("misbehave", {"how": "raise"}))
    rig.settle()
    bugs.clear()
    assert outcome()["status"] == "failed"
    assert "the pump is dry" in outcome()["text"]
    item = approve(ask("misbehave", {"how": "long", "size": 50_000}))
    rig.settle()
    assert size(DecisionRecord.objects.get(item=item.id).outcome["text"]) < keeping.MAX_OUTCOME_BYTES + 100


def test_a_call_that_a_crash_cuts_off_may_have_happened(rig, ask):
    approve(ask())
    rig.until_a_tool_is_out()
    rig.crash()
    rig.settle()
    assert outcome()["status"] == "cut_off"


@pytest.mark.parametrize(("is_sent", "status"), [(False, "cancelled"), (True, "cut_off")])
def test_a_cancellation_says_whether_the_call_was_sent_and_keeps_no_reason(rig, ask, is_sent, status):
    item = approve(ask())
    if is_sent:
        rig.until_a_tool_is_out()
    actions.cancel(item.task_id, MARKER, actor=PERSON)
    assert outcome()["status"] == status
    assert "review_decisionrecord" not in tables_with(MARKER)
    assert verify().fault is None


def test_an_item_that_expires_has_a_record_only_if_someone_had_approved(rig, thread, tool_host):
    tool_host.change("refund", people=2, expires_s=60)
    thread(call("refund", REFUND))
    approve(Item.objects.get())
    thread(call("refund", REFUND))
    wait(rig, seconds=61)
    assert list(DecisionRecord.objects.values_list("state", "decided_by")) == [("expired", ["fay"])]


def test_a_stale_approval_names_both_people(rig, thread, tool_host):
    tool_host.change("refund", people=2)
    thread(call("refund", REFUND))
    approve(item := Item.objects.get())
    tool_host.remove("refund")
    with pytest.raises(ApiError, match="stale"):
        approve(item, "gus")
    assert list(DecisionRecord.objects.values_list("state", "decided_by")) == [("stale", ["fay", "gus"])]
    assert Item.objects.get().votes == []


def test_a_question_and_its_answer_are_a_threads_words(person, thread):
    thread(call("ask_person", {"question": MARKER}))
    person.approve(decision="answer", text=MARKER)
    assert DecisionRecord.objects.get().state == "answered"
    assert "review_decisionrecord" not in tables_with(MARKER)


def test_a_childs_decision_has_the_roots_metadata(person, thread, model):
    model.respond = lambda seen: call("refund", REFUND) if "You are the child" in seen.text else say("Done.")
    root = thread(call("spawn_thread", {"instructions": "Refund it."}), metadata={"ticket": 7})
    person.approve()
    assert DecisionRecord.objects.get(tree=root).metadata == {"ticket": 7}


def test_a_budgets_record_has_the_new_total(person, thread):
    thread(call("lookup", {"query": "a"}), budget={"tokens": 1})
    person.approve(budget={"tokens": 90_000})
    assert DecisionRecord.objects.get().arguments["budget"]["tokens"] == 90_000


def test_a_proposal_has_succeeded_once_it_is_approved(person, thread):
    thread(call("graph_propose", cutoff(7)), graph=GRAPH)
    person.approve()
    assert DecisionRecord.objects.get().arguments == cutoff(7)
    assert outcome()["status"] == "succeeded"


def test_neural_values_in_a_patch_or_a_release_are_not_kept(rig, api_client, person, thread, model):
    def patch(value):
        return {"patch": {"nodes": {"wave": {"values": [value]}}}, "reason": "New data."}

    graph = GRAPH | {"nodes": GRAPH["nodes"] | {"wave": {"kind": "series", "values": [0.918273], "neural": True}}}
    id = thread(call("graph_propose", patch(0.192837)), call("graph_read", {}), graph=graph)
    person.approve(arguments=patch(0.564738))
    rig.settle()
    model.script(call("neural_release", {"task": sql.rows("SELECT task_id FROM lab_job")[0][0]}))
    api_client.say(id, "Ask for it.")
    rig.settle()
    person.approve()
    rig.settle()
    assert "0.564738" in results(api_client.thread(id))[-1]
    assert DecisionRecord.objects.count() == 2
    assert "review_decisionrecord" not in [*tables_with("0.192837"), *tables_with("0.564738")]


@pytest.mark.parametrize("days", [0, 60])
def test_deleting_a_tree_deletes_its_records_even_after_it_was_erased_by_time(rig, person, thread, refunded, days):
    other = thread(call("refund", REFUND))
    person.approve()
    wait(rig, days=days)
    assert person.request("DELETE", f"/api/threads/{refunded}").status_code == 204
    assert [record.tree for record in DecisionRecord.objects.all()] == [other]
    assert person.request("DELETE", f"/api/threads/{refunded}").status_code == 404
    assert verify().fault is None


def test_the_records_go_in_the_commit_that_closes_a_deleted_tree(refunded, monkeypatch):
    def crash(*_, **__):
        raise SystemExit

    monkeypatch.setattr(erasure, "_audit_erasure", crash)
    with pytest.raises(SystemExit):
        erasure.erase_tree(refunded, actor=PERSON)
    assert not DecisionRecord.objects.exists()


def test_a_record_is_kept_for_400_days(rig, refunded):
    wait(rig, days=399)
    assert DecisionRecord.objects.exists()
    wait(rig, days=1, seconds=1)
    assert tables_with("A-17") == []
    assert Entry.objects.get(action="decision.expired").data["count"] == 1
    assert verify().fault is None


def test_forever_keeps_a_record(rig, refunded, configure):
    configure(FLOWRS_KEEP_DECISIONS_S="forever")
    wait(rig, days=40_000)
    assert DecisionRecord.objects.exists()


def test_zero_makes_no_record_and_deletes_those_there_are(rig, person, thread, refunded, configure):
    configure(FLOWRS_KEEP_DECISIONS_S="0")
    thread(call("refund", REFUND))
    person.approve()
    assert Entry.objects.filter(action="decision.recorded").count() == 1
    rig.run_periodic_jobs()
    assert not DecisionRecord.objects.exists()


@pytest.mark.parametrize(("given", "seconds"), [("0", 0), ("3600", 3600), ("forever", math.inf)])
def test_the_setting_is_seconds_or_forever(given, seconds):
    assert Config(keep_decisions_s=given).keep_decisions_s == seconds


@pytest.mark.parametrize("given", ["-1", "nan", "inf", "400d", "1e18"])
def test_any_other_setting_is_refused(given):
    with pytest.raises(ValidationError, match="or the word forever"):
        Config(keep_decisions_s=given)


def test_verify_reports_a_change_to_any_column(refunded):
    kept = DecisionRecord.objects.values().get()
    others = {"at": kept["at"].replace(year=2001), "votes": [], "outcome": kept["outcome"] | {"text": "x"}}
    others |= {name: ["x"] for name in ("decided_by", "approvers")}
    others |= {name: {"x": 1} for name in ("arguments", "proposed", "metadata")}
    for name in kept.keys() - {"item"}:
        other = others.get(name, "x")
        DecisionRecord.objects.update(**{name: other})
        assert verify().fault == f"The record of decision {kept['item']} does not match the digest in its audit entry."
        DecisionRecord.objects.update(**kept)
    assert verify().fault is None


@pytest.mark.parametrize(
    ("statement", "fault"),
    [
        ("UPDATE review_decisionrecord SET outcome = NULL", "does not match"),
        ("UPDATE review_decisionrecord SET arguments = '{'", "cannot be read"),
        ("UPDATE review_decisionrecord SET proposed = '7'", "cannot be read, in: proposed"),
        ("UPDATE review_decisionrecord SET item = 'rv-made-up'", "rv-made-up has no audit entry"),
        ("DELETE FROM review_decisionrecord", "is gone"),
    ],
)
def test_the_command_reports_a_record_that_is_damaged_added_or_removed(refunded, statement, fault):
    sql.run(statement)
    with pytest.raises(CommandError, match=fault):
        call_command("audit", "verify")


@pytest.mark.parametrize(("field", "text"), [("arguments", "{"), ("votes", "[7]"), ("outcome", '{"status": "?"}')])
def test_a_damaged_record_is_named_wherever_it_is_read_and_still_expires(rig, thread, auditor, field, text):
    for _ in range(2):
        thread(call("refund", REFUND))
        id = approve(Item.objects.get(state="open")).id
        rig.pass_time(seconds=1)
    sql.run(f"UPDATE review_decisionrecord SET {field} = %s WHERE item = %s", text, id)
    omar, named = auditor(), f"The record {id} cannot be read, in: {field}."
    assert [each["unreadable"] for each in omar.get("/api/decisions").json()["results"]] == [[field], []]
    assert omar.get(f"/api/decisions/{id}").json()["unreadable"] == [field]
    rows = csv.DictReader(io.StringIO(b"".join(omar.get("/api/decisions?format=csv")).decode()))
    assert [row["unreadable"] for row in rows] == ["", field]
    assert named in omar.get("/admin/review/decisionrecord/").text
    assert named in omar.get(f"/admin/review/decisionrecord/{id}/change/").text
    rig.pass_time(days=401)
    keeping.delete_expired()
    assert not DecisionRecord.objects.exists()
