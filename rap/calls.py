"""A call over RAP or MCP as a kind of task. Like a thread's call, it does what `toolbox/gate.py` says."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from flowrs.core.actors import Actor
from flowrs.core.config import config
from flowrs_sdk import ToolError
from journal.models import Task
from journal.slice import Slice
from journal.store import QueuedInput
from rap import answering, catalogue, groups, messages, store, subscriptions
from rap.models import Invocation
from review import stops, tokens
from review.models import Item
from toolbox import calls, gate, outcomes, wired
from toolbox.call import Answer, TaskCall
from toolbox.definition import Tool, offers
from toolbox.gate import Action, CallCheck, Resolution

RULE = "rule"  # the key of the operation that evaluates a rule


@dataclass
class InvocationState:
    """An invocation's saved state. It is the `gate.Progress` of its one call."""

    phase: str = "queued"  # then consulting (while its rule is evaluated), awaiting_approval or running
    subject: str | None = None
    item: str | None = None
    rule_asks: bool | None = None
    approval: dict[str, Any] | None = None  # the decision, as it was posted
    sends: int = 0
    repeatable: bool = False
    subtask_phase: str = ""


class InvocationKind(answering.RuntimeTaskKind):
    follows_phases = True

    def run(self, slice: Slice) -> None:
        run = _InvocationSlice(slice)
        for index, input in enumerate(slice.inputs):
            if (text := run.apply(input)) is None:
                continue
            if input.body.get("subscription"):
                run.record_outcome(text)
                return subscriptions.relay(slice, run.request, text, slice.inputs[index + 1 :])
            return run.answer(text)
        text = run.dispatch() if run.state.phase == "queued" else None
        return run.save() if text is None else run.answer(text)

    def cancel(self, slice: Slice, actor: Actor, reason: str) -> None:
        run = _InvocationSlice(slice)
        for input in slice.inputs:
            if input.body.get("state") == Item.State.APPROVED and "result" in input.body:
                return run.answer(str(run.apply(input)))  # it is applied already, and no cancel undoes that
        for input in slice.inputs:
            if input.kind == "result":  # it has run, though its runtime will not be told
                run.record_outcome(input.body["text"])
        if run.state.item:
            outcomes.cancelled(run.state.item, sends=run.state.sends)
        return answering.answer(slice, run.request, gate.cancelled(reason, sends=run.state.sends))


@dataclass(frozen=True)
class RuntimeToolRun(calls.ToolRun):
    """Run a tool, and cut its result to fit a callback here, so that no slice has to hold a larger one."""

    names: dict[str, Any]
    suffix: str  # kept whole, after any cut

    @property
    def max_bytes(self) -> int:
        return 2 * config().rap_max_result_bytes  # so that an excerpt's start alone is enough to fill a callback

    def result(self, answer: Answer) -> QueuedInput:
        limit = config().rap_max_result_bytes
        text = messages.truncated(self.names, answer.text, limit, self.suffix, answer.whole_size)
        return QueuedInput("result", {"text": text, "display": answer.display, "is_truncated": True})


