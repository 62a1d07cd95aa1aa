"""The observer of a whole tree: what must hold in every state, and which situations a state shows."""

from checker.host import unbilled
from checker.rules import Violation, require
from checker.scenario import RESERVED, Scenario
from checker.states import Thread, Tree, row_of
from threads.machine.inputs import Timer

TOGETHER = "two open calls, two live children, two crashes and a compaction at once"


def check(tree: Tree) -> None:
    """Raise `Violation` if this state breaks a rule."""
    live = {thread.id: thread for thread in tree.threads if thread.stored}
    billable = tree.billed + sum(unbilled(operation) for thread in live.values() for operation in thread.operations)
    if tree.spent + tree.reserved < billable:
        raise Violation("spend", f"the provider saw {billable - tree.spent - tree.reserved} more than is recorded")
    out = sum(bool(thread.stored.ledger.request) for thread in live.values())
    require(
        tree.reserved == out * RESERVED, "spend", "the reservations are not those of the completions that are in flight"
    )
    require(tree.budget is None or billable < tree.budget + RESERVED, "overshoot", "the provider saw more than that")
    for thread in live.values():
        require(not thread.parent or thread.parent in live, "closed", "a child outlives its parent")
        if not thread.runnable and (cause := _why_stuck(tree, thread, live)):
            raise Violation("stuck", f"{thread.name} {cause}")


def _why_stuck(tree: Tree, thread: Thread, live: dict[str, Thread]) -> str | None:
    """Say what a thread waits on that can never come, or return None.

    A wait on a child or on a reservation passes, because the thread at its other end is checked too.
    """
    ledger = thread.stored.ledger
    keys = [operation.key for operation in thread.operations]
    calls = ledger.open
    for call in calls:
        if call.phase == "waiting":
            can_come = any(item.id == call.item for item in thread.items)
        elif call.phase == "out":
            can_come = call.keys[-1] in keys
        elif call.phase == "evaluating":
            can_come = call.rule_key in keys
        elif call.phase == "sleeping":
            can_come = row_of(Timer(call.id), due=False) in thread.queue
        else:
            can_come = bool(tree.halt) or (call.tool == "sleep_until_event_or_input" and not ledger.has_unread)
        if not can_come:
            return f"has a {call.tool} call that is {call.phase}, and that nothing will move"
    if any(child not in live for child in ledger.children):
        return "waits on a child that has ended"
    if ledger.request:
        return None if ledger.request[0] in keys else "waits on a completion that is not out"
    if ledger.backoff:
        return None if thread.queue else "backs off with no timer"
    if ledger.has_unread:
        held = tree.halt or (tree.budget is not None and tree.reserved)
        return None if held else "has something unread, and will not ask the model"
    if thread.parent and not (calls or ledger.children or tree.halt):
        return "is a child with nothing to do, and has not ended"
    return None


def note_situations(tree: Tree, scenario: Scenario, reached: set[str]) -> None:
    """Add the situations that this state shows to `reached`."""
    crashed_twice = scenario.crashes - tree.crashes >= 2
    if crashed_twice:
        reached.add("two crashes")
    if tree.halt:
        reached.add(f"a {tree.halt.kind} item")
    if tree.budget is not None and tree.spent > tree.budget:
        reached.add("an overshoot")
    for thread in tree.threads:
        if not thread.stored:
            continue
        ledger = thread.stored.ledger
        calls = ledger.open
        children = sum(other.parent == thread.id and bool(other.stored) for other in tree.threads)
        if len(calls) >= 2:
            reached.add("two open calls")
        if children >= 2:
            reached.add("two live children")
        if children and thread.parent:
            reached.add("a grandchild")
        if ledger.summaries:
            reached.add("a compaction")
        if len(calls) >= 2 and children >= 2 and crashed_twice and ledger.summaries:
            reached.add(TOGETHER)
        if thread.stored.state.blocked == "room":
            reached.add("a thread held back by reservations")
        if tree.halt and not thread.runnable and any(call.phase == "approved" for call in calls):
            reached.add("an approved call held by the budget")
