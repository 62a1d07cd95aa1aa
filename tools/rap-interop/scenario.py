"""One conversation between Infinity's agent core and a real flowRS server. Each step asserts what it names."""

import json
import socket
import sys
import tempfile
from pathlib import Path

from infinity import Infinity

from tests.support.api import GRAPH, REFUND, cutoff
from tests.support.server import AGENT_TOKEN, Server, eventually


class Scenario:
    """The steps, which run in the order in which they are defined."""

    def __init__(self, server: Server, runtime: Infinity) -> None:
        self.server, self.runtime = server, runtime

    def discovery_invocation_and_result(self) -> None:
        opened = json.loads(self.runtime.call("open", "workspace_open", {"graph": GRAPH}))
        self.workspace = {"workspace": opened["workspace"]}
        offered = {tool["name"]: tool for tool in self.runtime.request["tools"]}
        assert offered["refund"]["parameters"]["required"] == ["order", "cents"]
        assert json.loads(self.runtime.call("read", "graph_read", self.workspace))["document"] == GRAPH
        assert self.runtime.call("bad", "graph_run", self.workspace).startswith("Error: ")

    def a_proposal_is_displayed_as_a_diff(self) -> None:
        self.runtime.start_call("propose", "graph_propose", self.workspace | cutoff(5))
        self.server.person.approve(eventually(self.server.person.items)[0])
        assert "version 2" in self.runtime.result("propose")
        diff = self.runtime.displayed[-1][0]
        assert diff["type"] == "diff"
        assert '+      "cutoff_hz": 5' in diff["content"]["patch"]

    def associative_events_until_a_final_one(self) -> None:
        thread, _ = self._watch_a_thread("watch")
        self.server.api_client.close(thread)
        events = eventually(lambda: (seen := self.runtime.events("watch"))[-1].get("final") and seen)
        assert [(event["seq"], event["state"]) for event in events] == [(1, "waiting"), (2, "closed")]
        # Infinity has honoured `final`, so it knows of nothing left to cancel.
        assert "no active subscription" in self.runtime.call("late", "cancel_subscription", {"tool_call_id": "watch"})

    def cancel_subscription_reaches_the_server(self) -> None:
        thread, subscription = self._watch_a_thread("doomed")
        assert "cancelled" in self.runtime.call("cancel", "cancel_subscription", {"tool_call_id": "doomed"})
        assert self._state(subscription) == "closed"
        self.server.api_client.close(thread)
        self.runtime.call("after", "lookup", {"query": "a"})
        assert len(self.runtime.events("doomed")) == 1

    def an_approval_outlasts_a_killed_server(self) -> None:
        self.runtime.start_call("refund", "refund", REFUND)
        eventually(self.server.person.items)
        self.server.restart()
        assert [run["tool"] for run in self.server.runs()] == ["lookup"]
        self.server.person.approve()
        assert self.runtime.result("refund") == "Refunded 250 on A-17."
        assert [run["tool"] for run in self.server.runs()] == ["lookup", "refund"]

    def closing_the_thread_ends_its_work(self) -> None:
        _, subscription = self._watch_a_thread("last")
        self.runtime.start_call("unwanted", "refund", REFUND)
        eventually(self.server.person.items)
        self.runtime.command("close")
        eventually(lambda: self._state(subscription) == "closed")
        assert [item["tool"] for item in self.server.person.items("withdrawn")] == ["refund"]

    def _watch_a_thread(self, id: str) -> tuple[str, str]:
        """Start a thread and subscribe to it. The server has no model, so the thread waits until it is closed."""
        thread = self.server.api_client.start()
        self.server.api_client.until(thread, "waiting")
        confirmation = json.loads(self.runtime.call(id, "rap_watch_task", {"task": thread}))
        eventually(lambda: self.runtime.events(id))
        return thread, confirmation["subscription"]

    def _state(self, task: str) -> str:
        return str(self.server.api_client.ok("GET", f"/api/tasks/{task}")["state"])


def main(program: str) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    steps = [name for name in vars(Scenario) if not name.startswith("_")]
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder), f"{folder}/journal.db", FLOWRS_RAP_CALLBACK_ORIGINS=f"http://127.0.0.1:{port}")
        try:
            runtime = Infinity(program, f"{server.start().url}/rap", AGENT_TOKEN, port)
            try:
                scenario = Scenario(server, runtime)
                for step in steps:
                    getattr(scenario, step)()
                    print("ok:", step.replace("_", " "), flush=True)
            finally:
                runtime.stop()
        finally:
            server.stop()
    print(f"{len(steps)} passed, 0 failed")


if __name__ == "__main__":
    main(sys.argv[1])
