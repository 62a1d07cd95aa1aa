"""The SQL of a thread's slices and of reading one over the API. SQLite and PostgreSQL both run it."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import chain, product
from typing import Any, NamedTuple

from pydantic_core import from_json

from flowrs.core import build, clock, sql
from flowrs.core.text import to_json
from journal import retention
from journal.models import Worker
from threads.machine import codec, waits
from threads.machine.state import HistoryEntry, State
from threads.models import AgentSnapshot, Thread

ROWS_IN_AN_INSERT = 100
LATEST_REPLY = "said"  # in a thread's saved state, the key of the seq of its model's latest words


class ThreadSettings(NamedTuple):
    """What a thread was started with."""

    system: str
    tools: list[dict[str, Any]]
    subject: str | None
    metadata: str  # JSON
    agent: str | None
    models: list[str]
    output_schema: dict[str, Any] | None


def settings_of(thread: str) -> ThreadSettings:
    columns = "snapshot_id, instructions, subject, metadata, agent, model_names, output_schema"
    statement = f"SELECT {columns} FROM threads_thread WHERE task_id = %s"
    ((digest, instructions, subject, metadata, agent, models, schema),) = sql.rows(statement, thread)
    snapshot = _snapshot(digest)
    system = f"{snapshot.system}\n\n{instructions}" if instructions else snapshot.system
    return ThreadSettings(
        system, snapshot.tools, subject, metadata, agent, from_json(models), schema and from_json(schema)
    )


@lru_cache(maxsize=256)
def _snapshot(digest: str) -> AgentSnapshot:
    return AgentSnapshot.objects.get(digest=digest)


def append(thread: str, entries: Sequence[HistoryEntry]) -> None:
    now = clock.now()
    for start in range(0, len(entries), ROWS_IN_AN_INSERT):
        batch = entries[start : start + ROWS_IN_AN_INSERT]
        rows = ", ".join([f"({sql.marks(6)})"] * len(batch))
        values = (value for e in batch for value in (thread, e.seq, now, e.kind, e.by, to_json(e.body)))
        sql.run(f'INSERT INTO threads_entry (thread_id, seq, at, kind, "by", body) VALUES {rows}', *values)
    if entries:
        sql.run("INSERT INTO threads_searchmark (thread_id, seq) VALUES (%s, %s)", thread, entries[-1].seq)


def saved_state(state: State, entries: Sequence[HistoryEntry], before: dict[str, Any]) -> dict[str, Any]:
    """What the task stores: the machine's state, and where its latest reply is."""
    replies = (entry.seq for entry in reversed(entries) if entry.kind == "completion" and entry.body["text"].strip())
    return codec.dump_state(state) | {LATEST_REPLY: next(replies, before.get(LATEST_REPLY, 0))}


def entries_for_prompt(state: State) -> list[HistoryEntry]:
    """The first words, and what follows the last summary, from the thread's own rows and its ancestors'."""
    first_words = [(seq - 1, seq) for seq in state.first_word_seqs if seq <= state.summarised_through]
    return _entries(state, [*first_words, (state.summarised_through, state.seq)])


def history(state: State, last: int) -> list[HistoryEntry]:
    return _entries(state, [(0, last)])


def copy_history(state: State, last: int, to: str) -> None:
    for each_range in _ranges(state, 0, last):
        columns = 'seq, at, kind, "by", body'
        sql.run(f"INSERT INTO threads_entry (thread_id, {columns}) SELECT %s, {columns} {_RANGE}", to, *each_range)


def copy_attachments(state: State, digests: Sequence[str], to: str) -> None:
    columns, threads = "sha256, name, media_type, size, data", [*dict(state.lineage), state.id]
    for thread, digest in product(threads, digests):
        copied = f"SELECT %s, {columns} FROM threads_attachment WHERE thread_id = %s AND sha256 = %s"
        sql.run(
            f"INSERT INTO threads_attachment (thread_id, {columns}) {copied} ON CONFLICT DO NOTHING", to, thread, digest
        )


def copy_requests(thread: str, before: int, to: str) -> None:
    columns = "number, through, kept, rest, since"
    copied = f"SELECT %s, {columns} FROM threads_sentrequest WHERE thread_id = %s AND through < %s"
    sql.run(f"INSERT INTO threads_sentrequest (thread_id, {columns}) {copied}", to, thread, before)


def insert_request(thread: str, number: int, through: int, kept: int, rest: bytes, since: int) -> None:
    into = "threads_sentrequest (thread_id, number, through, kept, rest, since)"
    sql.run(f"INSERT INTO {into} VALUES ({sql.marks(6)})", thread, number, through, kept, rest, since)


