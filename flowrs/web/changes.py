"""One listener in each web process hears what any process has changed, and wakes whoever waits for it."""

import asyncio
import logging
import threading
import time
from collections import defaultdict
from contextlib import closing, suppress

from django.db import Error

from flowrs import doorbell

POLL_S = 3  # behind a bell that was lost

log = logging.getLogger(__name__)


class Changes:
    def __init__(self) -> None:
        self._waiting: defaultdict[str, set[asyncio.Event]] = defaultdict(set)
        self._recent: dict[str, float] = {}
        self._listening = False

    async def wait(self, subject: str, since: float, seconds: float) -> None:
        """Return when the subject may have changed after `since`, and within `seconds`."""
        if not self._listening:
            self._listening = True
            threading.Thread(target=self._listen, args=[asyncio.get_running_loop()], name="bell", daemon=True).start()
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

    def _listen(self, loop: asyncio.AbstractEventLoop) -> None:
        while True:
            try:
                with closing(doorbell.listen("change")) as listener:
                    loop.call_soon_threadsafe(lambda: self._heard(list(self._waiting)))
                    while True:
                        if subjects := listener.wait(60):
                            loop.call_soon_threadsafe(self._heard, subjects)
            except (Error, OSError) as error:
                log.warning("Cannot listen for changes: %s", error)
                time.sleep(POLL_S)

    def _heard(self, subjects: list[str]) -> None:
        now = time.monotonic()
        for subject in subjects:
            self._recent.pop(subject, None)
            self._recent[subject] = now
            for changed in self._waiting.get(subject, ()):
                changed.set()
        while self._recent and self._recent[oldest := next(iter(self._recent))] < now - POLL_S:
            del self._recent[oldest]


changes = Changes()
