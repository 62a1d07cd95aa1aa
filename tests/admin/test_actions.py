import pytest
from django.test import Client

from audit.models import Entry
from journal.models import Task
from tests.admin.pages import ITEMS, TASKS, THREADS, listed, messages_of
from tests.support.api import GRAPH, cutoff
from tests.support.tools import runs

DECIDE = f"{ITEMS}decide/"


def decide(client, decision, *items, text=""):
    form = {"items": [item["id"] for item in items], "decision": decision, "text": text}
    return client.post(DECIDE, form, follow=True)


def test_an_approval_runs_the_call_under_the_users_name(rig, ada, person, open_item):
    item = open_item()
    assert messages_of(decide(ada, "approve", item)) == [f"Item {item['id']} is approved."]
    rig.settle()
    assert len(runs()) == 1
    assert person.items("approved")[0]["decided_by"] == "ada"
    assert Entry.objects.get(action="review.decided").actor == "ada"


def test_the_model_reads_why_a_call_was_rejected(rig, ada, model, open_item):
    decide(ada, "reject", open_item(), text="Wrong order.")
    rig.settle()
    assert runs() == []
    assert "Wrong order." in model.requests[-1].text


def test_a_question_needs_text_to_be_answered(ada, open_item):
    item = open_item("ask_person", {"question": "Which order?"})
    assert 'value="answer"' in ada.get(f"{ITEMS}{item['id']}/change/").text
    assert "needs words" in messages_of(decide(ada, "answer", item))[0]
    assert messages_of(decide(ada, "answer", item, text="A-17")) == [f"Item {item['id']} is answered."]


def test_a_bulk_action_shows_the_arguments_and_decides_nothing_yet(ada, person, open_item):
    item = open_item(arguments={"order": "<b>A\u202e17", "cents": 1})
    page = ada.post(ITEMS, {"action": "approve", "_selected_action": item["id"]}).text
    assert "&lt;b&gt;A" in page
    assert "202E" in page.upper()
    assert "\u202e" not in page
    assert "invisible or direction-changing" in page
    assert person.item() == item


def test_a_batch_reports_every_outcome(ada, person, open_item):
    winner = open_item("graph_propose", cutoff(10), graph=GRAPH)
    stale = open_item("graph_propose", cutoff(30), graph=person.thread(winner["thread"])["graph"])
    taken, question = open_item(), open_item("ask_person", {"question": "Which?"})
    person.decide(taken, "reject")
    outcomes = messages_of(decide(ada, "approve", winner, stale, taken, question))
    for outcome, words in zip(outcomes, ("is approved", "stale", "rejected by person", "takes answer"), strict=True):
        assert words in outcome


def test_only_a_post_from_admin_by_someone_who_may_decide_counts(ada, auditor, person, open_item):
    item, forger = open_item(), Client(enforce_csrf_checks=True)
    forger.cookies = ada.cookies
    assert ada.get(DECIDE, {"items": item["id"], "decision": "approve"}).status_code == 405
    assert decide(auditor, "approve", item).status_code == 403
    assert decide(forger, "approve", item).status_code == 403
    decide(Client(), "approve", item)
    assert person.item() == item


@pytest.mark.parametrize(("decision", "text"), [("", ""), ("1", ""), ("approve", "a\0b")])
def test_a_malformed_decision_is_refused(ada, person, open_item, decision, text):
    item = open_item()
    assert decide(ada, decision, item, text=text).status_code == 400
    assert person.item() == item


@pytest.mark.parametrize("address", [TASKS, THREADS])
def test_held_tasks_are_found_and_resumed_with_every_outcome(ada, auditor, api_client, open_item, configure, address):
    held, newer = open_item()["thread"], open_item()["thread"]
    configure(FLOWRS_BUILD="second")
    current = api_client.start()
    Task.objects.filter(id=newer).update(format=99)
    assert listed(ada, f"{address}?state=held") == [newer, held]
    assert 'value="resume"' in ada.get(f"{address}{held}/change/").text
    assert 'value="resume"' not in ada.get(f"{address}{current}/change/").text

    form = {"action": "resume", "_selected_action": [held, newer, current]}
    assert auditor.post(address, form).status_code == 403
    outcomes = messages_of(ada.post(address, form, follow=True))
    for outcome, words in zip(outcomes, ("not held", "format 99", "was resumed"), strict=True):
        assert words in outcome
    assert listed(ada, f"{address}?state=held") == [newer]
    assert Entry.objects.filter(action="task.resumed", actor="ada", subject=held).count() == 1


def test_a_selection_over_the_limit_does_nothing(ada, open_item, configure, monkeypatch):
    items = [open_item(), open_item()]
    configure(FLOWRS_BUILD="second")
    for module, address, action, key in (("journal", TASKS, "resume", "thread"), ("review", ITEMS, "approve", "id")):
        monkeypatch.setattr(f"{module}.admin.MAX_BULK_ROWS", 1)
        form = {"action": action, "_selected_action": [item[key] for item in items]}
        assert messages_of(ada.post(address, form, follow=True))[0].startswith("Nothing was")
    assert Task.objects.held().count() == 2
