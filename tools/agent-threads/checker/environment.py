"""Everything that can happen next: a slice, an outcome, a timer, a person, a sender, a stray input or a crash."""

import json
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import product

from checker.host import Host
from checker.rules import require
from checker.scenario import FORGERY, GRAPH, RESERVED, ROOT, TOOLS, USED, Scenario, ScriptedReply
from checker.slices import READER, Machine
from checker.states import InputRow, Item, Operation, Thread, Tree, row_of
from checker.strays import strays
from threads.machine import inputs as i, waits
from threads.machine.transcript import Failure, Reply, Usage
from toolbox.gate import Resolution

Move = tuple[str, Callable[[Host], None]]  # a line of a trace, and the transaction that it stands for


class Environment:
    """Lists the moves that a scenario allows from each state."""

    def __init__(self, scenario: Scenario, reached: set[str]) -> None:
        self.scenario, self.reached, self.machine = scenario, reached, Machine(reached)

    def start(self) -> Tree:
        s = self.scenario
        stored = self.machine.root(tuple(sent.subscription for sent in s.sent if isinstance(sent, i.Event)))
        root = Thread(ROOT, ROOT, None, stored, awake=True)
        return Tree((root,), s.budget, s.crashes, s.strays, s.closes, s.mishaps)

    def moves(self, tree: Tree) -> Iterator[Move]:
        """Yield every move that is possible from this state."""
        for thread in tree.threads:
            if thread.stored:
                yield from self._of_thread(tree, thread)
        if tree.halt:
            for verb, approves in (("approves", True), ("rejects", False)):
                yield f"a person {verb} the {tree.halt.kind} item", partial(self._decide_halt, approves)
        if not self.scenario.delays_slices and any(
            operation.lost for thread in tree.threads for operation in thread.operations
        ):
            yield "the lost operations are noticed", _notice_lost_operations
        if tree.crashes:
            yield from self._crashes(tree)

    def _of_thread(self, tree: Tree, thread: Thread) -> Iterator[Move]:
        id, name, ledger = thread.id, thread.name, thread.stored.ledger
        if thread.runnable:
            yield f"{name}: a slice commits", lambda host: host.run(id)
        for operation in thread.operations:
            for what, row, billed, mishap in self._outcomes(tree, thread, operation):
                yield f"{name}: {what}", partial(self._finish, id, operation, row, billed, mishap)
        for row in thread.queue:
            if not row.due:
                yield f"{name}: a timer falls due", partial(self._fire_timer, id, row)
        for item in thread.items:
            for choice in self.scenario.decisions:
                if row := _decision(item, choice):
                    yield f"{name}: its {item.kind} is decided: {choice}", partial(self._decide, id, item, row)
        if id == ROOT and (self.scenario.arrives_early or ledger.open):
            for sent in self.scenario.sent:
                yield f"{name}: is sent {type(sent).__name__.lower()} {sent.id}", partial(self._send, sent)
        if tree.strays:
            for what, input in strays(ledger, tree.strays):
                yield f"{name}: gets {what}", partial(self._stray, id, what, input)
        if tree.closes:
            yield f"{name}: is closed from outside", partial(self._close, id)

    def _outcomes(self, tree: Tree, thread: Thread, operation: Operation) -> Iterator[tuple[str, InputRow, int, bool]]:
        """Yield each way that an operation can end: a label, an input, the tokens billed, and if it is a mishap."""
        key, what = operation.key, operation.what
        if operation.lost:
            if self.scenario.delays_slices:
                yield f"its lost {what} is noticed", _cut_off(key, "crash"), 0, False
            return
        mishaps = self.scenario.mishap_kinds if tree.mishaps else ()
        if "deadline" in mishaps:
            yield f"its {what} passes its deadline", _cut_off(key, "deadline"), 0 if operation.call else RESERVED, True
        if what in ("rule", "resolution"):
            yield "the rule asks for a person", row_of(i.RuleAnswered(key, True, Resolution())), 0, False
            if what == "rule":
                yield "the rule lets the call go", row_of(i.RuleAnswered(key, asks=False)), 0, False
            return
        if operation.call:
            yield f"{what} returns", _result(key), 0, False
            return
        turns, script = thread.stored.ledger.turns, self.scenario.scripts.get(thread.name, ())
        if self.scenario.answers and turns >= self.scenario.answers:
            return
        for reply in script[turns] if what == "turn" and turns < len(script) else (ScriptedReply(),):
            # A full window is a count far above any budget here, so only scenarios without a budget have one.
            used = READER.compaction_threshold if reply.full else USED
            text = "A summary." if what == "summary" else f"{thread.name} says: {FORGERY}"
            yield f"the model answers a {what} with {reply}", _replied(key, text, reply, used), used, False
            if "no usage" in mishaps:
                yield f"the model answers with {reply} and no usage", _replied(key, text, reply, None), RESERVED, True
        for kind in mishaps:
            if kind in ("busy", "refused", "overflow"):
                yield f"the provider fails: {kind}", row_of(i.Failed(key, Failure(kind, "No."))), 0, True
        if "fallback" in mishaps:
            handled = i.Failed(key, Failure("cut_off", "No."), host_retries=True)
            yield "the answer is cut off, and another model is tried", row_of(handled), RESERVED, True

    def _arrive(self, host: Host, id: str, row: InputRow) -> None:
        host.post(id, row)
        if not self.scenario.delays_slices:
            host.run(id)

    def _finish(self, id: str, operation: Operation, row: InputRow, billed: int, mishap: bool, host: Host) -> None:
        host.update(id, operations=tuple(other for other in host.threads[id].operations if other != operation))
        host.mishaps -= mishap
        # A count that fills the window only triggers a compaction, so no reservation has to cover it.
        host.billed += min(billed, RESERVED)
        if operation.call and not operation.lost:
            _take_effect(host, operation)
        self._arrive(host, id, row)

    def _fire_timer(self, id: str, timer: InputRow, host: Host) -> None:
        host.update(id, queue=tuple(row._replace(due=True) if row == timer else row for row in host.threads[id].queue))
        if not self.scenario.delays_slices:
            host.run(id)

    def _decide(self, id: str, item: Item, row: InputRow, host: Host) -> None:
        host.update(id, items=tuple(other for other in host.threads[id].items if other != item))
        self._arrive(host, id, row)

    def _decide_halt(self, approves: bool, host: Host) -> None:
        self.reached.add(f"a {host.halt.kind} item {'approved' if approves else 'rejected'}")
        host.decide_halt(approves, self.scenario.budget or 0)

    def _send(self, sent: i.Words | i.Event, host: Host) -> None:
        root = host.threads[ROOT]
        if sent.id in host.accepted:
            self.reached.add("a repeated id")
        elif not waits.refusal(root.stored.state, sent, len(root.queue)):
            if any(call.phase == "waiting" for call in root.stored.ledger.calls):
                self.reached.add(f"approval-shaped {type(sent).__name__.lower()} beside a waiting call")
            host.accepted |= {sent.id}
            self._arrive(host, ROOT, row_of(sent))

    def _stray(self, id: str, what: str, input: i.Queued, host: Host) -> None:
        self.reached.add(what)
        host.strays -= 1
        self._arrive(host, id, row_of(input))

    def _close(self, id: str, host: Host) -> None:
        cascades = any(thread.parent == id and thread.stored for thread in host.threads.values())
        self.reached.add("a close that cascades" if cascades else "a close from outside")
        host.closes -= 1
        host.close(id)

    def _crashes(self, tree: Tree) -> Iterator[Move]:
        """Yield each crash, which kills every running operation.

        A call dies before or after its effect, and a completion in the worst case, after the provider saw it. A slice
        that has not committed is dropped, so with no operation running a crash leaves the state as it is.
        """
        running = [
            (thread, operation) for thread in tree.threads for operation in thread.operations if not operation.lost
        ]
        if not running:
            return
        for sent in product(*((False, True) if operation.call else (True,) for _, operation in running)):
            fates = [(thread, operation, was_sent) for (thread, operation), was_sent in zip(running, sent, strict=True)]
            moments = (f"{'after' if was_sent else 'before'} {t.name}'s {op.what} left" for t, op, was_sent in fates)
            yield f"a crash, {' and '.join(moments)}", partial(self._crash, fates)

    def _crash(self, fates: list[tuple[Thread, Operation, bool]], host: Host) -> None:
        host.crashes -= 1
        if any(thread.runnable for thread in host.threads.values()):
            self.reached.add("a crash before a commit")
        for thread, operation, was_sent in fates:
            host.update(thread.id, operations=tuple(each._replace(lost=True) for each in thread.operations))
            if not was_sent:
                self.reached.add("a crash between a commit and its effects")
            elif operation.what == "rule":
                self.reached.add("a crash during a rule")
            elif operation.call:
                self.reached.add("a crash between a tool's effect and its result")
                _take_effect(host, operation)
            else:
                self.reached.add("a crash during a completion")
                host.billed += RESERVED


