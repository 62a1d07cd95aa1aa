from functools import partial

import pytest
from django.db import OperationalError

from audit import file
from audit.log import verify
from audit.models import Entry
from flowrs.core.actors import CLIENT, PERSON
from flowrs.core.errors import ApiError
from flowrs.core.text import digest
from journal import tasks
from review import deciding
from review.deciding import decide
from review.kinds import Decision
from tests.support.api import GRAPH, REFUND, cutoff, entries, waits
from tests.support.fake_provider import call
from tests.support.racing import at_once
from tests.support.tools import runs
from toolbox.approvals import ApprovalKind


def decisions():
    return Entry.objects.filter(action="review.decided")


def test_twenty_mixed_decisions_at_once_record_only_one(rig, api_client, person, item):
    racers = [partial(person.decide, item, ("approve", "reject")[n % 2], text=str(n)) for n in range(20)]
    answers = at_once(racers)
    rig.settle()
    assert sorted(answer.status_code for answer in answers) == [200] + [409] * 19
    (winner,) = (answer.json() for answer in answers if answer.status_code == 200)
    assert len(runs()) == (winner["state"] == "approved")
    assert decisions().count() == 1
    assert len(entries(api_client.thread(item["thread"]), "decision")) == 1
    assert all(f"{winner['state']} by person" in a.json()["detail"] for a in answers if a.status_code == 409)


def test_an_exact_repeat_succeeds_and_adds_nothing(rig, person, item):
    assert {answer.status_code for answer in at_once([partial(person.decide, item)] * 10)} == {200}
    rig.settle()
    assert len(runs()) == 1
    assert decisions().count() == 1


def test_an_approval_sent_again_does_not_move_an_identical_call(rig, api_client, person, model, item):
    model.script(call("refund", REFUND))
    person.approve(item)
    rig.settle()
    person.approve(item)
    rig.settle()
    assert len(runs()) == 1
    assert person.item()["id"] != item["id"]


def test_an_item_cannot_be_decided_through_another_thread(api_client, person, item):
    body = {"item": item["id"], "decision": "approve"}
    assert person.post(f"/api/threads/{api_client.start()}/decide", body).status_code == 404
    assert person.item()["id"] == item["id"]


def test_the_second_of_two_proposals_on_one_version_is_stale(rig, api_client, person, model):
    graph = api_client.ok("POST", "/api/graphs", {"document": GRAPH})["id"]
    model.script(call("graph_propose", cutoff(10)), call("graph_propose", cutoff(30)))
    api_client.start(graph=graph), api_client.start(graph=graph)
    rig.settle()
    answers = at_once([partial(person.decide, item) for item in person.items()])
    assert sorted(answer.status_code for answer in answers) == [200, 409]
    (won,), (stale,) = person.items("approved"), person.items("stale")
    stored = api_client.ok("GET", f"/api/graphs/{graph}")
    assert stored["version"] == 2
    assert stored["document"]["nodes"]["smooth"]["cutoff_hz"] == won["shown"]["changes"][0]["after"]
    assert person.decide(stale).status_code == 409
    rig.settle()
    assert "is stale" in entries(api_client.thread(stale["thread"]), "result")[0]["text"]


def test_a_proposal_shows_as_stale_once_its_graph_is_edited(rig, api_client, person, model):
    model.script(call("graph_propose", cutoff(10)))
    graph = api_client.thread(api_client.start(graph=GRAPH))["graph"]
    rig.settle()
    assert not person.item()["stale"]
    person.ok("PUT", f"/api/graphs/{graph}", {"document": GRAPH | {"name": "other"}, "version": 1})
    assert person.item()["stale"]


def test_after_a_restart_the_tool_gets_what_was_shown_with_no_completion_between(rig, person, model, item):
    rig.crash()
    rig.settle()
    person.approve(item)
    rig.until_a_tool_is_out()
    assert len(model.requests) == 1
    rig.settle()
    (run,) = runs()
    assert run["order"] == "A-17"
    assert run["cents"] == 250
    assert type(run["cents"]) is int
    assert run["approved_by"] == "person"


def test_a_rejection_runs_nothing_and_the_model_reads_why(rig, person, model, item):
    person.decide(item, "reject", text="Wrong order.")
    rig.settle()
    assert runs() == []
    assert model.requests[1].last.text.startswith("Error: ")
    assert model.requests[1].last.text.endswith("Wrong order.")


def test_an_edit_is_validated_run_reported_to_the_model_and_audited(rig, person, model, item):
    refused = person.decide(item, arguments={"order": "A-17", "cents": "many"})
    assert refused.status_code == 400
    assert "cents" in refused.json()["detail"]
    assert decisions().count() == 0
    edit = {"order": "A-17", "cents": 100}
    assert person.approve(item, arguments=edit, text="Half is fair.")["arguments"] == REFUND
    rig.settle()
    assert runs()[0]["cents"] == 100
    for expected in ('"cents":100', "changed", "Half is fair."):
        assert expected in model.requests[1].last.text
    audited = decisions().get().data
    assert audited["arguments_sha256"] == digest(REFUND)
    assert audited["edited_sha256"] == digest(edit)


