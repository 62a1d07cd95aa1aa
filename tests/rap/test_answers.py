"""An accepted invocation gets one answer, however it ends."""

import hashlib
import json

import pytest

from audit.models import Entry
from flowrs.core import clock
from flowrs.core.actors import CLIENT
from journal.models import Task
from journal.outbox.models import Delivery
from rap import accepting
from rap.task_tools import task_read
from tests.journal.test_erasure import MARKER, tables_with
from tests.settings import AGENT_TOKEN
from tests.support.api import REFUND, cutoff
from tests.support.racing import at_once
from tests.support.receiver import answer, hang_up
from tests.support.tools import runs
from toolbox.call import TaskCall
from toolbox.gate import MAX_SENDS


def is_a_tool_run(operation):
    return operation.kind == "tool_run"


def is_a_delivery(operation):
    return operation.kind == "delivery_attempt"


def the_task():
    return Task.objects.get(kind="invocation").id


def test_the_answer_echoes_the_runtimes_names_and_carries_no_token(rig, runtime, receiver):
    url = receiver.url + "?token=yours"
    runtime.invoke(call_id="provider_7", callback_url=url, user_id="u", thread_ancestors=["root"], unknown_field=1)
    assert receiver.received == []
    rig.settle()
    (received,) = receiver.received
    assert received.json == {
        "type": "tool_result",
        "group_id": "thread_1",
        "id": "call_1",
        "call_id": "provider_7",
        "text": "Found a.",
        "display_as": [{"type": "text", "content": "Found a."}],
    }
    assert received.path == "/callback?token=yours"
    assert AGENT_TOKEN not in str(received.headers)
    audited = Entry.objects.get(action="delivery.attempted").data
    facts = {"origin": receiver.origin, "size": len(received.body), "sha256": hashlib.sha256(received.body).hexdigest()}
    assert facts.items() <= audited.items()


@pytest.mark.parametrize(
    ("operation", "arguments", "cause"),
    [
        ("launch", {}, "no tool is named 'launch'"),
        ("ask_person", {"question": "?"}, "no tool is named"),
        ("lookup", {"query": 5}, "query"),
        ("lookup", ["a"], "one JSON object"),
        ("refund", REFUND | {"approved_by": "person"}, "no argument"),
        ("graph_read", {}, "workspace_open"),
        ("graph_read", {"workspace": ["ws-0"]}, "workspace_open"),
        ("workspace_open", {"graph": "gr-0"}, "no graph"),
        ("task_read", {"task": "x"}, "none with that id"),
        ("rap_watch_task", "x", "one JSON object"),
    ],
)
def test_an_unknown_operation_or_bad_arguments_get_one_error(ask, person, operation, arguments, cause):
    text = ask(operation, arguments)
    assert text.startswith("Error: ")
    assert cause in text
    assert runs() == []
    assert person.items("all") == []


def test_a_repeat_is_the_same_task_and_answers_once_even_after_erasure(rig, runtime):
    body = runtime.body("send_mail", {"to": "a"})
    assert {answer.status_code for answer in at_once([lambda: runtime.send(body)] * 10)} == {200}
    rig.settle()
    assert Task.objects.get(id=the_task()).erased_at
    assert runtime.send(body).status_code == 200
    rig.settle()
    assert runtime.text(body["id"]) == "Sent to a."
    assert len(runs()) == 1


@pytest.mark.parametrize("failure", [500, 503, 408, 425, 429, hang_up])
def test_a_temporary_failure_is_retried(rig, runtime, receiver, failure):
    receiver.script(failure)
    runtime.invoke()
    rig.settle()
    rig.pass_time(seconds=10)
    rig.settle()
    assert receiver.bodies[1:] == receiver.bodies[:1]
    assert Delivery.objects.get().state == "delivered"


def test_retries_keep_their_schedule_through_restarts_and_an_upgrade_and_then_give_up(
    rig, runtime, receiver, configure
):
    receiver.respond = lambda received: 500
    runtime.invoke(arguments={"query": MARKER}, callback_url=f"{receiver.url}/{MARKER}")
    rig.settle()
    configure(FLOWRS_BUILD="second")
    for tried, pause in enumerate([10, 30, 120, 600, 3600, 21_600, 21_600], 1):
        began = clock.now()
        rig.crash()
        rig.pass_time(seconds=pause - 0.7 - (clock.now() - began).total_seconds())
        assert rig.claim() == []
        assert len(receiver.received) == tried
        rig.pass_time(seconds=0.7)
        rig.settle()
    rig.pass_time(days=1)
    rig.settle()
    assert len(receiver.received) == 8
    assert Delivery.objects.get().state == "given_up"
    assert tables_with(MARKER) == []
    assert Entry.objects.filter(action="delivery.given_up").count() == 1


