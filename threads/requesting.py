"""A slice's dealings with its thread's models: which of them is asked next, and with what request."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from journal import limiter
from journal.slice import Slice
from threads import attachments, results, store
from threads.machine import compaction, own_tools
from threads.machine.inputs import Complete, Decision, Failed, Queued, Replied, Trouble
from threads.machine.reading import Reader
from threads.machine.state import DEFAULT_MODEL, FINAL_RESULT, Block, HistoryEntry, PreparedRequest, State
from threads.operations import LIMIT, signer_of
from threads.outages import Outages
from threads.providers import choice, settings
from threads.providers.base import Provider
from toolbox import calls

NO_PRICE = "This tree has a budget in dollars, and the model's price is unknown. Set FLOWRS_THREADS_PRICE."


class Requester:
    def __init__(self, slice: Slice, started_with: Callable[[], store.ThreadSettings]) -> None:
        self._slice, self._started_with, self._outages = slice, started_with, Outages(slice)

    def observe(self, state: State, input: Queued) -> Queued:
        """Note what an input says of its model's health. A failure comes back marked if the host will handle it."""
        if isinstance(input, Decision) and input.about == "trouble":  # a person says that the cause is fixed
            self._outages.end_wait(self._started_with().models)
        if not (isinstance(input, Replied | Failed) and state.request and input.key == state.key):
            return input
        name = state.request.prepared.model
        if isinstance(input, Replied):
            self._outages.answered(name)
            return input
        failure = replace(input.failure, detail=settings.with_settings_of(name, input.failure.detail))
        untried = [each for each in self._usable() if each not in (name, *state.failed_on)]
        has_fallback = not all(map(self._outages.is_down, untried))
        if failure.refused == "account":
            # A wrong key or an empty account needs a person. The first thread to meet it asks, unless it can go on.
            if not has_fallback and self._outages.is_first_refusal(name):
                return Failed(input.key, failure)
        elif failure.kind not in ("busy", "cut_off"):
            self._outages.answered(name)  # it is up, and refuses only this request
            return Failed(input.key, failure)
        self._outages.failed(name, failure, input.key)
        return Failed(input.key, failure, host_retries=has_fallback or self._outages.is_down(name))

    def _usable(self) -> dict[str, Provider]:
        """The thread's models that this server has, in their order."""
        return {name: model for name in self._started_with().models if (model := choice.provider(name))}

    def prepare(
        self, state: State, unsaved: list[HistoryEntry], needs_price: bool, subject: Callable[[], Any]
    ) -> Complete | Trouble | Block:
        if not (usable := self._usable()):
            first = self._started_with().models[0]
            return "model" if first == DEFAULT_MODEL else Trouble(settings.why_unknown(first))
        untried_first = sorted(usable, key=state.failed_on.__contains__)
        if not (name := next(filter(self._outages.take_turn, untried_first), None)):
            return "outage"
        # An exact count would make the slices of all hosts wait for each other's commits.
        if not limiter.admit(self._slice, LIMIT, exact=False):
            return "turn"
        if not (model := usable[name]).window:
            return Complete(PreparedRequest("probe", model=name))
        if not (price := model.price()) and needs_price:
            return Trouble(settings.with_settings_of(name, NO_PRICE))
        draft = compaction.draft(state, store.entries_for_prompt(state) + unsaved, self._reader(state, model))
        if isinstance(draft, Trouble):
            return replace(draft, detail=settings.with_settings_of(name, draft.detail))
        self._outages.sending(name)
        return compaction.prepare(draft, model.encode(draft.prompt), subject, price.most if price else None, name)

    def _reader(self, state: State, model: Provider) -> Reader:
        assert model.window
        started = self._started_with()
        return Reader(
            started.system if started.output_schema is None else f"{started.system}\n\n{results.INSTRUCTION}",
            self._current_tools(),
            model.name,
            model.window,
            choice.output_cap(model),
            model.settings.events_as_text,
            signer_of(model),
            partial(attachments.load, state),
        )

    def _current_tools(self) -> list[dict[str, Any]]:
        """The tools that the thread was started with, each as it is now, less those that are gone."""
        now, started = calls.all_tools(), self._started_with()
        offered = (spec for spec in started.tools if spec["name"] in now or spec["name"] in own_tools.TOOLS)
        specs = [now[spec["name"]].spec() if spec["name"] in now else spec for spec in offered]
        if started.output_schema is None:
            return specs
        return [
            *(spec for spec in specs if spec["name"] != FINAL_RESULT),
            results.tool_spec(started.output_schema),
        ]