def stored_bodies(thread: str, after: int, last: int) -> list[str]:
    """The JSON of the thread's entries in that range, without any that it inherits."""
    return [body for (body,) in sql.rows(f"SELECT body {_RANGE} ORDER BY seq", thread, after, last)]


def failing_models() -> list[str]:
    return [model for (model,) in sql.rows("SELECT model FROM threads_outage")]


_RANGE = "FROM threads_entry WHERE thread_id = %s AND seq > %s AND seq <= %s"


def _ranges(state: State, after: int, last: int) -> Iterator[tuple[str, int, int]]:
    """Split a range of entries by the thread that stores them, since a child's first entries are its ancestors'."""
    for thread, end in (*state.lineage, (state.id, state.seq)):
        if after < (end := min(end, last)):
            yield thread, after, end
            after = end


def _entries(state: State, spans: list[tuple[int, int]]) -> list[HistoryEntry]:
    if not (ranges := [each for span in spans for each in _ranges(state, *span)]):
        return []
    statement = " UNION ALL ".join([f'SELECT seq, kind, "by", body {_RANGE}'] * len(ranges))
    rows = sql.rows(f"{statement} ORDER BY 1", *chain(*ranges))
    return [HistoryEntry(seq, kind, by, from_json(body)) for seq, kind, by, body in rows]


def erase_some(thread: str, count: int) -> bool:
    """Delete up to `count` entries, requests or attachments, and return whether none is left."""
    for table, key in (("threads_sentrequest", "number"), ("threads_attachment", "sha256"), ("threads_entry", "seq")):
        some = f"SELECT {key} FROM {table} WHERE thread_id = %s LIMIT %s"
        if sql.run(f"DELETE FROM {table} WHERE thread_id = %s AND {key} IN ({some})", thread, thread, count) == count:
            return False
    return True


def insert(thread: Thread) -> None:
    sql.run(
        "INSERT INTO threads_thread (task_id, snapshot_id, subject, instructions, title, metadata, key, "
        f"request_digest, agent, model_names, output_schema) VALUES ({sql.marks(11)})",
        *(thread.task_id, thread.snapshot_id, thread.subject, thread.instructions, thread.title),
        *(to_json(thread.metadata), thread.key, thread.request_digest, thread.agent, to_json(thread.model_names)),
        None if thread.output_schema is None else to_json(thread.output_schema),
    )


def has_snapshot(digest: str) -> bool:
    return bool(sql.rows("SELECT 1 FROM threads_agentsnapshot WHERE digest = %s", digest))


class Summary(NamedTuple):
    """A thread as the API shows it, from its own row, its task's and its mission's."""

    id: str
    owner: str
    parent: str | None
    title: str
    subject: str | None
    agent: str | None
    has_queued_words: bool  # read with its state, or a slice in between would take them out of sight
    state: str  # `held` where no worker has its build
    spent: dict[str, int | None]
    budget: dict[str, int | None]
    created_at: datetime
    ended_at: datetime | None
    expires_at: datetime | None
    metadata: dict[str, Any]
    waits: list[dict[str, str]]
    saved_state: dict[str, Any]
    models: list[str]


def summaries(ids: Sequence[str]) -> Iterator[Summary]:
    """Those of the threads that can still be read, newest first."""
    for row in sql.rows(
        "SELECT t.id, t.owner, t.parent_id, h.title, h.subject, t.state, t.build, m.spent_tokens, m.spent_usd_micros, "
        "m.budget_tokens, m.budget_usd_micros, t.created_at, t.ended_at, t.erase_at, m.moved_at, h.metadata, t.waits, "
        "t.saved_state, h.model_names, t.kept_with_tree, m.is_sensitive, h.agent, "
        "EXISTS (SELECT 1 FROM journal_input i "
        "WHERE i.task_id = t.id AND i.body IS NOT NULL AND i.kind = 'words') FROM journal_task t "
        "JOIN threads_thread h ON h.task_id = t.id JOIN journal_mission m ON m.id = t.mission_id "
        f"WHERE t.id IN ({sql.marks(len(ids)) or 'NULL'}) ORDER BY t.created_at DESC, t.id DESC",
        *ids,
    ):
        (state, its_build), amounts = row[5:7], (row[7:9], row[9:11])
        created_at, ended_at, erase_at, moved_at = (at and clock.aware(at) for at in row[11:15])
        *stored, kept_with_tree, is_sensitive, agent, queued = row[15:]
        if retention.is_due(ended_at, erase_at, kept_with_tree):
            continue
        of_tree = retention.tree_expiry(moved_at, is_sensitive)
        is_held = not ended_at and its_build != build.current() and its_build not in Worker.objects.builds()
        spent, budget = ({"tokens": tokens, "usd_micros": usd_micros} for tokens, usd_micros in amounts)
        times = created_at, ended_at, retention.task_expiry(ended_at, erase_at, kept_with_tree, of_tree)
        yield Summary._make(
            (
                *row[:5],
                agent,
                bool(queued),
                "held" if is_held else state,
                spent,
                budget,
                *times,
                *map(from_json, stored),
            )
        )


