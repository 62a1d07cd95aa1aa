"""A thread as a kind of task: load its state, step the machine, store the result and carry out its effects.

All of this is in the slice's one transaction. `slice.start` sends nothing until that has committed.
"""

import json
from dataclasses import asdict
from functools import cached_property
from itertools import chain
from typing import Any, assert_never

from flowrs.core.actors import SYSTEM, Actor
from flowrs.core.config import config
from flowrs.core.text import excerpt, title_for
from journal import actions, subtasks, tasks
from journal.erasure import ROWS_PER_BATCH, keep_with_tree
from journal.models import Task
from journal.slice import Slice, TaskKind
from journal.store import TaskSnapshot, queued_from_outside
from review import halts, stops, webhook
from threads import prompts, store
from threads.agents.catalogue import all_agents
from threads.customers import tickets
from threads.machine import codec, effects as e, own_tools, waits
from threads.machine.budget import Budget, Cost
from threads.machine.inputs import Close, Complete, Queued, Trouble
from threads.machine.slice import run_slice
from threads.machine.state import FINAL_RESULT, Block, HistoryEntry, OpenCall, State
from threads.machine.step import step
from threads.machine.step_result import StepResult
from threads.models import INHERITED, KIND, HistoryRow, Thread, call_key
from threads.operations import Completion, ModelLookup
from threads.providers import choice
from threads.requesting import Requester
from threads.search import indexing
from toolbox import calls, gate, outcomes, timed_schemas, wired
from toolbox.call import TaskCall
from toolbox.gate import CallCheck

GRACE_S = 60  # a request enforces its own timeout; the operation's deadline is this much later, in case that fails
MAX_CONTEXT_BYTES = 4000  # of each text that a review item quotes from its thread


class ThreadKind(TaskKind):
    format = codec.FORMAT

    def run(self, slice: Slice) -> None:
        host, state = ServerHost(slice), codec.load_state(slice.task.saved_state)
        result = run_slice(state, [host.requester.observe(state, input) for input in _inputs(slice)], host)
        # Only its model closes a thread here, and a model must not be able to hasten the erasure of what it did.
        if not slice.task.parent and waits.status(result.state) == "closed":
            keep_with_tree(slice.task.id)
        host.write(result)
        _record_outcomes(slice, state, result)

    def cancel(self, slice: Slice, actor: Actor, reason: str) -> None:
        close, state = Close(actor.name, reason, _inputs(slice)), codec.load_state(slice.task.saved_state)
        ServerHost(slice).write(result := step(state, close))
        _record_outcomes(slice, state, result)

    def erase(self, task: str) -> bool:
        if done := store.erase_some(task, ROWS_PER_BATCH) and indexing.erase_some(task, ROWS_PER_BATCH):
            Thread.objects.filter(task=task).delete()  # and with it, its tickets
        return done

    def has_room(self, task: TaskSnapshot) -> bool:
        return waits.has_room(codec.load_state(task.saved_state), queued_from_outside(task.id))


def _inputs(slice: Slice) -> tuple[Queued, ...]:
    return tuple(codec.load_input(input.kind, input.body) for input in slice.inputs)


def _record_outcomes(slice: Slice, before: State, result: StepResult) -> None:
    """Report how each call has ended that had an item, or that was unsafe and has been cut off."""
    still_open = {call.id for call in result.state.calls}
    for call in before.calls:
        if call.id in still_open:
            continue
        read = (entry.body for entry in result.entries if entry.kind == "result" and entry.body["call"] == call.id)
        unread = (input.body for input in slice.inputs if input.kind == "result" and input.body["key"] == call.key)
        answer = next(chain(read, unread), None)
        if answer and call.sends and not call.repeatable and outcomes.is_in_doubt(answer["text"]):
            stops.report_cut_off(call.id, call.tool, thread=before.id)
        if call.item and answer:
            outcomes.answered(call.item, answer["text"])
        elif call.item:
            outcomes.cancelled(call.item, sends=call.sends)


def metadata_of(thread: str) -> dict[str, Any]:
    """A thread's metadata, which a child inherits from its root."""
    return Thread.objects.filter(task=thread).values_list("metadata", flat=True).first() or {}


