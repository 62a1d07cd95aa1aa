"""Following one thread: its new entries, its state whenever that changes, and the words that its model is writing.

Followers that are due at the same moment read in one go, and share what they read.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, TypeVar, cast

from flowrs.core.errors import not_found
from flowrs.core.web.changes import POLL_S, changes
from flowrs.core.web.handler import in_pool
from threads import store
from threads.drafts.receiving import ReceivedDraft, receiver

ENTRIES_PER_BATCH = 200
FOLLOWERS_PER_BATCH = 500
# A thread with more followers than this wakes them late, so that they take several changes at once.
CROWD, DELAY_FOR_EACH_S, MAX_DELAY_S = 10, 0.001, 0.5
WAITS_SHOWN_FROM_OTHER_ROWS = ("model", "tool", "child")

T = TypeVar("T")


class Update(NamedTuple):
    """A `completion` entry replaces the deltas before it. A `reset` withdraws them, when no such entry will."""

    kind: Literal["entry", "state", "delta", "reset"]
    data: dict[str, Any]


Batch = tuple[list[Update], bool]  # and whether more entries follow at once


class Reading:
    """One look at the journal for several viewers, in which each thing is read once.

    The threads are read first, so that no viewer is shown anything newer than the check of its credential.
    """

    def __init__(self, viewers: Sequence["Viewer"]) -> None:
        self.viewers = viewers
        self._threads = {each.id: each for each in store.summaries(list({viewer.id for viewer in viewers}))}
        self._read: dict[Hashable, Any] = {}

    def thread(self, id: str) -> store.Summary:
        if id not in self._threads:
            raise not_found("thread")
        return self._threads[id]

    def once(self, key: Hashable, read: Callable[[], T]) -> T:
        if key not in self._read:
            self._read[key] = read()
        return cast(T, self._read[key])


class Viewer(Protocol):
    """Who is reading, and what they may see. All of it runs on a web thread."""

    is_shared: ClassVar[bool]  # whether all viewers of this class that may see a thread see the same of it

    @property
    def id(self) -> str:
        """The thread's."""

    def thread(self, reading: Reading) -> store.Summary:
        """The thread as it is now. Raises ApiError once the credential has stopped working."""

    def entry(self, entry: dict[str, Any]) -> dict[str, Any] | None:
        """An entry as this viewer sees it, or None if it is hidden."""

    def state(self, thread: store.Summary) -> dict[str, Any]: ...


def _ends_a_request(entry: dict[str, Any]) -> bool:
    """Whether it is a completion, a summary or the note of a failure, which are the entries with a cost."""
    return "cost" in entry


class Follower:
    def __init__(self, viewer: Viewer, after: int, *, deltas: bool) -> None:
        self.viewer, self._after, self._wants_deltas = viewer, after, deltas
        self._state: dict[str, Any] | None = None
        self._settled: store.Summary | None = None  # while the thread equals this, it has nothing new
        self._running = 0  # the number of the request that was in flight at the last reading, or 0
        self._shown = 0  # how many characters of its draft have been given
        self.is_stale, self._has_ended = True, False
        self.woken = asyncio.Event()

    async def updates(self) -> AsyncGenerator[list[Update], None]:
        """Yield what is new, until the thread has closed. An empty list comes every few seconds while nothing is.

        Raises ApiError when the viewer may no longer read the thread. Close it with `contextlib.aclosing`.
        """
        with ExitStack() as stack:
            wake = partial(stack.enter_context(_followers.joined(self)).wake, self)
            draft = ReceivedDraft()
            if self._wants_deltas:
                draft = stack.enter_context(receiver.watching(self.viewer.id, wake))
            while True:
                self.woken.clear()
                if self.is_stale:
                    self.is_stale = False
                    updates, is_behind = await _followers.read(self)
                    yield updates
                    if is_behind:
                        self.is_stale = True
                        continue
                    if self._has_ended:
                        return
                if draft.request == self._running and (new := draft.text[self._shown :]):
                    self._shown += len(new)
                    yield [Update("delta", {"text": new})]
                await self.woken.wait()

    def read(self, reading: Reading) -> Batch:
        """The next entries and any new state."""
        viewer, thread = self.viewer, self.viewer.thread(reading)
        if thread == self._settled:
            return [], False
        view = type(viewer) if viewer.is_shared else self, thread.id  # so a customer never gets what staff have read
        read_entries = partial(store.history_of, thread, self._after, ENTRIES_PER_BATCH)
        entries = reading.once((view, self._after), read_entries)
        self._after, is_behind = entries[-1]["seq"] if entries else self._after, len(entries) == ENTRIES_PER_BATCH
        self._has_ended, running = thread.ended_at is not None, store.running_request(thread.saved_state)
        updates = []
        if self._shown and running != self._running:
            outcome = next((entry for entry in entries if _ends_a_request(entry)), None)
            if not (outcome and outcome["kind"] == "completion" and viewer.entry(outcome)):
                updates.append(Update("reset", {}))
            self._shown = 0
        self._running = running
        updates += [Update("entry", seen) for entry in entries if (seen := viewer.entry(entry))]
        if not is_behind and (state := reading.once((view, "state"), partial(viewer.state, thread))) != self._state:
            self._state = state
            updates.append(Update("state", state))
        needs_other_rows = any(wait["kind"] in WAITS_SHOWN_FROM_OTHER_ROWS for wait in thread.waits)
        self._settled = thread if viewer.is_shared and not (is_behind or needs_other_rows) else None
        return updates, is_behind


