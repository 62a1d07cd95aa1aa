"""The browser as the tab's Python sees it, and the files of tables that are kept in its private storage."""

import json
from collections import ChainMap, defaultdict
from typing import Any, Protocol

FORMAT = 1  # of a stored line

Tables = defaultdict[str, dict[str, Any]]


class Browser(Protocol):
    async def write(self, name: str, at: int, text: str) -> str:
        """Cut a file at that offset, append the text and flush. Returns the cause of a failure, or the empty string."""

    async def remove(self, name: str) -> str:
        """Delete a file. Returns the cause of a failure, or the empty string."""

    async def exchange(self, request: str) -> str:
        """Send a request: JSON with `thread`, `url`, `headers` and `body`. With no `url` it is for the page's model.

        Returns JSON with `status`, `retry_after`, `body` and, if the connection failed, `error` and `aborted`.
        """

    def abort(self, thread: str) -> None:
        """Abort the requests that are in flight for a thread."""

    def changed(self) -> None:
        """Have the page redrawn."""


class UserError(Exception):
    """An action cannot be done. The message is shown to the person at the page."""


class StorageError(UserError):
    """The browser refused a write, so nothing was committed."""


class File:
    """Tables, stored as lines of JSON. Each line is one commit: the rows that it set."""

    def __init__(self, name: str, text: str = "") -> None:
        """Replay the stored text. A last line with no newline was never committed, and the next commit replaces it."""
        self.name, self.size = name, text.rfind("\n") + 1  # all is ASCII, so this counts bytes
        self.tables: Tables = defaultdict(dict)
        for line in text[: self.size].splitlines():
            if (commit := json.loads(line))["format"] != FORMAT:
                raise ValueError(f"it has format {commit['format']}, and this page reads format {FORMAT}")
            self._apply(commit["rows"])

    async def commit(self, browser: Browser, rows: dict[str, dict[str, Any]]) -> None:
        line = json.dumps({"format": FORMAT, "rows": rows}, separators=(",", ":")) + "\n"
        if cause := await browser.write(self.name, self.size, line):
            raise StorageError(cause)
        self.size += len(line)
        self._apply(json.loads(line)["rows"])

    def _apply(self, rows: dict[str, dict[str, Any]]) -> None:
        for table, changed in rows.items():
            self.tables[table].update(changed)


class Transaction:
    """Uncommitted rows, laid over a file's tables. Replace a row whole, and never change one in place."""

    def __init__(self, file: File) -> None:
        self.file = file
        self._written: Tables = defaultdict(dict)

    def __getitem__(self, table: str) -> ChainMap[str, Any]:
        return ChainMap(self._written[table], self.file.tables[table])

    async def commit(self, browser: Browser) -> bool:
        """Write the rows that have changed, and return whether there were any."""
        rows = {
            table: changed
            for table, written in self._written.items()
            if (changed := {key: row for key, row in written.items() if row != self.file.tables[table].get(key)})
        }
        if rows:
            await self.file.commit(browser, rows)
        return bool(rows)
