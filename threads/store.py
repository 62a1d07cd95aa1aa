"""The statements that a thread's slice runs, in SQL that SQLite and PostgreSQL both run."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

from pydantic_core import from_json

from flowrs import clock, sql
from flowrs.text import to_json
from threads.machine import codec
from threads.machine.state import Entry, State
from threads.models import Setup

ROWS_IN_AN_INSERT = 100


class Frozen(NamedTuple):
    """What a thread was started with."""

    system: str
    tools: list[dict[str, Any]]
    graph: str | None


def frozen(thread: str) -> Frozen:
    statement = "SELECT setup_id, instructions, graph_id FROM threads_thread WHERE task_id = %s"
    ((digest, instructions, graph),) = sql.rows(statement, thread)
    setup = _setup(digest)
    return Frozen(f"{setup.system}\n\n{instructions}" if instructions else setup.system, setup.tools, graph)


@lru_cache(maxsize=256)
def _setup(digest: str) -> Setup:
    return Setup.objects.get(digest=digest)


def append(thread: str, entries: Sequence[Entry]) -> None:
    now = clock.now()
    for start in range(0, len(entries), ROWS_IN_AN_INSERT):
        batch = entries[start : start + ROWS_IN_AN_INSERT]
        rows = ", ".join([f"({sql.marks(6)})"] * len(batch))
        values = (value for e in batch for value in (thread, e.seq, now, e.kind, e.by, to_json(e.body)))
        sql.run(f'INSERT INTO threads_entry (thread_id, seq, at, kind, "by", body) VALUES {rows}', *values)


def memory(state: State, entries: Sequence[Entry], before: dict[str, Any]) -> dict[str, Any]:
    """The task's memory: the state, and under `said` the entry that has its model's latest words."""
    said = (entry.seq for entry in reversed(entries) if entry.kind == "completion" and entry.body["text"].strip())
    return codec.dump_state(state) | {"said": next(said, before.get("said", 0))}


def to_be_read(state: State) -> list[Entry]:
    """The first words, and what follows the last summary, from the thread's own rows and its ancestors'."""
    firsts = [(first - 1, first) for first in state.firsts if first <= state.through]
    return _entries(state, [*firsts, (state.through, state.seq)])


def history(state: State, last: int) -> list[Entry]:
    return _entries(state, [(0, last)])


def copy(state: State, last: int, to: str) -> None:
    for stretch in _stretches(state, 0, last):
        columns = 'seq, at, kind, "by", body'
        sql.run(f"INSERT INTO threads_entry (thread_id, {columns}) SELECT %s, {columns} {_STRETCH}", to, *stretch)


_STRETCH = "FROM threads_entry WHERE thread_id = %s AND seq > %s AND seq <= %s"


def _stretches(state: State, after: int, last: int) -> Iterator[tuple[str, int, int]]:
    """Whose rows those entries are."""
    for thread, end in (*state.lineage, (state.id, state.seq)):
        if after < (end := min(end, last)):
            yield thread, after, end
            after = end


def _entries(state: State, spans: list[tuple[int, int]]) -> list[Entry]:
    if not (stretches := [each for span in spans for each in _stretches(state, *span)]):
        return []
    statement = " UNION ALL ".join([f'SELECT seq, kind, "by", body {_STRETCH}'] * len(stretches))
    rows = sql.rows(f"{statement} ORDER BY 1", *chain(*stretches))
    return [Entry(seq, kind, by, from_json(body)) for seq, kind, by, body in rows]


def erase_some(thread: str, count: int) -> bool:
    """True when no entry is left."""
    some = "SELECT seq FROM threads_entry WHERE thread_id = %s LIMIT %s"
    return sql.run(f"DELETE FROM threads_entry WHERE thread_id = %s AND seq IN ({some})", thread, thread, count) < count