class _Audience:
    """The followers of one thread."""

    def __init__(self, thread: str) -> None:
        self.followers: set[Follower] = set()
        self._due: set[Follower] = set()
        self.watch = ExitStack()
        self.watch.enter_context(changes.watching(thread, self.changed))

    def changed(self) -> None:
        for follower in self.followers:
            follower.is_stale = True
            self.wake(follower)

    def wake(self, follower: Follower) -> None:
        if len(self.followers) <= CROWD:
            follower.woken.set()
            return
        if not self._due:
            delay = min(len(self.followers) * DELAY_FOR_EACH_S, MAX_DELAY_S)
            asyncio.get_running_loop().call_later(delay, self._wake_those_due)
        self._due.add(follower)

    def _wake_those_due(self) -> None:
        while self._due:
            self._due.pop().woken.set()


class _Followers:
    """All the followers in this process. It lives on the event loop."""

    def __init__(self) -> None:
        self._audiences: dict[str, _Audience] = {}
        self._waiting: list[tuple[Follower, asyncio.Future[Batch]]] = []
        self._reader: asyncio.Task[None] | None = None

    @contextmanager
    def joined(self, follower: Follower) -> Iterator[_Audience]:
        if not self._audiences:
            self._poller = asyncio.create_task(self._poll())
        if (thread := follower.viewer.id) not in self._audiences:
            self._audiences[thread] = _Audience(thread)
        (audience := self._audiences[thread]).followers.add(follower)
        try:
            yield audience
        finally:
            audience.followers.remove(follower)
            if not audience.followers:
                self._audiences.pop(thread).watch.close()
            if not self._audiences:
                self._poller.cancel()

    async def _poll(self) -> None:
        """Have all followers read now and then, since a credential ends with no notification, and one may be lost."""
        while True:
            await asyncio.sleep(POLL_S)
            for audience in self._audiences.values():
                audience.changed()

    def read(self, follower: Follower) -> asyncio.Future[Batch]:
        self._waiting.append((follower, batch := asyncio.get_running_loop().create_future()))
        if not self._reader or self._reader.done():
            self._reader = asyncio.create_task(self._read_for_those_waiting())
        return batch

    async def _read_for_those_waiting(self) -> None:
        while some := self._waiting[:FOLLOWERS_PER_BATCH]:
            del self._waiting[:FOLLOWERS_PER_BATCH]
            try:
                outcomes = await in_pool(partial(_read_together, [follower for follower, _ in some]))
            except Exception as error:
                outcomes = [error for _ in some]
            for (_, batch), outcome in zip(some, outcomes, strict=True):
                if batch.done():  # its client has left
                    continue
                if isinstance(outcome, Exception):
                    batch.set_exception(outcome)
                else:
                    batch.set_result(outcome)


def _read_together(followers: list[Follower]) -> list[Batch | Exception]:
    """Each follower's batch, or the error that ends it and no other."""
    reading, outcomes = Reading([follower.viewer for follower in followers]), list[Batch | Exception]()
    for follower in followers:
        try:
            outcomes.append(follower.read(reading))
        except Exception as error:
            outcomes.append(error)
    return outcomes


_followers = _Followers()
