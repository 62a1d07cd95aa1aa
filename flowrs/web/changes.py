"""One listener in each web process hears what any process has changed, and wakes whoever waits for it."""

import asyncio
import logging
import threading
import time
from collections import defaultdict
from contextlib import closing, suppress

from channels.layers import get_channel_layer
from django.db import Error

from flowrs import doorbell

POLL_S = 3  # behind a bell that was lost
COALESCE_S = 0.2
PAGES = "pages"  # the Channels group of every open page
EVERYTHING = "*"

log = logging.getLogger(__name__)


class Changes:
    def __init__(self) -> None:
        self._waiting: defaultdict[str, set[asyncio.Event]] = defaultdict(set)
        self._recent: dict[str, float] = {}
        self._untold: set[str] = set()
        self._news = asyncio.Event()
        self._teller: asyncio.Task[None] | None = None

    def listen(self) -> None:
        if not self._teller:
            self._teller = asyncio.create_task(self._tell_pages())
            threading.Thread(target=self._listen, args=[asyncio.get_running_loop()], name="bell", daemon=True).start()

    async def wait(self, subject: str, since: float, seconds: float) -> None:
        """Return when the subject may have changed after `since`, and within `seconds`."""
        self.listen()
        if self._recent.get(subject, 0) > since:
            return
        changed = asyncio.Event()
        self._waiting[subject].add(changed)
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), min(seconds, POLL_S))
        finally:
            self._waiting[subject].discard(changed)
            if not self._waiting[subject]:
                del self._waiting[subject]

    async def _tell_pages(self) -> None:
        """At once after a quiet spell, and then a few times a second however much changes."""
        while True:
            await self._news.wait()
            self._news.clear()
            subjects, self._untold = list(self._untold), set()
            await get_channel_layer().group_send(PAGES, {"type": "changed", "subjects": subjects})
            await asyncio.sleep(COALESCE_S)

    def _listen(self, loop: asyncio.AbstractEventLoop) -> None:
        while True:
            try:
                with closing(doorbell.listen("change")) as listener:
                    loop.call_soon_threadsafe(lambda: self._heard([*self._waiting, EVERYTHING]))
                    while True:
                        if subjects := listener.wait(60):
                            loop.call_soon_threadsafe(self._heard, subjects)
            except (Error, OSError) as error:
                log.warning("Cannot listen for changes: %s", error)
                time.sleep(POLL_S)

    def _heard(self, subjects: list[str]) -> None:
        now = time.monotonic()
        self._untold.update(subjects)
        self._news.set()
        for subject in subjects:
            self._recent.pop(subject, None)
            self._recent[subject] = now
            for changed in self._waiting.get(subject, ()):
                changed.set()
        while self._recent and self._recent[oldest := next(iter(self._recent))] < now - POLL_S:
            del self._recent[oldest]


changes = Changes()