def running_request(saved_state: dict[str, Any]) -> int:
    """The number of the request that is in flight, or 0. A held thread's state may be in another build's format."""
    return int(saved_state.get("asks", 0)) if saved_state.get("request") else 0


def is_answered(thread: Summary) -> bool:
    is_readable = thread.saved_state["format"] == codec.FORMAT
    return is_readable and not thread.has_queued_words and waits.is_answered(codec.load_state(thread.saved_state))


def children_of(thread: str) -> list[str]:
    statement = "SELECT id FROM journal_task WHERE parent_id = %s AND erased_at IS NULL ORDER BY created_at"
    return [id for (id,) in sql.rows(statement, thread)]


def reply_of(thread: str, saved_state: dict[str, Any]) -> str:
    """The model's latest words in a thread."""
    statement = "SELECT body FROM threads_entry WHERE thread_id = %s AND seq = %s"
    return "".join(from_json(body)["text"] for (body,) in sql.rows(statement, thread, saved_state.get(LATEST_REPLY, 0)))


def result_of(thread: Summary) -> dict[str, Any] | None:
    """The arguments of the model's latest `final_result` call, or None if later words have asked for a new one."""
    saved = thread.saved_state
    if thread.has_queued_words or saved.get("result_through", 0) < saved.get("latest_words", 0):
        return None
    statement, seq = "SELECT body FROM threads_entry WHERE thread_id = %s AND seq = %s", saved.get("result_seq")
    return next((from_json(body)["value"] for (body,) in sql.rows(statement, thread.id, seq)), None) if seq else None


def _is_readable(task: str) -> bool:
    for *times, kept_with_tree in sql.rows(
        "SELECT ended_at, erase_at, kept_with_tree FROM journal_task WHERE id = %s AND erased_at IS NULL", task
    ):
        ended_at, erase_at = (at and clock.aware(at) for at in times)
        return not retention.is_due(ended_at, erase_at, kept_with_tree)
    return False


def metadata_and_lineage(thread: str) -> tuple[str, list[tuple[str, int]]] | None:
    """A readable thread's metadata as JSON, and its readable ancestors, each with the last seq inherited from it."""
    statement = "SELECT metadata, saved_state FROM threads_thread JOIN journal_task ON id = task_id WHERE id = %s"
    for metadata, saved in sql.rows(statement, thread) if _is_readable(thread) else ():
        # Not loaded as a State, since a held thread's may be in another build's format.
        return metadata, [(id, end) for id, end in from_json(saved).get("lineage", ()) if _is_readable(id)]
    return None


def completion_with_call(thread: str, call: str) -> tuple[int, int] | None:
    """For the completion that made a call: the last seq that its prompt held, and its own."""
    where, seq = "thread_id = %s AND seq < %s AND kind = 'completion' AND body LIKE %s", 2**31 - 1
    statement = f"SELECT seq, body FROM threads_entry WHERE {where} ORDER BY seq DESC LIMIT 1"
    while found := sql.rows(statement, thread, seq, f"%{call}%"):  # a later completion may only mention it
        seq, body = found[0][0], from_json(found[0][1])
        if any(each["id"] == call for each in body["calls"]):
            return body["saw"], seq
    return None


def last_seq_at(thread: str, moment: datetime) -> int:
    statement = "SELECT seq FROM threads_entry WHERE thread_id = %s AND at <= %s ORDER BY seq DESC LIMIT 1"
    return next((seq for (seq,) in sql.rows(statement, thread, moment)), 0)


class MessageRow(NamedTuple):
    seq: int | None  # None, like `at`, for words that no slice has taken yet
    at: datetime | None
    kind: str
    by: str
    text: str
    attachments: list[dict[str, Any]]


