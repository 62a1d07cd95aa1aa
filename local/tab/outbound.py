"""Requests to a model: logging, sending and aborting them."""

import asyncio
import json
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from local.tab.browser import Browser, File, StorageError

Json = dict[str, Any]


class RequestLog:
    """The page's Outbound section. Each request is written here before it leaves."""

    PREFIX = "outbound"  # of its file's name

    def __init__(self, browser: Browser, file: File) -> None:
        self.browser, self.file, self._lock = browser, file, asyncio.Lock()
        self._out: set[tuple[File, str]] = set()  # the rows whose requests have not ended
        self._ended_threads: set[str] = set()

    def latest(self, count: int) -> list[Json]:
        """The last rows, newest first, each with how its request stands."""
        rows = list(self.file.tables["requests"].items())[-count:]
        return [row | {"id": key, "outcome": self._outcome(key, row)} for key, row in reversed(rows)]

    def _outcome(self, key: str, row: Json) -> str:
        if (self.file, key) in self._out:
            return "in flight"
        if "status" not in row:
            return "the tab closed before an answer was stored"
        return "aborted" if row.get("aborted") else str(row["status"] or "no answer")

    async def exchange(self, url: str, headers: dict[str, str], body: str | None, thread: str = "") -> Json:
        """Log a request, and then send it. If it cannot be logged, raise StorageError and send nothing."""
        row = {"at": time.time(), "url": url, "bytes": len((body or "").encode()), "thread": thread}
        row["method"] = "GET" if body is None else "POST"
        async with self._lock:
            file, key = self.file, str(len(self.file.tables["requests"]))
            await file.commit(self.browser, {"requests": {key: row}})
        self._out.add((file, key))
        self.browser.changed()
        answer = await self.send(thread, url=url, headers=headers, body=body)
        row |= {name: answer[name] for name in ("status", "aborted") if name in answer}
        async with self._lock:
            if file is self.file:
                with suppress(StorageError):
                    await file.commit(self.browser, {"requests": {key: row}})
        self._out.remove((file, key))
        self.browser.changed()
        return answer

    async def send(self, thread: str, **request: Any) -> Json:
        """Send a request without logging it, unless its thread has ended while it waited to go."""
        if thread in self._ended_threads:
            return {"status": 0, "body": "", "aborted": True}
        answer: Json = json.loads(await self.browser.exchange(json.dumps(request | {"thread": thread})))
        return answer

    def abort(self, threads: Iterable[str]) -> None:
        """Abort the requests of threads that are closed or deleted, so that the model stops writing for them."""
        for thread in threads:
            self._ended_threads.add(thread)
            self.browser.abort(thread)

    async def clear(self) -> None:
        async with self._lock:
            if cause := await self.browser.write(self.file.name, 0, ""):
                raise StorageError(cause)
            self.file = File(self.file.name)
