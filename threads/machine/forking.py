"""How a fork begins: with a history, and with no call, approval, child or subscription."""

from threads.machine.change import Change
from threads.machine.state import Entry, State

NOT_CARRIED = (
    "Error: this thread was forked while this call was open, so it has no result here. It may have run in the "
    "original thread. Check before you repeat it."
)
ALONE = "This thread is a fork. It has no parent, and no child or subscription from above will reach it."


def fork(original: State, thread: str, history: list[Entry], by: str) -> Change:
    """`history` is the original's up to the fork, its inherited entries included."""
    completions = [entry for entry in history if entry.kind == "completion"]
    summaries = [entry for entry in history if entry.kind == "compaction"]
    seen = completions[-1].body["saw"] if completions else 0
    state = State(
        thread,
        firsts=original.firsts,
        seq=history[-1].seq,
        through=summaries[-1].body["through"] if summaries else 0,
        seen=seen,
        unread=any(entry.seq > seen and entry.kind in ("words", "result", "event") for entry in history),
    )
    change = Change(state)
    answered = {entry.body["call"] for entry in history if entry.kind == "result"}
    for entry in completions:
        for call in (call for call in entry.body["calls"] if call["id"] not in answered):
            late = {"late": True, "arguments": call["arguments"]} if entry.seq <= max(seen, state.through) else {}
            change.record("result", "system", call=call["id"], tool=call["tool"], text=NOT_CARRIED, **late)
            change.set(unread=True)
    change.record("note", by, text=ALONE, for_model=True, forked_from=original.id, forked_at=state.seq)
    return change