def _notice_lost_operations(host: Host) -> None:
    affected = [thread for thread in host.threads.values() if any(operation.lost for operation in thread.operations)]
    for thread in affected:
        host.update(thread.id, operations=tuple(operation for operation in thread.operations if not operation.lost))
        for operation in thread.operations:
            if operation.lost:
                host.post(thread.id, _cut_off(operation.key, "crash"))
    for thread in affected:
        if host.threads[thread.id].stored:
            host.run(thread.id)


def _take_effect(host: Host, operation: Operation) -> None:
    if operation.what in TOOLS and not TOOLS[operation.what].repeatable:
        require(operation.call not in host.ran, "unsafe", f"{operation.what} ran twice")
        host.ran |= {operation.call}


@cache
def _cut_off(key: str, reason: str) -> InputRow:
    return row_of(i.CutOff(key, reason))


@cache
def _result(key: str) -> InputRow:
    return row_of(i.Result(key, f"<result {key}> {FORGERY}"))


@cache
def _replied(key: str, text: str, reply: ScriptedReply, used: int | None) -> InputRow:
    return row_of(i.Replied(key, Reply(text, reply.calls, Usage(used, 0) if used else None), 0, "model", GRAPH))


@cache
def _decision(item: Item, choice: str) -> InputRow | None:
    decision, mark = partial(i.Decision, item.id, item.kind, by="ada"), f"<{choice} {item.id}>"
    if choice == "reject":
        return row_of(decision("rejected", text=mark))
    if choice == "expire":
        return row_of(decision("expired", by="system"))
    if item.kind == "question":
        return row_of(decision("answered", text=mark)) if choice == "approve" else None
    if choice == "edit":
        return row_of(decision("approved", arguments={"edited": True}, edited=True))
    return row_of(decision("approved", arguments=json.loads(item.about), result=mark if choice == "apply" else None))