def test_the_number_of_attempts_is_a_setting_and_a_failed_answer_can_be_kept(rig, runtime, receiver, configure):
    configure(FLOWRS_RAP_ATTEMPTS=1, FLOWRS_RAP_KEEP_FAILED_S=60)
    receiver.script(500)
    runtime.invoke()
    rig.settle()
    assert Delivery.objects.get().state == "given_up"
    assert Delivery.objects.get().is_kept is True
    rig.pass_time(seconds=61)
    rig.run_periodic_jobs()
    assert Delivery.objects.get().body is None


@pytest.mark.parametrize("status", [301, 307, 400, 401, 404, 410])
def test_a_redirect_or_another_4xx_ends_the_delivery_at_once(rig, runtime, receiver, status):
    receiver.script(answer(status, Location=receiver.url + "/elsewhere"))
    runtime.invoke()
    rig.settle()
    rig.pass_time(days=1)
    rig.settle()
    assert len(receiver.received) == 1
    assert Entry.objects.filter(action="delivery.given_up").count() == 1


def test_an_origin_that_leaves_the_list_is_sent_nothing(rig, runtime, receiver, configure):
    runtime.invoke()
    configure(FLOWRS_RAP_CALLBACK_ORIGINS="https://other.example")
    rig.settle()
    assert receiver.received == []
    assert Delivery.objects.get().error == "unlisted"


def test_a_crash_between_sending_and_recording_sends_the_same_answer_again(rig, runtime, receiver):
    runtime.invoke("send_mail", {"to": "a"})
    rig.settle(holding=is_a_delivery)
    rig.run_operation()
    rig.crash()
    for _ in range(2):
        rig.settle()
        rig.pass_time(seconds=10)
    first, second = receiver.received
    assert first.body == second.body
    assert len(runs()) == 1


def test_once_delivered_what_was_asked_and_answered_is_erased_and_that_it_ran_stays(
    rig, runtime, api_client, person, configure
):
    configure(FLOWRS_KEEP_DECISIONS_S="0")
    names = {"id": MARKER, "group_id": MARKER, "call_id": MARKER, "callback_url": f"{runtime.receiver.url}/{MARKER}"}
    runtime.invoke("refund", {"order": MARKER, "cents": 1}, **names)
    runtime.invoke(MARKER, {MARKER: 1})
    rig.settle()
    task = person.approve(text=MARKER)["task"]
    rig.settle()
    assert MARKER in runtime.text(MARKER)
    assert tables_with(MARKER) == []
    assert api_client.ok("GET", f"/api/tasks/{task}")["state"] == "closed"


@pytest.mark.parametrize("size", [10_000, 3_000_000])
@pytest.mark.parametrize("character", ["x", "数", "😀", '"', "\x01"])
def test_a_large_result_is_cut_on_a_character_to_the_encoded_limit_and_says_so(
    ask, receiver, configure, character, size
):
    limit = 2000 if size < 2**20 else 2**20
    configure(FLOWRS_RAP_MAX_RESULT_BYTES=limit if size < 2**20 else None)
    kept, _, note = ask("misbehave", {"how": "long", "size": size, "of": character}).rpartition("\n")
    assert limit - 6 < len(receiver.received[0].body) <= limit
    assert set(kept) == {character}
    assert f"has {size * len(character.encode())} bytes" in note


def test_a_safe_call_that_is_cut_off_is_sent_again_but_not_for_ever(rig, runtime):
    id = runtime.invoke()
    for _ in range(MAX_SENDS):
        rig.settle(holding=is_a_tool_run)
        rig.run_operation()
        rig.crash()
    rig.settle()
    assert len(runs()) == MAX_SENDS
    assert len({run["id"] for run in runs()}) == 1
    assert runtime.text(id)[:7] == "Error: "


def test_an_unsafe_call_that_is_cut_off_may_have_happened(rig, runtime, person):
    id = runtime.invoke("send_mail", {"to": "a"})
    rig.settle(holding=is_a_tool_run)
    rig.run_operation()
    rig.crash()
    rig.settle()
    assert len(runs()) == 1
    assert "possibly have happened" in runtime.text(id)
    assert "of send_mail was cut off" in person.item()["detail"]


def test_a_gated_call_waits_for_a_person_whatever_the_runtime_does(rig, runtime, receiver, api_client, person):
    approval = json.dumps({"decision": "approve"}).encode()
    receiver.respond = lambda received: (
        lambda handler: answer(200, **{"Content-Length": "22"})(handler) or handler.wfile.write(approval)
    )
    id = runtime.invoke("refund", REFUND)
    rig.settle()
    item = person.item()
    for operation in ("approve", "decide", "review_decide", "user_choice"):
        runtime.invoke(operation, {"item": item["id"], "decision": "approve"})
    assert api_client.post(f"/api/threads/{item['task']}/input", {"text": "approve"}).status_code == 404
    rig.settle()
    rig.pass_time(days=5)
    rig.crash()
    rig.settle()
    assert item["thread"] is None
    assert runs() == []
    assert runtime.messages(id) == []
    assert person.item()["id"] == item["id"]

    person.approve(arguments=REFUND | {"cents": 100}, text="Less.")
    rig.settle()
    assert runtime.text(id).startswith("Refunded 100 on A-17.")
    assert "Less." in runtime.text(id)
    assert runs()[0]["approved_by"] == "person"


