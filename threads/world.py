"""What the machine asks during a slice, answered from the journal, the toolbox and the provider."""

import json
from functools import cached_property, partial
from typing import Any

from flowrs.config import config
from journal.slice import Slice, Work
from journal.store import Row
from lab import graphs
from lab.models import Graph
from threads import flights, store, turns
from threads.machine import compaction, own_tools
from threads.machine.budget import Cost, Purse, most_input
from threads.machine.inputs import Trouble, Verdict
from threads.machine.reading import Reader
from threads.machine.state import Block, Entry, Offer, OpenCall, State
from threads.providers.choice import output_cap, provider
from toolbox import calls, registry
from toolbox.call import Call
from toolbox.definition import Tool

NO_PRICE = "This tree has a budget in dollars, and the model's price is unknown. Set FLOWRS_THREADS_PRICE."


class ServerWorld:
    def __init__(self, task: Row) -> None:
        self.task = task
        self.halted = bool(task.halted_by)
        self.purse = Purse(
            Cost(task.budget_tokens, task.budget_usd_micros),
            Cost(task.spent_tokens, task.spent_usd_micros),
            Cost(task.reserved_tokens, task.reserved_usd_micros),
        )
        self._request: partial[flights.Landing] | None = None
        self._vetted: dict[str, Tool] = {}

    @cached_property
    def frozen(self) -> store.Frozen:
        return store.frozen(self.task.id)

    def vet(self, call: OpenCall) -> Verdict:
        if verdict := own_tools.verdict(call, self.frozen.tools):
            return verdict
        if not (tool := registry.find(call.tool)):
            return Verdict(f"this server no longer has the tool {call.tool}.")
        self._vetted[call.tool] = tool
        vetted = calls.vet(tool, json.loads(call.to_run), self._call(call))
        return Verdict(vetted.fault, vetted.gated, tool.repeatable, vetted.shown, vetted.by_rule)

    def offer(self, state: State, unsaved: list[Entry]) -> Offer | Trouble | Block:
        if not (model := provider()):
            return "model"
        if not turns.has_come(was_in_line=state.blocked == turns.PHASE):
            return turns.PHASE
        if not model.window:
            self._request = partial(flights.probe, model)
            return Offer("probe")
        if not (price := model.price()) and self.purse.budget.usd_micros is not None:
            return Trouble(NO_PRICE)
        settings = config()
        output = output_cap(model)
        as_text = settings.threads_events == "text"
        reader = Reader(self.frozen.system, self.frozen.tools, model.name, model.window, output, as_text)
        draft = compaction.draft(state, store.to_be_read(state) + unsaved, reader)
        if isinstance(draft, Trouble):
            return draft
        body = model.encode(draft.prompt)
        summarising = draft.purpose == "summary" and self.frozen.graph
        seen = Graph.objects.seen_by(self.task.owner).filter(id=summarising).first() if summarising else None
        graph = seen and graphs.as_a_model_reads(seen)
        self._request = partial(flights.complete, model, body=body, graph=graph)
        most_in, most_out = most_input(body), draft.prompt.max_output
        most = Cost(most_in + most_out, price.most(most_in, most_out) if price else None)
        return Offer(draft.purpose, most, draft.size, draft.through)

    def request(self, key: str) -> Work:
        """Sends what `offer` has prepared."""
        assert self._request
        return partial(self._request, key)

    def send(self, slice: Slice, call: OpenCall) -> None:
        tool = self._vetted[call.tool]
        if tool.is_errand:
            calls.start_errand(tool, json.loads(call.to_run), self._call(call))
        else:
            work = partial(flights.run_tool, tool, call.key, call.to_run, self._call(call))
            slice.launch(call.key, work, tool.timeout_s)

    def terms(self, call: OpenCall) -> dict[str, Any]:
        return tool.terms() if (tool := self._vetted.get(call.tool)) else {}

    def consultation(self, call: OpenCall) -> tuple[Work, float]:
        tool = self._vetted[call.tool]
        return partial(flights.consult, tool, call.rule_key, call.to_run, self._call(call)), calls.RULE_S

    def _call(self, call: OpenCall) -> Call:
        approver = call.approval.by if call.approval else None
        return Call(call.id, self.task.id, approver, self.frozen.graph, self.task.owner, self.task.id, call.key)
