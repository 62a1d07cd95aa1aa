from datetime import timedelta

import pytest
from django.db import connection

from flowrs.core import clock
from journal import runner
from journal.models import Mission, RunningOperation, Worker
from tests.support.api import REFUND, entries, results, waits
from tests.support.fake_provider import call, drop, say
from tests.support.tools import runs
from threads import outages
from threads.models import HistoryRow
from toolbox.gate import MAX_SENDS


def test_a_call_starts_only_after_the_reply_that_asked_for_it_is_committed(rig, api_client, model, monkeypatch):
    seen, start_operation = [], rig.start_operation

    def watch(operation, timeout_s):
        seen.append((connection.in_atomic_block, HistoryRow.objects.count(), RunningOperation.objects.count()))
        start_operation(operation, timeout_s)

    model.script(call("send_mail", {"to": "a"}))
    api_client.start()
    rig.until_a_completion_is_out()
    monkeypatch.setattr(rig, "start_operation", watch)
    rig.finish_operation()
    ((in_transaction, entry_count, operation_count),) = seen
    assert not in_transaction
    assert entry_count == 2
    assert operation_count == 1


def test_a_safe_call_that_is_cut_off_is_sent_again_under_its_id(rig, api_client, model):
    model.script(call("lookup", {"query": "a"}))
    id = api_client.start()
    rig.until_a_tool_is_out()
    rig.run_operation()
    rig.crash()
    rig.settle()
    first, second = runs()
    assert first["id"] == second["id"]
    assert results(api_client.thread(id)) == ["Found a."]


def test_an_unsafe_call_that_is_cut_off_may_have_happened_and_is_never_sent_again(rig, api_client, model):
    model.script(call("send_mail", {"to": "a"}))
    id = api_client.start()
    rig.until_a_tool_is_out()
    rig.run_operation()
    rig.crash()
    rig.settle()
    assert len(runs()) == 1
    assert "possibly have happened" in model.requests[1].last.text
    assert api_client.thread(id)["state"] == "idle"


def test_an_unsafe_call_that_is_cut_off_is_logged_and_shown_even_after_its_thread_closes(
    rig, api_client, person, alice, model, caplog
):
    model.script(call("send_mail", {"to": "ann@shop.example"}))
    id = api_client.start()
    rig.until_a_tool_is_out()
    rig.crash()
    rig.settle()
    api_client.close(id)
    outages.follow_outages()
    item = person.item()
    assert f"of send_mail, in {id}, was cut off" in item["detail"]
    assert item["detail"] in caplog.text
    assert "ann@" not in str(item)
    assert 'flowrs_open_items{kind="cut_off"} 1' in api_client.get("/metrics").text
    page = alice.get(f"/review/{item['id']}").text
    assert f'href="/threads/{id}"' in page
    assert "ann@shop.example" in page
    assert "I have checked" in page
    assert person.decide(item, "reject").status_code == 409
    person.approve()
    assert person.items() == []
    assert runs() == []


def test_a_safe_call_that_is_cut_off_troubles_nobody(rig, api_client, person, model):
    model.script(call("lookup", {"query": "a"}))
    api_client.start()
    rig.until_a_tool_is_out()
    rig.crash()
    rig.settle()
    assert person.items("all") == []


def test_an_approved_call_that_is_cut_off_neither_runs_nor_asks_again(rig, api_client, person, model):
    model.script(call("refund", REFUND))
    api_client.start()
    rig.settle()
    person.approve()
    rig.until_a_tool_is_out()
    rig.run_operation()
    rig.crash()
    rig.settle()
    assert len(runs()) == 1
    assert person.item()["kind"] == "trouble"


@pytest.mark.parametrize("wire", ["openai", "anthropic"])
def test_a_completion_that_is_cut_off_is_charged_its_whole_reservation(rig, api_client, model, configure):
    configure(FLOWRS_THREADS_PRICE="3,15")
    id = api_client.start()
    rig.until_a_completion_is_out()
    reserved = Mission.objects.get()
    rig.run_operation()
    assert reserved.reserved_tokens > model.requests[0].tokens * 4 + 8192 > model.billed
    rig.crash()
    rig.run_slices()
    assert api_client.thread(id)["spent"] == {
        "tokens": reserved.reserved_tokens,
        "usd_micros": reserved.reserved_usd_micros,
    }
    assert reserved.reserved_usd_micros >= (reserved.reserved_tokens - 8192) * 3 + 8192 * 15
    assert Mission.objects.get().reserved_tokens == 0

    rig.pass_time(seconds=1)
    rig.settle()
    assert api_client.thread(id)["reply"] == "Done."


@pytest.mark.parametrize("reply", [drop(), say("Hi.", usage=False)], ids=["no end marker", "no usage"])
def test_a_reply_of_unknown_cost_is_charged_its_whole_reservation(rig, api_client, model, reply):
    model.script(reply)
    id = api_client.start()
    rig.until_a_completion_is_out()
    reserved = Mission.objects.get().reserved_tokens
    rig.finish_operation()
    assert api_client.thread(id)["spent"] == {"tokens": reserved, "usd_micros": None}


def test_closing_charges_the_running_completion_and_ignores_its_answer(rig, api_client, model):
    model.script(call("send_mail", {"to": "a"}))
    id = api_client.start()
    rig.until_a_completion_is_out()
    reserved = Mission.objects.get().reserved_tokens
    api_client.close(id)
    rig.settle()
    thread = api_client.thread(id)
    assert thread["spent"]["tokens"] == reserved
    assert entries(thread, "completion") == []
    assert runs() == []


def test_a_worker_that_resumes_after_its_lease_cannot_record_its_result(rig, api_client, model):
    model.script(call("send_mail", {"to": "a"}))
    id = api_client.start()
    rig.until_a_tool_is_out()
    late = rig.run_operation()
    rig.crash()
    runner.record(rig, [late])
    rig.settle()
    (result,) = results(api_client.thread(id))
    assert "possibly have happened" in result


@pytest.mark.parametrize("tool", [("send_mail", {"to": "a"}), ("lookup", {"query": "a"})], ids=["unsafe", "safe"])
def test_a_call_past_its_deadline_may_have_happened(rig, api_client, model, tool):
    Worker.objects.create(id=rig.id, build="first", leased_until=clock.now() + timedelta(days=1))
    model.script(call(*tool))
    id = api_client.start()
    rig.until_a_tool_is_out()
    rig.pass_time(seconds=290)
    runner.cut_off_lost_operations()
    assert waits(api_client.thread(id)) == ["tool"]
    rig.crash()
    rig.pass_time(seconds=2)
    runner.cut_off_lost_operations()
    rig.settle()
    (result,) = results(api_client.thread(id))
    assert "deadline" in result
    assert "possibly have happened" in result
    assert runs() == []


def test_a_safe_call_that_keeps_killing_its_worker_goes_to_a_person(rig, api_client, person, model):
    model.script(call("lookup", {"query": "a"}))
    id = api_client.start()
    for _ in range(MAX_SENDS):
        rig.until_a_tool_is_out()
        rig.crash()
    rig.settle()
    assert person.item()["kind"] == "trouble"
    assert runs() == []
    person.approve()
    rig.settle()
    assert results(api_client.thread(id)) == ["Found a."]