def latest_messages(thread: str, seen_seq: int, most: int) -> tuple[list[MessageRow], int]:
    """A thread's last words and replies in order, and how many words are queued or have a seq beyond `seen`.

    It is one statement, so that words which a slice takes meanwhile are neither missed nor counted twice.
    """
    entries = "FROM threads_entry WHERE thread_id = %s AND"
    queued = "FROM journal_input WHERE task_id = %s AND body IS NOT NULL AND kind = 'words'"
    latest = f'SELECT 0 AS queued, seq, at, kind, "by", body {entries}'
    *rows, (_, late, *_) = sql.rows(
        f"SELECT * FROM ({latest} kind = 'words' ORDER BY seq DESC LIMIT %s) words UNION ALL "
        f"SELECT * FROM ({latest} kind = 'completion' AND body NOT LIKE %s ORDER BY seq DESC LIMIT %s) replies "
        f"UNION ALL SELECT 1, id, NULL, kind, '', body FROM (SELECT * {queued} ORDER BY id DESC LIMIT %s) inputs "
        f"UNION ALL SELECT 2, (SELECT COUNT(*) {entries} kind = 'words' AND seq > %s) + (SELECT COUNT(*) {queued}), "
        "NULL, '', '', '' ORDER BY 1, 2",
        *(thread, most, thread, '{"text":"",%', most, thread, most, thread, seen_seq, thread),
    )
    found = []
    for is_queued, seq, at, kind, by, text in rows:
        body = from_json(text)
        message = by or body["by"], body["text"], body.get("attachments", [])
        found.append(MessageRow(None if is_queued else seq, at and clock.aware(at), kind, *message))
    return found, late


def waits_of(thread: str, own: list[dict[str, str]]) -> list[dict[str, str]]:
    """A thread's own waits, and those of its calls to other servers that have come to wait for a person."""
    if not any(wait["kind"] == "tool" for wait in own):
        return own
    of_subtasks = sql.rows("SELECT waits FROM journal_task WHERE caller_id = %s AND ended_at IS NULL", thread)
    return [*own, *(wait for (waits,) in of_subtasks for wait in from_json(waits) if wait["kind"] == "person")]


def timer_due_at(thread: str, key: str) -> datetime | None:
    statement = "SELECT due_at FROM journal_input WHERE task_id = %s AND key = %s"
    return next((clock.aware(at) for (at,) in sql.rows(statement, thread, f"timer:{key}")), None)


def title_of(thread: str) -> str:
    return "".join(title for (title,) in sql.rows("SELECT title FROM threads_thread WHERE task_id = %s", thread))


def state_unless_running(thread: str) -> tuple[dict[str, Any], list[str]] | None:
    """The saved state and the models of a live thread that has no request out."""
    statement = "SELECT saved_state, model_names FROM journal_task JOIN threads_thread ON task_id = id WHERE id = %s"
    rows = sql.rows(f"{statement} AND ended_at IS NULL AND state <> 'running'", thread)
    return next(((from_json(saved), from_json(models)) for saved, models in rows), None)


def latest_failure(thread: str) -> str:
    """The note of the last completion that failed."""
    notes = "SELECT body FROM threads_entry WHERE thread_id = %s AND kind = 'note' AND body LIKE %s"
    rows = sql.rows(f"{notes} ORDER BY seq DESC LIMIT 1", thread, '%"failure":%')
    return "".join(from_json(body)["text"] for (body,) in rows)


def own_spend(thread: str) -> dict[str, int | None]:
    """The cost of the completions in a thread's own entries, less those that a fork copied."""
    costs: list[dict[str, Any]] = []
    statement = "SELECT body FROM threads_entry WHERE thread_id = %s AND kind IN ('completion', 'compaction', 'note')"
    for (text,) in sql.rows(f"{statement} ORDER BY seq", thread):
        if "forked_from" in (body := from_json(text)):
            costs.clear()
        elif "cost" in body:
            costs.append(body["cost"])
    micros = [cost["usd_micros"] for cost in costs]
    return {"tokens": sum(cost["tokens"] for cost in costs), "usd_micros": None if None in micros else sum(micros)}


def history_of(thread: Summary, after: int, most: int = 2**31) -> list[dict[str, Any]]:
    """Entries as the API shows them. They end where the summary does, so that the two agree."""
    statement = f'SELECT seq, at, kind, "by", body {_RANGE} ORDER BY seq LIMIT %s'
    return [
        {"seq": seq, "at": clock.iso(clock.aware(at)), "kind": kind, "by": by}
        | {name: value for name, value in from_json(body).items() if name not in ("opaque", "signer")}
        for seq, at, kind, by, body in sql.rows(statement, thread.id, after, thread.saved_state["seq"], most)
    ]
