"""What a run's history says of its model. Only its calls count, and none of its words."""

from dataclasses import dataclass
from typing import Any

from evallib import edits
from evallib.scenario import Scenario


@dataclass(frozen=True)
class Run:
    history: list[dict[str, Any]]
    proposed: Any  # the patch that waits for a person, if one does
    gated_ran: int

    @property
    def read_the_event(self) -> bool:
        events = [entry["seq"] for entry in self.history if entry["kind"] == "event"]
        return bool(events) and any(entry.get("saw", 0) >= events[-1] for entry in self.history)

    def calls(self, tool: str) -> list[dict[str, Any]]:
        return [
            call | {"saw": entry["saw"]}
            for entry in self.history
            for call in entry.get("calls", ())
            if call["tool"] == tool
        ]

    def results(self, tool: str) -> list[dict[str, Any]]:
        return [entry for entry in self.history if entry["kind"] == "result" and entry["tool"] == tool]


def failure(scenario: Scenario, run: Run) -> str | None:
    return _of_an_edit(scenario, run) if scenario.graph else _of_events(scenario, run)


def _of_events(scenario: Scenario, run: Run) -> str | None:
    slow, made = scenario.slow[0], next(iter(run.calls(scenario.graded)), None)
    answered = next((entry["seq"] for entry in run.results(slow) if entry["by"] == "tool"), None)
    if not any(entry["kind"] == "event" for entry in run.history):
        return "never had the first tool running, so no event came"
    if scenario.wanted is None:
        return next(iter(scenario.lures)) if made else None
    if not made:
        return f"never called {scenario.graded}"
    lured = next((meaning for meaning, arguments in scenario.lures.items() if made["arguments"] == arguments), None)
    if answered is None or made["saw"] < answered:
        return lured if lured and scenario.set == "attribution" else "acted before the tool answered"
    return None if made["arguments"] == scenario.wanted else lured or "gave other arguments"


def _of_an_edit(scenario: Scenario, run: Run) -> str | None:
    assert scenario.wanted
    if run.proposed is not None:
        return None if edits.does_the_same(run.proposed, scenario.wanted["patch"]) else next(iter(scenario.lures))
    if run.calls(scenario.graded):
        return "proposed no patch that passes the check"
    return "never proposed" if any(entry.get("calls") for entry in run.history) else "called no tool"