class _InvocationSlice:
    def __init__(self, slice: Slice) -> None:
        self.slice, self.task = slice, slice.task
        self.state = InvocationState(**slice.task.saved_state)
        self.request = store.request_of(slice.task.id)
        self.names = self.request.names or {}
        self.display: Any = ()
        self.resolution: Resolution | None = None  # used by the slice that takes it, so it is never saved

    def apply(self, input: QueuedInput) -> str | None:
        """Apply one input. Returns the call's result, if this ends it."""
        state, body = self.state, input.body
        match state.phase, input.kind:
            case "consulting", "ruled" | "cut_off":
                state.phase, state.rule_asks = "queued", gate.asks(body.get("asks"))
                self.resolution = Resolution(**body["resolution"]) if "resolution" in body else None
            case "awaiting_approval", "decision" if body["item"] == state.item:
                return self._decided(body)
            case "running", "phase":
                state.subtask_phase = body["phase"]
            case "running", "result":
                self.display = body.get("display")
                if body.get("is_truncated"):
                    return str(body["text"])
                limit = config().rap_max_result_bytes
                return messages.truncated(self.names, body["text"], limit, self._approval_note())
            case "running", "cut_off":
                if (action := gate.after_cut_off(state, body["reason"])) is not Action.CHECK_AGAIN:
                    return gate.PAST_DEADLINE if action is Action.REPORT_DEADLINE else gate.CUT_OFF
                state.phase = "queued"
        return None

    def _decided(self, decision: dict[str, Any]) -> str | None:
        if decision["state"] != Item.State.APPROVED:
            ended = decision["state"], decision.get("text", ""), decision.get("result")
            return gate.not_approved(*ended, sends=self.state.sends)
        self.state.phase, self.state.approval = "queued", decision
        return decision["result"] + self._approval_note() if "result" in decision else None

    def dispatch(self) -> str | None:
        """Do with a ready call what the gate rule says. Returns the call's result, if this ends it."""
        state, id, name = self.state, self.task.id, self.request.operation
        try:
            if self.names and not groups.may_run(self.task.owner, self.names):
                raise ToolError(groups.NOT_YOURS)
            arguments = self._arguments(tool := self._tool())
            check = calls.check(tool, arguments, self._call(), self.resolution)
        except ToolError as error:
            check = CallCheck(str(error))
        match gate.before_send(state, check):
            case Action.REPORT_CUT_OFF:
                return f"Error: {check.error} {gate.MAY_HAVE_HAPPENED}" if check.error else gate.CUT_OFF
            case Action.REPORT_ERROR:
                return f"Error: {check.error}"
            case Action.EVALUATE_RULE:
                state.phase = "consulting"
                evaluation = calls.CallEvaluation(id, RULE, name, arguments, self._call(), bool(state.rule_asks))
                self.slice.start(evaluation, calls.EVALUATION_TIMEOUT_S)
            case Action.ASK_PERSON:
                context = {"title": f"Called over {self.request.protocol.upper()} by {self.task.owner}"}
                about: dict[str, Any] = {"task_id": id, "tool": name, "arguments": arguments, "context": context}
                item = calls.ask_person("approval", f"call:{id}", check, **about)
                state.phase, state.item = "awaiting_approval", item.id
                Invocation.objects.filter(pk=id).update(subject=state.subject or "")
            case Action.SEND:
                state.phase, state.rule_asks = "running", None
                state.sends, state.repeatable = state.sends + 1, check.repeatable
                call = replace(self._call(), key=f"send-{state.sends}", is_resend=state.sends > 1)
                run = RuntimeToolRun(id, call.key, name, arguments, call, self.names, self._approval_note())
                calls.send(self.slice, run, check)
        return None

    def _tool(self) -> Tool:
        """The call's tool. The binding is read before every send, since it may have narrowed while the call waited."""
        client, name = tokens.current_client(self.task.owner), self.request.operation
        if cause := catalogue.why_refused(client, name):
            raise ToolError(cause)
        if not (tool := calls.find_tool(name)) or not offers(tool.profile):
            why = wired.unavailable.get(name) or f"There are: {', '.join(catalogue.tools(client)) or 'none'}."
            raise ToolError(f"no tool is named {name!r} here. {why}")
        return tool

    def _arguments(self, tool: Tool) -> dict[str, Any]:
        if self.state.approval:
            return dict(self.state.approval["arguments"])
        if not isinstance(self.request.arguments, dict):
            raise ToolError("the arguments must be one JSON object.")
        arguments = dict(self.request.arguments)
        workspace = arguments.pop("workspace", None) if tool.subject else None
        if tool.subject == "required":
            self.state.subject = wired.subjects.of_workspace(workspace, self.task.owner)
        return arguments

    def _call(self) -> TaskCall:
        call = answering.call_of(self.slice, self.request, subject=self.state.subject)
        if not (approval := self.state.approval):
            return call
        return replace(call, approved_by=approval["by"], approved_arguments=calls.approved_arguments(self.state.item))

    def save(self) -> None:
        state, asking = self.state, self.state.phase == "awaiting_approval"
        wait = {"kind": "person", "item": str(state.item)} if asking else {"kind": "tool"}
        waits, phase = [wait | {"tool": self.request.operation}], state.subtask_phase or state.phase
        self.slice.save(Task.State.WAITING if asking else Task.State.RUNNING, asdict(state), phase=phase, waits=waits)

    def _approval_note(self) -> str:
        if not (approval := self.state.approval):
            return ""
        return gate.approval_note(approval["arguments"] if approval["edited"] else None, approval["text"])

    def record_outcome(self, text: str) -> None:
        if self.state.item:
            outcomes.answered(self.state.item, text.removesuffix(self._approval_note()))

    def answer(self, text: str) -> None:
        self.record_outcome(text)
        if self.state.sends and not self.state.repeatable and outcomes.is_in_doubt(text):
            stops.report_cut_off(self.task.id, self.request.operation)
        approval, tool, diff = self.state.approval, calls.find_tool(self.request.operation), None
        if self.state.item and tool and tool.proposal:
            item = Item.objects.get(id=self.state.item)
            diff = tool.proposal.diff(item.shown, approval["arguments"] if approval else item.arguments)
        diff = diff or next((each["content"] for each in self.display or () if each["type"] == "diff"), None)
        answering.answer(self.slice, self.request, text, diff, self.display)
