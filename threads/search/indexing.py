"""Keeping the search index up to date. A slice only marks its thread, and the work is done here, later and in bulk."""

import json
import time
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from django.db import transaction

from flowrs.core import database
from threads.search import store, terms

TIME_LIMIT_S = 1.0
THREADS_IN_A_RUN = 5000
# What one transaction takes on, since slices wait for it on SQLite.
THREADS_PER_BATCH = 100
ENTRIES_PER_BATCH = 50
CHARACTERS_PER_BATCH = 25_000
TERMS_PER_BATCH = 10_000
LOCK = "search index"  # taken after a tree's lock, and keeps an indexer from adding to a thread that has been erased

# The fields of each kind of entry that are searched. An index must never hold what the thread's owner may not read.
SEARCHED = {
    "words": ("text", "attachments", "name"),
    "completion": ("text", "calls", "tool", "arguments"),
    "result": ("text",),
    "event": ("text", "event"),
    "decision": ("text", "arguments"),
}


class Update(NamedTuple):
    """What is to be added to the index for one thread."""

    thread: str
    source: store.Source
    terms: set[int]
    last_seq: int
    last_input: int
    characters: int
    has_more: bool


def update_index() -> bool:
    """Index what is new, for about `TIME_LIMIT_S` at most. Returns whether all that was there at the start is done."""
    stop, threads = time.monotonic() + TIME_LIMIT_S, deque(store.outdated(THREADS_IN_A_RUN))
    has_all = len(threads) < THREADS_IN_A_RUN
    while threads:
        threads.extend(_write(_read_a_batch(threads)))
        if time.monotonic() > stop:
            break
    return has_all and not threads


def erase_some(thread: str, count: int) -> bool:
    """Delete some of what the index has of a thread, and return whether none is left."""
    database.lock(LOCK)
    return store.erase_some(thread, count)


def start_again(thread: str, last_seq: int) -> None:
    """Have a thread indexed anew. A term does not say where it came from, so an old title's cannot be taken out."""
    while not erase_some(thread, TERMS_PER_BATCH):
        pass
    store.mark(thread, last_seq)


def _read_a_batch(threads: deque[str]) -> list[Update]:
    updates: list[Update] = []
    room = CHARACTERS_PER_BATCH
    while threads and room > 0 and len(updates) < THREADS_PER_BATCH:
        thread = threads.popleft()
        if source := store.source(thread):
            updates.append(_read(thread, source, room))
            room -= updates[-1].characters
        else:
            store.unmark(thread)
    return updates


def _read(thread: str, source: store.Source, room: int) -> Update:
    """Read a thread's queued words and then its entries, until they fill `room` characters."""
    last = {"input": source.last_input or 0, "seq": source.last_seq or 0}
    rows = [("input", *row) for row in store.queued_words(thread, last["input"])]
    rows += [("seq", *row) for row in store.entries(thread, last["seq"], ENTRIES_PER_BATCH)]
    texts: list[str] = []
    found, characters, has_more = set[int](), 0, len(rows) >= ENTRIES_PER_BATCH
    for counter, position, kind, body in rows:
        if characters >= room:
            has_more = True
            break
        texts += _texts_of_entry(kind, _parsed(body))
        last[counter], characters = position, characters + len(body)
    if source.last_seq is None:
        metadata = _parsed(source.metadata)
        texts += [thread, source.title, *_texts(metadata)]
        found = {terms.of_field("owner", source.owner)}
        found.update(terms.of_metadata(metadata) if isinstance(metadata, dict) else ())
        found.update([terms.of_field("agent", source.agent)] if source.agent else ())
    return Update(thread, source, found | terms.of_texts(texts), last["seq"], last["input"], characters, has_more)


@transaction.atomic
def _write(updates: list[Update]) -> list[str]:
    """Store the updates, and return the threads that have more to be read."""
    database.lock(LOCK)
    unfinished = []
    for update in sorted(updates, key=lambda update: update.source.created_at):
        if store.source(update.thread) != update.source:  # renamed, erased or indexed since it was read
            unfinished.append(update.thread)
            continue
        title, number = terms.folded(update.source.title), store.number_for(update.source.created_at)
        if document := store.save_document(update.thread, title, number, update.last_seq, update.last_input):
            store.add_terms(document, update.terms)
        if update.has_more:
            unfinished.append(update.thread)
        else:
            store.unmark(update.thread, update.last_seq)
    return unfinished


def _texts_of_entry(kind: str, body: Any) -> Iterator[str]:
    if not isinstance(body, dict):  # a damaged row must not stop the indexing of all the others
        return
    if unread := body.get("unread"):  # a note of what arrived as the thread closed
        yield from _texts_of_entry(unread["kind"], unread)
    for name in body.keys() & SEARCHED.get(kind, ()):
        if name in ("attachments", "calls"):
            for each in body[name]:
                yield from _texts_of_entry(kind, each)
        else:
            # A tool's result is often JSON, whose escapes would hide its words.
            yield from _texts(_parsed(body[name]) if kind == "result" else body[name])


def _texts(value: Any) -> Iterator[str]:
    """The names, strings and numbers in a JSON value."""
    pending = [value]
    while pending:
        if isinstance(value := pending.pop(), dict):
            pending += [*value, *value.values()]
        elif isinstance(value, list):
            pending += value
        elif value is not None:
            yield str(value)


def _parsed(text: str) -> Any:
    """The object or array that a text is the JSON of, or else the text."""
    try:
        return json.loads(text) if text.startswith(("{", "[")) else text
    except (ValueError, RecursionError):
        return text
