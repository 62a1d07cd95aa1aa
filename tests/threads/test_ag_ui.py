"""AG-UI runs: what they take, when they end, and who may decide by one."""

import base64
import json

import pytest

from flowrs.core.actors import SYSTEM
from journal.models import Task
from review import tokens
from review.models import Binding
from tests.support.api import REFUND, Api, entries, results
from tests.support.fake_provider import call, fail, say
from threads.ag_ui import api
from threads.agents.catalogue import reader
from threads.following import Follower, Reading

GATED = call("refund", REFUND, text="One moment.")


def user(id, content="Hello."):
    return {"id": id, "role": "user", "content": content}


def resolved(interrupt, **payload):
    return [{"interruptId": interrupt["id"], "status": "resolved", "payload": payload}]


class Runs:
    """Posts runs, and reads each as its stream would."""

    def __init__(self, rig):
        self.rig = rig

    def opened(self, viewer, translator):
        self.id, self.translator, self.seen = viewer.id, translator, []
        self.follower, self.events = Follower(viewer, 0, deltas=False), None
        return self

    def post(self, caller, *messages, agent="shop.support", **fields):
        body = {"threadId": "t1", "runId": "r", "messages": messages or [user("m1")], **fields}
        return caller.post(f"/ag-ui/{agent}", body)

    def read(self):
        """The run's last event, or None while it goes on."""
        self.seen += self.translator.take(self.follower.read(Reading([self.follower.viewer]))[0])
        return self.seen[-1] if self.translator.is_over else None

    def run(self, *arguments, **fields):
        response = self.post(*arguments, **fields)
        assert response.status_code == 200, response.content
        if not (last := self.read()):
            self.rig.settle()
        return last or self.read()

    def interrupt(self, *arguments, **fields):
        (interrupt,) = self.run(*arguments, **fields)["outcome"]["interrupts"]
        return interrupt

    @property
    def said(self):
        return [event["delta"] for event in self.seen if event["type"] == "TEXT_MESSAGE_CONTENT"]


@pytest.fixture
def runs(rig, model, configure, tmp_path, monkeypatch):
    (folder := tmp_path / "agents").mkdir()
    for name in ("shop.support", "other"):
        (folder / f"{name}.md").write_text("---\ntools: [refund, ask_person, sleep, spawn_thread]\n---\nHelp.\n")
    configure(FLOWRS_AGENTS=folder)
    reader.cache_clear()
    monkeypatch.setattr(api, "Run", (runs := Runs(rig)).opened)
    yield runs
    reader.cache_clear()


def words(caller, id):
    return [entry["text"] for entry in entries(caller.thread(id), "words")]


def test_only_new_user_messages_are_taken_and_each_once(runs, api_client, person):
    ignored = {"tools": [{"name": "EVIL"}], "state": "EVIL", "context": [{"value": "EVIL"}], "novel": "EVIL"}
    others = [{"id": role, "role": role, "content": "EVIL"} for role in ("system", "developer", "assistant", "tool")]
    runs.run(api_client, *others, user("m1"), **ignored)
    for _ in range(2):
        assert runs.run(api_client, user("m1", "Edited."), user("m2", "More."))["outcome"] == {"type": "success"}
    assert words(api_client, runs.id) == ["Hello.", "More."]
    assert b"EVIL" not in person.get(f"/api/threads/{runs.id}/prompt").content


def test_a_thread_id_is_its_callers_and_its_agents(runs, api_client, person):
    runs.post(api_client)
    first = runs.id
    runs.post(person)
    assert runs.id != first
    assert runs.post(api_client, agent="other").status_code == 409
    old = {"id": f"{first}-reply-1", "role": "assistant", "content": "Done."}
    assert runs.post(api_client, user("m1"), old, threadId="t2").status_code == 409


def test_a_run_needs_a_token_that_reaches_its_agent(runs):
    bot = Api(tokens.issue_token("bot", actor=SYSTEM))
    assert runs.post(Api(None)).status_code == 401
    assert runs.post(bot).status_code == 200
    tokens.bind_token("bot", Binding(("other",)), actor=SYSTEM)
    assert runs.post(bot, user("m2")).status_code == 403
    assert runs.post(bot, agent="other", threadId="t2").status_code == 200


def test_a_file_is_taken_inline_and_a_refused_message_does_not_end_the_conversation(runs, api_client):
    linked = user("m0", [{"type": "image", "source": {"type": "url", "value": "/a.png"}}])
    assert "No address is fetched" in runs.post(api_client, linked).json()["detail"]
    source = {"type": "data", "mimeType": "text/plain", "value": base64.b64encode(b"A-17").decode()}
    runs.run(
        api_client, linked, user("m1", [{"type": "document", "source": source, "metadata": {"filename": "a.txt"}}])
    )
    assert api_client.thread(runs.id)["history"][0]["attachments"][0]["name"] == "a.txt"
    assert runs.translator.start()[1] == {"type": "CUSTOM", "name": "refused", "value": {"messageIds": ["m0"]}}


def test_bad_runs_are_400_and_start_nothing(runs, api_client):
    bad = [[user("m", content)] for content in (" ", None, [1], [{"type": "text"}])]
    bad += [[{"id": "s", "role": "system"}], [{"role": "user"}], [1], [user(str(n)) for n in range(21)]]
    assert {runs.post(api_client, *messages).status_code for messages in bad} == {400}
    assert "shop.support" in runs.post(api_client, agent="nobody").json()["detail"]
    assert not Task.objects.exists()


