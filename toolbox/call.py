"""What a running tool is given, and what it may raise."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Call:
    """The call that a tool is serving."""

    id: str  # the same on every resend, so it can be an idempotency key
    thread: str | None = None
    approved_by: str | None = None
    graph: str | None = None
    owner: str = ""  # who started the work that it is part of


class ToolError(Exception):
    """An expected failure, worded for the model."""
