"""A file of tables in the browser's private storage. Each line is one commit: the rows that it set."""

import json
from collections import ChainMap, defaultdict
from typing import Any

from local.tab.browser import Browser, Refusal

FORMAT = 1

Tables = defaultdict[str, dict[str, Any]]


class Unwritten(Refusal):
    pass


class File:
    def __init__(self, name: str, text: str = "") -> None:
        """A last line with no end was cut off by a closing tab. It was never committed, and the next replaces it."""
        self.name, self.size = name, text.rfind("\n") + 1  # all is ASCII, so this counts bytes
        self.tables: Tables = defaultdict(dict)
        for line in text[: self.size].splitlines():
            if (commit := json.loads(line))["format"] != FORMAT:
                raise ValueError(f"it has format {commit['format']}, and this page reads format {FORMAT}")
            self._take(commit["rows"])

    async def commit(self, browser: Browser, rows: dict[str, dict[str, Any]]) -> None:
        line = json.dumps({"format": FORMAT, "rows": rows}, separators=(",", ":")) + "\n"
        if cause := await browser.write(self.name, self.size, line):
            raise Unwritten(cause)
        self.size += len(line)
        self._take(json.loads(line)["rows"])

    def _take(self, rows: dict[str, dict[str, Any]]) -> None:
        for table, changed in rows.items():
            self.tables[table].update(changed)


class Transaction:
    """Reads through to a file, which it does not change. A row is replaced whole, and never changed in place."""

    def __init__(self, file: File) -> None:
        self.file = file
        self._written: Tables = defaultdict(dict)

    def __getitem__(self, table: str) -> ChainMap[str, Any]:
        return ChainMap(self._written[table], self.file.tables[table])

    async def commit(self, browser: Browser) -> bool:
        """Whether anything had changed."""
        rows = {
            table: changed
            for table, written in self._written.items()
            if (changed := {key: row for key, row in written.items() if row != self.file.tables[table].get(key)})
        }
        if rows:
            await self.file.commit(browser, rows)
        return bool(rows)
