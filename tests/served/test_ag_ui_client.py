"""npm's @ag-ui/client, whose folder is in TEST_AG_UI_CLIENT, against a real server."""

import json
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.api import REFUND
from tests.support.fake_provider import call, drop, midway, say
from tests.support.programs import need
from tests.support.server import PERSON_TOKEN

pytestmark = pytest.mark.slow

SCRIPT = Path(__file__).parents[1] / "support" / "ag_ui_client.mjs"
AGENTS = {"shop.support": "tools: [lookup, refund]", "sorter": "output_schema: {type: object, required: [solved]}"}


class Client:
    def __init__(self, stack, folder, url, token):
        command = ["node", SCRIPT, folder, url, token]
        self.process = stack.enter_context(subprocess.Popen(command, stdin=-1, stdout=-1, text=True))
        stack.callback(self.process.kill)

    def run(self, until="done", **run):
        print(json.dumps(run), file=self.process.stdin, flush=True)
        return self.until(until)

    def until(self, type):
        for line in self.process.stdout:
            if (event := json.loads(line))["type"] == type:
                return event
        raise AssertionError("the client refused an event, or its run never ended")


def texts(run):
    return [message["content"] for message in run["messages"] if message.get("content")]


def resume(run, **payload):
    return [{"interruptId": each["id"], "status": "resolved", "payload": payload} for each in run["interrupts"]]


def test_the_client_holds_a_conversation_as_a_person_and_as_a_customer(server, fake, tmp_path):
    folder = need(os.environ.get("TEST_AG_UI_CLIENT"), "TEST_AG_UI_CLIENT, the folder of npm's @ag-ui/client,")
    (agents := tmp_path / "agents").mkdir()
    for name, line in AGENTS.items():
        (agents / f"{name}.md").write_text(f"---\n{line}\n---\nHelp.\n")
    server.settings["FLOWRS_AGENTS"] = str(agents)
    url = f"{server.start().url}/ag-ui"
    with ExitStack() as stack:
        person = Client(stack, folder, f"{url}/shop.support", PERSON_TOKEN)
        fake.script(midway(drop()), call("lookup", {"query": "A-17"}), call("refund", REFUND, text="One moment."))
        assert person.run(say="Refund A-17.", until="TEXT_MESSAGE_CONTENT")["delta"] == "This rep"
        fake.release()
        paused = person.until("done")
        assert texts(paused) == ["Refund A-17.", "Found A-17.", "One moment."]
        assert paused["interrupts"][0]["toolCallId"] == paused["messages"][-1]["toolCalls"][0]["id"]
        assert texts(person.run(resume=resume(paused, approved=True)))[3:] == ["Refunded 250 on A-17.", "Done."]
        fake.script(midway(say("You are welcome.")))
        person.run(say="Thanks.", until="TEXT_MESSAGE_CONTENT")
        fake.release()
        assert texts(person.until("done"))[5:] == ["Thanks.", "You are welcome."]

        fake.script(call("final_result", {"solved": True}))
        assert Client(stack, folder, f"{url}/sorter", PERSON_TOKEN).run(say="Sort.")["result"] == {"solved": True}

        server.api_client.until(id := server.api_client.start("Hello.", agent="shop.support"), "idle")
        ticket = server.api_client.ok("POST", f"/api/threads/{id}/tickets")["ticket"]
        customer = Client(stack, folder, f"{url}/shop.support", ticket)
        fake.script(call("refund", REFUND, text="One moment."), say("Refunded."))
        paused = customer.run(say="My money, please.")
        server.person.approve()
        finished = customer.run(resume=resume(paused))
        assert texts(finished) == ["Hello.", "Done.", "My money, please.", "One moment.", "Refunded."]
        assert finished["interrupts"] == []
