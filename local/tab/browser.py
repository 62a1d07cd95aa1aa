"""What the tab's Python needs of the browser around it."""

from typing import Protocol


class Browser(Protocol):
    async def write(self, name: str, at: int, text: str) -> str:
        """Cut a file at that offset, append the text and flush. Gives the cause of a failure, or nothing."""

    async def remove(self, name: str) -> str:
        """Gives the cause of a failure, or nothing."""

    async def exchange(self, request: str) -> str:
        """As JSON, from `url`, `headers` and `body` to `status`, `retry_after`, `body` and, if it broke, `error`.

        A request with no `url` is for the model in the page.
        """

    def changed(self) -> None: ...


class Refusal(Exception):
    """Worded for the person at the page."""