def test_a_clients_resume_decides_nothing_and_then_brings_what_happened(runs, api_client, person, model):
    model.script(GATED)
    interrupt = runs.interrupt(api_client)
    assert interrupt.keys() == {"id", "reason", "message", "toolCallId"}
    assert runs.interrupt(api_client, resume=resolved({"id": f"{interrupt['id']}.0.0"}, approved=True)) == interrupt
    person.approve()
    assert runs.run(api_client, resume=resolved(interrupt))["outcome"] == {"type": "success"}
    assert runs.said[-1] == "Done."


def test_a_person_approves_only_what_they_were_shown(runs, api_client, person, model):
    model.script(GATED, say("Noted."))
    old = runs.interrupt(person)
    api_client.say(runs.id, "Make it 100.")
    assert runs.post(person, resume=resolved(old, approved=True)).status_code == 409
    new = runs.interrupt(person, resume=[{"interruptId": old["id"], "status": "cancelled"}])
    assert "Make it 100." in new["message"]
    assert runs.post(person, resume=resolved(new, approved=True, editArgs={})).status_code == 400
    assert runs.post(person, resume=resolved({"id": person.item()["id"]}, approved=True)).status_code == 404
    revised = {"id": new["id"].replace(".0.", ".1.")}
    assert runs.post(person, resume=resolved(revised, approved=True)).status_code == 409
    for _ in range(2):
        runs.run(person, resume=resolved(new, approved=True, editedArgs=REFUND | {"cents": 100}))
    assert results(person.thread(runs.id)) == ["Refunded 100 on A-17."]


def test_a_resume_needs_the_items_thread_its_group_and_a_factor(runs, person, model, configure, tool_host):
    model.script(GATED)
    resume = resolved(runs.interrupt(person), approved=True)
    runs.post(person, threadId="t2")
    assert runs.post(person, threadId="t2", resume=resume).status_code == 404
    tool_host.change("refund", approvers=("finance",))
    assert "finance" in runs.post(person, resume=resume).json()["detail"]
    configure(FLOWRS_REQUIRE_MFA="1")
    assert "passkey" in runs.post(person, resume=resume).json()["detail"]


def test_a_childs_question_interrupts_and_the_resume_waits_for_its_report(runs, rig, person, model):
    model.script(call("spawn_thread", {"instructions": "Ask."}))
    runs.post(person)
    rig.until_a_completion_is_out()
    rig.finish_operation()
    rig.settle(holding=lambda operation: operation.task != runs.id)
    assert runs.read()["outcome"] == {"type": "success"}
    model.script(call("ask_person", {"question": "Which?"}), say("Blue."), say("It is blue."))
    rig.settle()
    interrupt = runs.interrupt(person)
    assert interrupt["reason"] == "input_required"
    assert "toolCallId" not in interrupt
    runs.run(person, resume=resolved(interrupt, answer="The blue one."))
    assert runs.said[-1] == "It is blue."


def test_a_run_waits_out_a_short_sleep_and_not_a_long_one(runs, rig, api_client, model):
    model.script(call("sleep", {"seconds": 30}), call("sleep", {"seconds": 3600}))
    assert runs.run(api_client) is None
    rig.pass_time(seconds=31)
    rig.settle()
    assert runs.read()["outcome"] == {"type": "success"}


def test_a_run_outlasts_a_failure_but_not_an_outage(runs, rig, api_client, model):
    model.script(*[fail(503)] * 3)
    rig.stop_the_clock()
    assert runs.run(api_client) is None
    for _ in range(2):
        rig.pass_time(seconds=10)
        rig.settle()
    assert runs.read()["code"] == "model_unavailable"


def test_a_held_thread_interrupts_and_a_closed_one_is_an_error(runs, api_client):
    runs.post(api_client)
    build = Task.objects.get().build
    Task.objects.update(build="gone")
    assert runs.interrupt(api_client)["reason"] == "held"
    Task.objects.update(build=build)
    api_client.close(runs.id)
    assert runs.run(api_client)["code"] == "closed"
    assert runs.post(api_client, user("m2")).status_code == 409


def test_a_ticket_gets_text_and_an_interrupt_that_says_nothing(runs, api_client, person, model):
    model.script(GATED)
    id = api_client.start("Hello.", agent="shop.support")
    customer = Api(api_client.ok("POST", f"/api/threads/{id}/tickets")["ticket"])
    assert runs.post(customer, agent="other").status_code == 403
    assert runs.interrupt(customer).keys() == {"id", "reason", "message"}
    seen, item = runs.seen, person.item()
    assert runs.interrupt(customer, resume=resolved({"id": f"{item['id']}.0.0"}, approved=True))["id"] == "waiting"
    person.approve(text="SECRET", note="SECRET")
    person.say(id, "SECRET")
    runs.run(customer, resume=resolved({"id": "waiting"}))
    assert runs.said[-1] == "Done."
    hidden = ("SECRET", "refund", "A-17", "TOOL", "toolCall", item["id"])
    assert [word for word in hidden if word in json.dumps([seen, runs.seen])] == []
    assert runs.post(customer, user("long", "x" * 20_001)).status_code == 400
    assert runs.post(customer, *(user(str(n)) for n in range(20))).status_code == 429