def test_an_edited_patch_must_pass_the_check(rig, api_client, person, model):
    model.script(call("graph_propose", cutoff(10)))
    graph = api_client.thread(api_client.start(graph=GRAPH))["graph"]
    rig.settle()
    assert "smooth" in person.decide(person.item(), arguments=cutoff(9000)).json()["detail"]
    person.approve(arguments=cutoff(15))
    assert api_client.ok("GET", f"/api/graphs/{graph}")["document"]["nodes"]["smooth"]["cutoff_hz"] == 15


NO_DECISIONS = [{}, {"decision": 1}, {"decision": ""}, {"decision": True}, {"decision": None}, {"decision": "yes"},
    {"decision": ["approve"]}, {"decision": "answer", "text": "yes"}, {"decision": "reject", "arguments": {}},
    {"decision": "approve", "budget": {"tokens": 5}}, {"decision": "approve", "argumnets": {}}, None]  # fmt: skip


def test_silence_and_nonsense_are_never_approval(rig, person, item):
    statuses = [person.post(f"/api/review/{item['id']}/decide", body).status_code for body in NO_DECISIONS]
    rig.settle()
    assert set(statuses) == {400}
    assert person.item()["id"] == item["id"]
    assert runs() == []
    assert decisions().count() == 0


def test_a_client_cannot_decide_by_any_route(rig, api_client, person, item):
    body = {"item": item["id"], "decision": "approve"}
    assert api_client.decide(item).status_code == 403
    assert api_client.post(f"/api/threads/{item['thread']}/decide", body).status_code == 403
    with pytest.raises(ApiError):
        decide(item["id"], Decision("approve"), actor=CLIENT)
    assert person.item()["id"] == item["id"]


@pytest.mark.parametrize("route", ["threads/{}/close", "tasks/{}/cancel"])
def test_ending_a_thread_withdraws_its_item(rig, api_client, person, item, route):
    api_client.ok("POST", "/api/" + route.format(item["thread"]))
    assert person.items() == []
    assert person.items("withdrawn")[0]["id"] == item["id"]
    assert person.decide(item).status_code == 409


def test_the_audit_file_has_the_decision_before_the_thread_does(rig, api_client, person, item, audit_file, monkeypatch):
    post, seen = tasks.post, []
    monkeypatch.setattr(tasks, "post", lambda *input: seen.append(audit_file.read_text()) or post(*input))
    person.approve(item)
    assert item["id"] in seen[0]


def test_nothing_is_decided_while_the_audit_file_cannot_be_opened(rig, api_client, person, item, audit_file):
    audit_file.mkdir()
    refused = person.decide(item)
    assert refused.status_code == 503
    assert "FLOWRS_AUDIT_LOG" in refused.json()["detail"]
    rig.settle()
    assert waits(api_client.thread(item["thread"])) == ["person"]
    assert runs() == []
    assert Entry.objects.count() == 0
    audit_file.rmdir()
    person.approve(item)


def test_a_decision_that_does_not_fit_on_the_disk_is_void(rig, person, item, monkeypatch):
    def full(entry):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(file, "line", full)
        assert person.decide(item).status_code == 503
    rig.run_periodic_jobs()
    rig.settle()
    assert person.item()["decision"] is None
    assert runs() == []
    assert person.decide(item, "reject").status_code == 200
    actions = [entry.action for entry in Entry.objects.all()]
    assert actions == ["review.decided", "review.voided", "review.decided", "decision.recorded"]
    assert verify().fault is None
    assert verify().copied == 3


def test_nothing_is_decided_while_the_audit_table_cannot_be_written(rig, person, item, monkeypatch, bugs):
    def fails(*arguments, **options):
        raise OperationalError("disk I/O error")

    monkeypatch.setattr("audit.store.insert", fails)
    assert person.decide(item).status_code == 503
    rig.settle()
    assert person.item()["decision"] is None
    assert runs() == []
    assert "disk I/O error" in bugs[0]
    bugs.clear()


def test_a_decision_that_cannot_be_carried_out_is_void_and_another_can_follow(
    rig, api_client, person, model, monkeypatch
):
    model.script(call("refund", REFUND))
    api_client.start()
    rig.settle()
    item = person.item()
    with monkeypatch.context() as broken:
        broken.setattr(ApprovalKind, "carry_out", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            deciding.decide(item["id"], Decision("reject"), actor=PERSON)
    assert Entry.objects.last().action == "review.voided"
    assert person.approve(item)["state"] == "approved"
