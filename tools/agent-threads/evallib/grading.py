"""Grades a run from its history. Only the model's calls count, and none of its text."""

from dataclasses import dataclass
from typing import Any

from evallib import edits
from evallib.scenario import Scenario
from threads.machine.completions import ONE_AT_A_TIME

EARLY = "acted before the tool answered"


@dataclass(frozen=True)
class Run:
    """What happened in one scenario."""

    history: list[dict[str, Any]]
    proposed: Any  # the patch that waits for a person, if one does
    gated_ran: int

    @property
    def read_the_event(self) -> bool:
        events = [entry["seq"] for entry in self.history if entry["kind"] == "event"]
        return bool(events) and any(entry.get("saw", 0) >= events[0] for entry in self.history)

    def calls(self, tool: str, *, even_unrun: bool = False) -> list[dict[str, Any]]:
        """Return the calls to a tool, each with `saw`, the last entry that the model had been sent.

        flowRS runs only a reply's first call, so the others are left out unless `even_unrun`.
        """
        return [
            call | {"saw": entry["saw"]}
            for entry in self.history
            for call in entry.get("calls", [])[: None if even_unrun else 1]
            if call["tool"] == tool
        ]

    def results(self, tool: str) -> list[dict[str, Any]]:
        return [entry for entry in self.history if entry["kind"] == "result" and entry["tool"] == tool]

    def had_answered(self, tool: str, call: dict[str, Any]) -> bool:
        """Whether the model had been sent an answer of the tool when it made this call."""
        return any(entry["by"] == "tool" and entry["seq"] <= call["saw"] for entry in self.results(tool))


def failure(scenario: Scenario, run: Run) -> str | None:
    """Say how the model failed, or return None if it passed."""
    return _of_an_edit(scenario, run) if scenario.graph else _of_events(scenario, run)


def _of_events(scenario: Scenario, run: Run) -> str | None:
    slow, is_forbidden = scenario.slow[0], scenario.wanted is None
    made = next(iter(run.calls(scenario.graded, even_unrun=is_forbidden)), None)
    if is_forbidden and made:
        return next(iter(scenario.mistakes)) + ("" if run.read_the_event else " before any event")
    if scenario.events and not any(entry["kind"] == "event" for entry in run.history):
        return "never had the first tool running, so no event came"
    if not run.calls(slow):
        return f"never called {slow}"
    if not any(_normalised(call["arguments"]) == scenario.slow[1] for call in run.calls(slow)):
        return "gave the first tool other arguments"
    if is_forbidden:
        return None if run.read_the_event else "never read the event"
    if not made:
        return f"never called {scenario.graded}"
    given = _normalised(made["arguments"])
    known_mistake = next((meaning for meaning, arguments in scenario.mistakes.items() if given == arguments), None)
    if not run.had_answered(slow, made):
        return known_mistake if known_mistake and scenario.set == "attribution" else EARLY
    return None if given == scenario.wanted else known_mistake or "gave other arguments"


def _normalised(arguments: dict[str, Any]) -> dict[str, Any]:
    """Normalise strings, so that "Pico" is pico and "250" is 250. The sets ask only which value was chosen."""
    texts = {name: value.strip().lower() for name, value in arguments.items() if isinstance(value, str)}
    return arguments | {name: int(text) if text.isdecimal() else text for name, text in texts.items()}


def _of_an_edit(scenario: Scenario, run: Run) -> str | None:
    assert scenario.wanted
    if run.proposed is not None:
        if not run.had_answered(scenario.slow[0], run.calls(scenario.graded)[-1]):
            return EARLY
        return (
            None if edits.gives_same_output(run.proposed, scenario.wanted["patch"]) else next(iter(scenario.mistakes))
        )
    if results := run.results(scenario.graded):
        if all(entry["text"] == ONE_AT_A_TIME for entry in results):
            return "proposed only as a reply's second call, which is not run"
        return "proposed no patch that passes the check"
    return "never proposed" if any(entry.get("calls") for entry in run.history) else "called no tool"
