"""A call as a kind of journal task. It keeps a thread's rules: gate, record, send, and never resend what is unsafe."""

import sys
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from flowrs import rows
from flowrs.actors import Actor
from flowrs.config import config
from journal.models import Task
from journal.slice import Slice
from journal.store import Queued
from lab import workspaces
from rap import answering, catalogue, messages, subscriptions
from rap.models import Invocation
from review import items
from review.models import Item
from toolbox import calls, outcomes, profiles, registry
from toolbox.call import Call, ToolError
from toolbox.definition import Tool
from toolbox.outcomes import MAY_HAVE_HAPPENED

MAX_SENDS = 5
RULE = "rule"  # the key of the flight that consults a gate


@dataclass
class Memory:
    phase: str = "queued"  # then consulting, awaiting_approval or running
    graph: str | None = None
    item: str | None = None
    ruling: bool | None = None
    approval: dict[str, Any] | None = None  # the decision, as it was posted
    sends: int = 0
    repeatable: bool = False  # as the tool was when last sent
    errand_phase: str = ""


class CallKind:
    format = 1

    def run(self, slice: Slice) -> None:
        run = _Run(slice)
        for index, input in enumerate(slice.inputs):
            if (text := run.take(input)) is None:
                continue
            if input.body.get("subscription"):
                return subscriptions.relay(slice, run.invocation, text, slice.inputs[index + 1 :])
            return run.answer(text)
        try:
            return run.dispatch() if run.memory.phase == "queued" else run.wait()
        except ToolError as error:
            return run.answer(f"Error: {error}" + (f" {MAY_HAVE_HAPPENED}" if run.memory.sends else ""))

    def cancel(self, slice: Slice, actor: Actor, reason: str) -> None:
        run = _Run(slice)
        for input in slice.inputs:
            if input.body.get("state") == Item.State.APPROVED and "result" in input.body:
                return run.answer(str(run.take(input)))  # it is applied already, and no cancel undoes that
        return answering.answer(slice, run.invocation, outcomes.cancelled(reason, sends=run.memory.sends))

    def erase(self, task: str) -> bool:
        return answering.erase(task)