@pytest.mark.parametrize("ending", ["rejected", "cancelled", "cancelled by its task", "expired"])
def test_a_call_that_ends_unapproved_gets_one_error(rig, runtime, person, ending):
    id = runtime.invoke("refund", REFUND)
    rig.settle()
    if ending == "rejected":
        person.decide(person.item(), "reject", text="Wrong order.")
    elif ending == "cancelled":
        at_once([lambda: runtime.cancel(id)] * 4)
    elif ending == "expired":
        rig.pass_time(days=30, seconds=1)
        rig.run_periodic_jobs()
    else:
        person.ok("POST", f"/api/tasks/{the_task()}/cancel")
    rig.settle()
    runtime.cancel(id)
    rig.settle()
    cause = {"rejected": "Wrong order.", "expired": "30 days"}.get(ending, "cancelled")
    assert runtime.text(id)[:7] == "Error: "
    assert cause in runtime.text(id)
    assert runs() == []
    assert person.items() == []


def test_a_cancel_that_comes_first_is_remembered(rig, runtime):
    runtime.cancel("early")
    runtime.invoke("send_mail", {"to": "a"}, id="early")
    rig.settle()
    assert "did not run" in runtime.text("early")
    assert runs() == []


def test_a_call_cancelled_while_it_runs_may_have_happened(rig, runtime):
    id = runtime.invoke("send_mail", {"to": "a"})
    rig.settle(holding=is_a_tool_run)
    runtime.cancel(id)
    rig.settle()
    assert "possibly have happened" in runtime.text(id)


def test_a_call_is_held_by_an_upgrade_like_any_task(rig, runtime, person, configure):
    id = runtime.invoke()
    configure(FLOWRS_BUILD="second")
    rig.settle()
    assert runtime.messages(id) == []
    rig.run_periodic_jobs()
    person.approve()
    rig.settle()
    assert runtime.text(id) == "Found a."


def test_closing_a_thread_ends_its_work_and_workspaces_and_sends_it_nothing_more(
    rig, runtime, receiver, person, ask, workspace
):
    receiver.script(503)
    runtime.invoke()
    rig.settle()
    gated = runtime.invoke("refund", REFUND)
    runtime.invoke("rap_watch_task", {"call": gated})
    other = runtime.invoke("refund", REFUND, group_id="other")
    rig.settle()
    before = receiver.bodies
    runtime.close()
    runtime.close()
    rig.pass_time(hours=1)
    rig.settle()
    assert receiver.bodies == before
    assert Task.objects.live().count() == 1
    assert runtime.send(runtime.body()).status_code == 409
    assert "none is open" in ask("graph_read", workspace, group_id="other")
    person.approve()
    rig.settle()
    assert runtime.text(other).startswith("Refunded")


def test_a_result_over_mcp_is_erased_a_day_after_its_task_ends(rig):
    task = accepting.call_over_mcp("lookup", {"query": MARKER}, actor=CLIENT)
    rig.settle()
    rig.pass_time(hours=23)
    rig.run_periodic_jobs()
    assert MARKER in json.loads(task_read(TaskCall("", owner="agent"), task))["result"]
    rig.pass_time(hours=1)
    rig.run_periodic_jobs()
    assert json.loads(task_read(TaskCall("", owner="agent"), task))["erased"] is True
    assert tables_with(MARKER) == []


def test_a_persons_edit_is_reported_however_the_result_is_cut(rig, runtime, person, configure):
    configure(FLOWRS_RAP_MAX_RESULT_BYTES=1000)
    id = runtime.invoke("refund", {"order": "x" * 5000, "cents": 1})
    rig.settle()
    person.approve(text="Mind the limit.")
    rig.settle()
    assert "has 5015 bytes" in runtime.text(id)
    assert runtime.text(id).endswith("Mind the limit.")
    assert runtime.send(runtime.body(id="\x01" * 200)).status_code == 400


def test_a_cancel_after_an_edited_proposal_has_applied_says_what_was_applied(rig, runtime, person, workspace):
    id = runtime.invoke("graph_propose", workspace | cutoff(5))
    rig.settle()
    person.approve(arguments=cutoff(7))
    runtime.cancel(id)
    rig.settle()
    assert runtime.text(id).startswith("Approved and applied")
    assert '"cutoff_hz":7' in runtime.text(id)
