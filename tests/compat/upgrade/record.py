"""Run a release's own server, kill it with work of every kind unfinished, and save its journal in recordings/.

    .venv/bin/python -m tests.compat.upgrade.record COMMIT
    .ci/with-postgres .venv/bin/python -m tests.compat.upgrade.record COMMIT

The release runs on this interpreter, so its dependencies must be installed.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from tests.compat.upgrade import dumps
from tests.compat.upgrade.deployment import deployment_in
from tests.support.api import GRAPH, cutoff, waits
from tests.support.fake_provider import call, hang, say
from tests.support.receiver import hold
from tests.support.server import ROOT, eventually

CHILD_SLEEP_S = 600
CHILD_INSTRUCTIONS = "Sleep, then report."
OPERATIONS_AT_THE_KILL = 7  # a completion, two calls of threads, two calls over RAP, a delivery and a proof


class Recorder:
    """Starts each piece of work, and keeps the ids by which the test finds it again."""

    def __init__(self, deployment):
        self.deployment = deployment
        self.server, self.provider, self.runtime = deployment.server, deployment.provider, deployment.runtime
        self.threads, self.items = {}, {}

    def start_thread(self, name, reply, tools, **fields):
        """Start a thread, and have the model give it `reply`."""
        self.provider.script(reply)
        self.threads[name] = self.server.api_client.start(title=name, tools=tools, **fields)
        return self.threads[name]

    def await_item(self, name):
        """Wait for the next review item, and keep its id under `name`."""
        (self.items[name],) = eventually(lambda: {item["id"] for item in self.open_items()} - {*self.items.values()})

    def open_items(self):
        return self.server.person.items()

    def await_messages(self, id, count=1):
        eventually(lambda: len(self.runtime.messages(id)) == count)

    def leave_approvals_waiting(self):
        self.start_thread("approval", call("refund", {"order": "A-17", "cents": 250}), ["refund"])
        self.await_item("approval")
        self.start_thread("proposal", call("graph_propose", cutoff(7)), ["graph_propose"], graph=GRAPH)
        self.await_item("proposal")
        self.start_thread("two people", call("close_account", {"account": "C-3"}), ["close_account"])
        self.await_item("two people")
        self.deployment.approve_as("alice", self.items["two people"])
        self.deployment.sign_in_link("bob")  # so that his right to vote, too, comes from the old journal
        self.runtime.invoke("refund", {"order": "B-4", "cents": 900}, id="gated")
        self.await_item("gated")

    def leave_a_child_asleep(self):
        def reply(seen):
            is_child = CHILD_INSTRUCTIONS in seen.last.text
            return call("sleep", {"seconds": CHILD_SLEEP_S}) if is_child else say("I will wait for the child.")

        self.provider.respond = reply
        spawn = call("spawn_thread", {"instructions": CHILD_INSTRUCTIONS})
        parent = self.start_thread("parent", spawn, ["spawn_thread", "sleep"])
        (self.threads["child"],) = self.server.api_client.until(parent, lambda thread: thread["reply"])["children"]
        self.server.api_client.until(self.threads["child"], lambda thread: waits(thread) == ["timer"])

    def leave_subscriptions_open(self):
        self.runtime.invoke("rap_watch_task", {"call": "gated"}, id="task watch")
        self.await_messages("task watch", 2)  # the confirmation and the first event

        self.await_messages(self.runtime.invoke("workspace_open", {}, id="workspace"))
        supply = {"workspace": json.loads(self.runtime.text("workspace"))["workspace"], "model": "psu"}
        self.await_messages(self.runtime.invoke("instrument_connect", supply | {"mock": True}))
        self.runtime.invoke("instrument_set", supply | {"setting": "voltage", "value": 12}, id="set voltage")
        self.await_item("set voltage")
        self.runtime.invoke("rap_watch_limits", supply | {"measurement": "voltage", "high": 5}, id="limit watch")
        self.await_messages("limit watch")

    def leave_a_callback_undelivered(self):
        answers = {"refused": 503, "sending": hold}  # the second is for a call that is made just before the kill
        self.runtime.receiver.respond = lambda received: answers.get(received.json.get("id"), 200)
        self.await_messages(self.runtime.invoke("echo", {"text": "Refused at first."}, id="refused"))

    def leave_operations_running(self):
        """Start what the kill will cut off. The delivery and the proof would soon end, so they come last."""
        self.start_thread("completion", hang(), [])
        eventually(lambda: self.provider.hanging)
        self.start_thread("unsafe", call("send_mail", {"to": "ann"}), ["send_mail"])
        eventually(lambda: any(run["tool"] == "send_mail" for run in self.server.runs()))
        self.start_thread("repeatable", call("lookup", {"query": "tides"}), ["lookup"])
        self.runtime.invoke("send_mail", {"to": "ben"}, id="unsafe")
        self.runtime.invoke("lookup", {"query": "winds"}, id="repeatable")
        eventually(lambda: sum(run["tool"] in ("send_mail", "lookup") for run in self.server.runs()) == 4)
        self.await_messages(self.runtime.invoke("echo", {"text": "Cut off at first."}, id="sending"))
        prove = call("graph_prove", {"node": "out", "low": -2, "high": 2})
        self.start_thread("proof", prove, ["graph_prove"], graph=GRAPH)
        eventually(lambda: any(job["kind"] == "job" and job["state"] == "running" for job in self.deployment.tasks()))

    def record(self):
        """Bring the server to the recorded state, kill it, and return what the test needs to know of that run."""
        self.deployment.webhook.respond = lambda received: 503
        self.server.start()
        self.leave_approvals_waiting()
        self.leave_a_child_asleep()
        self.leave_subscriptions_open()
        self.leave_a_callback_undelivered()
        items = {item["id"]: item for item in self.open_items()}
        eventually(lambda: {body["data"]["item"] for body in self.deployment.webhook.bodies} == set(items))
        self.leave_operations_running()
        self.server.stop()

        assert not self.provider.violations, self.provider.violations
        with dumps.connect(self.deployment.journal) as database:
            (operations,) = database.execute("SELECT COUNT(*) FROM journal_flight").fetchone()
            reservations = dict(database.execute("SELECT id, reserved_tokens FROM journal_mission").fetchall())
        assert operations == OPERATIONS_AT_THE_KILL, "An operation ended before the kill. Record again."
        return {
            "killed_at": datetime.now(UTC).isoformat(),
            "origins": self.deployment.origins,
            "threads": self.threads,
            "items": {name: items[id] for name, id in self.items.items()},
            "reserved_tokens": reservations[self.threads["completion"]],
            "tool_runs": self.server.runs(),
            "callbacks": self.runtime.receiver.bodies,
            "notices": {each.headers["webhook-id"]: each.json for each in self.deployment.webhook.received},
        }


def git(*arguments):
    return subprocess.check_output(["git", "-C", ROOT, *arguments])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commit")
    commit = git("rev-parse", "--short=7", f"{parser.parse_args().commit}^{{commit}}").decode().strip()

    with tempfile.TemporaryDirectory() as source, tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x", "-C", source], input=git("archive", commit), check=True)
        with deployment_in(Path(folder), PYTHONPATH=source, FLOWRS_BUILD=None, TOOL_STALL_S="120") as deployment:
            facts = Recorder(deployment).record()
            files = {
                "journal.sql": dumps.dump(deployment.journal),
                "audit.jsonl": deployment.audit_file.read_text(),
                "facts.json": json.dumps(facts, indent=1) + "\n",
            }

    target = dumps.RECORDINGS / commit / dumps.DATABASE
    for name, text in files.items():
        for path in (source, folder, str(ROOT), sys.prefix):
            assert path not in text, f"{name} holds a path of this machine: {path}"
    target.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (target / name).write_text(text)
    print(f"Wrote {target.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
