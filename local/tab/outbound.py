"""The log of requests. Each is written here before it leaves."""

import asyncio
import json
import time
from contextlib import suppress
from typing import Any

from local.tab.browser import Browser
from local.tab.files import File, Unwritten

PREFIX = "outbound"


class Outbound:
    def __init__(self, browser: Browser, file: File) -> None:
        self.browser, self.file, self._lock = browser, file, asyncio.Lock()

    @property
    def requests(self) -> dict[str, Any]:
        return self.file.tables["requests"]

    async def exchange(self, url: str, headers: dict[str, str], body: str | None, thread: str = "") -> dict[str, Any]:
        """Raises Unwritten, having sent nothing."""
        row = {"at": time.time(), "url": url, "bytes": len((body or "").encode()), "thread": thread}
        row["method"] = "GET" if body is None else "POST"
        async with self._lock:
            file, key = self.file, str(len(self.requests))
            await file.commit(self.browser, {"requests": {key: row}})
        self.browser.changed()
        request = json.dumps({"url": url, "headers": headers, "body": body})
        answer: dict[str, Any] = json.loads(await self.browser.exchange(request))
        async with self._lock:
            if file is self.file:
                with suppress(Unwritten):
                    await file.commit(self.browser, {"requests": {key: row | {"status": answer["status"]}}})
        return answer

    async def clear(self) -> None:
        async with self._lock:
            if cause := await self.browser.write(self.file.name, 0, ""):
                raise Unwritten(cause)
            self.file = File(self.file.name)