class _Run:
    def __init__(self, slice: Slice) -> None:
        self.slice = slice
        self.memory = Memory(**slice.task.memory)
        self.invocation = rows.get(Invocation, slice.task.id)
        self.display: Any = ()

    def take(self, input: Queued) -> str | None:
        """The call's result, if this input ends it."""
        memory, body = self.memory, input.body
        match memory.phase, input.kind:
            case "consulting", "ruled" | "cut_off":
                memory.phase, memory.ruling = "queued", body.get("asks", True)
            case "awaiting_approval", "decision" if body["item"] == memory.item:
                return self._decided(body)
            case "running", "phase":
                memory.errand_phase = body["phase"]
            case "running", "result":
                self.display = body.get("display")
                if body.get("is_fitted"):
                    return str(body["text"])
                return _fitted(self.invocation.names or {}, body["text"], self._of_approval())
            case "running", "cut_off" if body["reason"] == "deadline":
                return outcomes.PAST_DEADLINE
            case "running", "cut_off" if not memory.repeatable or memory.sends >= MAX_SENDS:
                return outcomes.CUT_OFF
            case "running", "cut_off":
                memory.phase = "queued"
        return None

    def _decided(self, decision: dict[str, Any]) -> str | None:
        if decision["state"] == Item.State.APPROVED:
            self.memory.phase, self.memory.approval = "queued", decision
            return decision["result"] + self._of_approval() if "result" in decision else None
        if decision["state"] == Item.State.REJECTED:
            return outcomes.rejected(decision["text"], sends=self.memory.sends)
        return outcomes.lapsed(decision["state"], decision.get("result"), sends=self.memory.sends)

    def dispatch(self) -> None:
        memory, tool = self.memory, self._tool()
        if memory.sends and not tool.repeatable:
            raise ToolError("the server stopped during this call.")
        arguments = self._arguments(tool)
        approver = memory.approval and memory.approval["by"]
        call = answering.call_of(self.slice, self.invocation, approved_by=approver, graph=memory.graph)
        if (vetted := calls.vet(tool, arguments, call)).fault:
            raise ToolError(vetted.fault)
        if vetted.by_rule and memory.ruling is None and not approver:
            memory.phase = "consulting"
            self.slice.launch(RULE, partial(_consult, tool, arguments, call), calls.RULE_S)
        elif vetted.gated and not approver and not (vetted.by_rule and memory.ruling is False):
            self._ask(tool, arguments, vetted.shown)
        else:
            memory.phase, memory.ruling = "running", None
            memory.sends, memory.repeatable = memory.sends + 1, tool.repeatable
            self._send(tool, arguments, replace(call, key=f"send-{memory.sends}"))
        self.wait()

    def _send(self, tool: Tool, arguments: dict[str, Any], call: Call) -> None:
        if tool.is_errand:
            calls.start_errand(tool, arguments, call)
        else:
            work = partial(_run_tool, tool, arguments, call, self.invocation.names or {}, self._of_approval())
            self.slice.launch(call.key, work, tool.timeout_s)

    def _tool(self) -> Tool:
        if not (tool := registry.find(name := self.invocation.operation)) or not profiles.offers(tool.profile):
            why = registry.absent.get(name) or f"There are: {', '.join(catalogue.tools())}."
            raise ToolError(f"no tool is named {name!r} here. {why}")
        return tool

    def _arguments(self, tool: Tool) -> dict[str, Any]:
        if self.memory.approval:
            return dict(self.memory.approval["arguments"])
        if not isinstance(self.invocation.arguments, dict):
            raise ToolError("the arguments must be one JSON object.")
        arguments = dict(self.invocation.arguments)
        if tool.needs_graph:
            self.memory.graph = workspaces.used(arguments.pop("workspace", None), self.slice.task.owner).graph_id
        elif tool.beside_graph:
            arguments.pop("workspace", None)
        return arguments

    def _ask(self, tool: Tool, arguments: dict[str, Any], shown: Any) -> None:
        task, door = self.slice.task, self.invocation.get_door_display()
        about = {"tool": tool.name, "arguments": arguments, "shown": shown, **tool.terms()}
        context = {"title": f"Called over {door} by {task.owner}"}
        item = items.file(Item.Kind.APPROVAL, f"call:{task.id}", task_id=task.id, context=context, **about)
        self.memory.phase, self.memory.item = "awaiting_approval", item.id
        Invocation.objects.filter(pk=task.id).update(graph=self.memory.graph or "")

    def wait(self) -> None:
        memory, name = self.memory, self.invocation.operation
        asking = memory.phase == "awaiting_approval"
        wait = {"kind": "person", "item": str(memory.item)} if asking else {"kind": "tool"}
        state = Task.State.WAITING if asking else Task.State.RUNNING
        self.slice.save(state, asdict(memory), phase=memory.errand_phase or memory.phase, waits=[wait | {"tool": name}])

    def _of_approval(self) -> str:
        approval = self.memory.approval
        return (
            outcomes.of_approval(approval["arguments"] if approval["edited"] else None, approval["text"])
            if approval
            else ""
        )

    def answer(self, text: str) -> None:
        approval, tool, diff = self.memory.approval, registry.find(self.invocation.operation), None
        if self.memory.item and tool and tool.proposal:
            item = Item.objects.get(id=self.memory.item)
            diff = tool.proposal.diff(item.shown, approval["arguments"] if approval else item.arguments)
        diff = diff or next((each["content"] for each in self.display or () if each["type"] == "diff"), None)
        answering.answer(self.slice, self.invocation, text, diff, self.display)


def _consult(tool: Tool, arguments: dict[str, Any], call: Call) -> tuple[str, dict[str, Any]]:
    return "ruled", {"asks": calls.rule_asks(tool, arguments, call)}


def _run_tool(
    tool: Tool, arguments: dict[str, Any], call: Call, names: dict[str, Any], ending: str
) -> tuple[str, dict[str, Any]]:
    whole = calls.run(tool, arguments, call, limit=sys.maxsize)
    return "result", {"text": _fitted(names, whole.text, ending), "display": whole.display, "is_fitted": True}


def _fitted(names: dict[str, Any], text: str, ending: str) -> str:
    return messages.fitted(names, text, config().rap_max_result_bytes, ending)


def uses_graph(graph: str) -> bool:
    return Invocation.objects.filter(is_live=True, graph=graph).exists()
