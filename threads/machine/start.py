"""How a root thread and a child begin."""

from typing import Any

from flowrs.text import to_json
from threads.machine.change import Change
from threads.machine.state import OpenCall, Source, State


def root(thread: str, request: str, by: str, graph: Any = None, subscriptions: tuple[str, ...] = ()) -> Change:
    state = State(thread)
    sources = tuple(
        Source("subscription", name, state.mint(name), "subscribe", to_json({"name": name}), 0)
        for name in dict.fromkeys(subscriptions)
    )
    change = Change(State(thread, firsts=(1,), sources=sources, unread=True))
    body: dict[str, Any] = {"graph": graph} if graph else {}
    if sources:
        body["subscriptions"] = [{"name": source.name, "call": source.call} for source in sources]
    change.record("words", by, text=request, **body)
    return change


def child(parent: State, spawn: OpenCall, instructions: str) -> Change:
    """The child reads its parent's history up to here, in place, and its own answer to the spawning call."""
    thread = parent.mint(spawn.id, prefix="th")
    change = Change(
        State(
            thread,
            lineage=(*parent.lineage, (parent.id, parent.seq)),
            firsts=(*parent.firsts, parent.seq + 2),
            seq=parent.seq,
            through=parent.through,
            seen=parent.seen,
            gauge=parent.gauge,
            unread=True,
        )
    )
    text = (
        f"You are the child thread {thread}. The calls, children and subscriptions above are your parent's, "
        "and nothing from them will reach you. Your last reply becomes your report."
    )
    change.record("result", "system", call=spawn.id, tool=spawn.tool, text=text)
    change.record("words", parent.id, text=instructions, from_parent=True)
    return change