def wake_those_without_a_model() -> None:
    """Wake the threads that wait for a model, if one has since been configured."""
    if choice.provider():
        tasks.wake_across(Task.objects.waiting_in("model"))


class ServerHost:
    """The machine's `Host` for one slice: it answers the machine's questions, and carries out its result."""

    def __init__(self, slice: Slice) -> None:
        self.slice = slice
        self.task = task = slice.task
        self.requester = Requester(slice, lambda: self.started_with)
        self.halted = bool(task.halted_by)
        self.budget = Budget(
            Cost(task.budget_tokens, task.budget_usd_micros),
            Cost(task.spent_tokens, task.spent_usd_micros),
            Cost(task.reserved_tokens, task.reserved_usd_micros),
        )

    @cached_property
    def started_with(self) -> store.ThreadSettings:
        return store.settings_of(self.task.id)

    def check(self, call: OpenCall) -> CallCheck:
        check = self._check(call)
        asks = call.tool == "ask_person" or gate.before_send(call, check) is gate.Action.ASK_PERSON
        if asks and not check.error and tickets.is_at_open_item_limit(self.task.mission):
            return CallCheck(
                f"{tickets.MAX_OPEN_ITEMS} requests of this conversation wait for a person already. Wait for those."
            )
        return check

    def _check(self, call: OpenCall) -> CallCheck:
        if call.tool == FINAL_RESULT and (schema := self.started_with.output_schema) is not None:
            return CallCheck(self._check_result(schema, call))
        if check := own_tools.check(call, self.started_with.tools):
            return check
        if (agent := all_agents().get(self.started_with.agent or "")) and not agent.may_use(call.tool):
            return CallCheck(f"the agent {agent.name} no longer has the tool {call.tool}.")
        if not (tool := calls.find_tool(call.tool)):
            return CallCheck(calls.no_such_tool(call.tool))
        _, arguments, context = self._operation_fields(call)
        return calls.check(tool, arguments, context, call.resolution)

    def _check_result(self, schema: dict[str, Any], call: OpenCall) -> str | None:
        # A child is offered the tool only so that its prompt starts as its parent's does, and the cache serves both.
        if self.task.parent:
            return "only the first thread gives the result. Reply in words, which become your report."
        return timed_schemas.why_invalid(schema, json.loads(call.arguments))

    def prepare_request(self, state: State, unsaved: list[HistoryEntry]) -> Complete | Trouble | Block:
        return self.requester.prepare(state, unsaved, self.budget.limit.usd_micros is not None, self._subject)

    def _operation_fields(self, call: OpenCall) -> tuple[str, dict[str, Any], TaskCall]:
        """The tool's name, the arguments that run, and the `Call` that the tool is given."""
        task, approver = self.task, call.approval.by if call.approval else None
        started, approved = self.started_with, calls.approved_arguments(call.item) if call.approval else None
        metadata = json.loads(started.metadata)
        of_task: dict[str, Any] = {
            "subject": started.subject,
            "agent": started.agent,
            "task": task.id,
            "key": call.key,
            "is_resend": call.sends > 1,
        }
        context = TaskCall(call.id, task.id, approver, task.owner, metadata, approved_arguments=approved, **of_task)
        return call.tool, json.loads(call.to_run), context

    def _subject(self) -> Any:
        id = self.started_with.subject
        return id and wired.subjects.as_a_model_reads(id, self.task.owner)

    def write(self, result: StepResult) -> None:
        state, status = result.state, waits.status(result.state)
        store.append(state.id, result.entries)
        self.saved_state = store.saved_state(state, result.entries, self.task.saved_state)
        self.saved_state |= prompts.keep(state, result.effects, self.task.saved_state)
        for effect in result.effects:
            self._carry_out(effect)
        waiting_on = waits.waiting_on(state, self.task.halted_by)
        self.slice.save(status, self.saved_state, phase=state.blocked or "", waits=waiting_on)
        self._notify_webhook(state)

    def _carry_out(self, effect: e.Effect) -> None:
        slice, id = self.slice, self.task.id
        match effect:
            case e.RequestCompletion(key, request):
                self._meter(Cost(), request.prepared.most)
                names, is_lookup = (id, key, request.prepared.model), request.prepared.purpose == "probe"
                number = store.running_request(self.saved_state) if request.prepared.purpose == "turn" else 0
                operation = (
                    ModelLookup(*names) if is_lookup else Completion(*names, request.body, request.subject, number)
                )
                slice.start(operation, config().threads_timeout_s + GRACE_S)
            case e.Charge(cost, reserved):
                if self.budget.room == "reserved":
                    tasks.wake(Task.objects.waiting_in("room").filter(mission=self.task.mission))
                self._meter(cost, -reserved)
            case e.RunTool(call, check):
                calls.send(slice, calls.ToolRun(id, call.key, *self._operation_fields(call)), check)
            case e.EvaluateRule(call):
                evaluation = calls.CallEvaluation(
                    id, call.rule_key, *self._operation_fields(call), bool(call.rule_asks)
                )
                slice.start(evaluation, calls.EVALUATION_TIMEOUT_S)
            case e.FileItem(kind, call, check):
                about = {"tool": call.tool, "arguments": json.loads(call.arguments), **self._context(id)}
                calls.ask_person(kind, call_key(id, call.id), check, id=call.item, task_id=id, **about)
            case e.Halt(kind, detail):
                root = self.task.mission
                holder = halts.item_thread(kind, id, root, root_is_live=Task.objects.live().filter(id=root).exists())
                self.task.halted_by = stops.halt(root, kind, task_id=holder, detail=detail, **self._context(holder))
            case e.SetTimer(key, seconds):
                slice.set_timer(key, seconds)
            case e.CancelTimer(key):
                slice.cancel_timer(key)
            case e.Spawn():
                self._spawn(effect)
            case e.PostInput(thread, input):
                tasks.post(thread, *codec.dump_input(input))
            case e.Unsubscribe(call):
                subtasks.end_all_of(id, "The subscription was cancelled.", key_prefix=f"{call}-")
            case e.CloseChild(thread):
                actions.end(actions.locked(thread), "Its parent closed.", actor=SYSTEM)
            case _:
                assert_never(effect)

    def _meter(self, cost: Cost, reserved: Cost) -> None:
        """Add to what the tree has spent and reserved. A negative `reserved` releases a reservation."""
        self.budget = self.budget.settle(cost, -reserved)
        self.slice.spend.add(cost.tokens, cost.usd_micros, reserved.tokens, reserved.usd_micros or 0)

    def _spawn(self, spawn: e.Spawn) -> None:
        child, task = spawn.child, self.task
        tasks.start(child.id, KIND, task.owner, codec.dump_state(child), mission=task.mission, parent=task.id)
        inherited = Thread.objects.values(*INHERITED, "subject").get(task=task.id)
        Thread.objects.create(task_id=child.id, title=title_for(spawn.entries[-1].body["text"]), **inherited)
        store.append(child.id, spawn.entries)

    def _context(self, thread: str) -> dict[str, Any]:
        """The fields of a review item that describe its thread, as that is now."""
        first = HistoryRow.objects.filter(thread=thread, kind="words").select_related("thread").earliest("seq")
        saved_state = self.saved_state if thread == self.task.id else first.thread.task.saved_state
        context = {
            "title": first.thread.title,
            "request": excerpt(first.body["text"], MAX_CONTEXT_BYTES),
            "last_words": excerpt(store.reply_of(thread, saved_state), MAX_CONTEXT_BYTES),
            "spent": asdict(self.budget.spent),
            "budget": asdict(self.budget.limit),
        }
        return {"thread": thread, "context": context}

    def _notify_webhook(self, state: State) -> None:
        """Post that the thread has answered, gone idle or closed, if the operator has asked for that event."""
        if not (wanted := config().webhook_events):
            return
        # The task's `state` column cannot say what it was before, because any input makes that `ready`.
        task, before = self.task, codec.load_state(self.task.saved_state)
        has_answered = waits.is_answered(state) and not waits.is_answered(before)
        texts = {"thread.answered": "A thread has answered"} if has_answered else {}
        if (status := waits.status(state)) != waits.status(before):
            texts[f"thread.{status}"] = f"A thread is now {status}"
        for event in filter(wanted.__contains__, texts):
            data = {"thread": task.id, "parent": task.parent}
            webhook.notify(event, texts[event], f"/threads/{task.id}", data, about=task.id)
