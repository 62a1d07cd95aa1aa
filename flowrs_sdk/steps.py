"""The client's operations, written once for both clients, with no I/O.

Each is a generator. It yields a `Request` and is sent the answer's body, or it yields the seconds to sleep.
"""

import logging
import math
import secrets
import time
from collections.abc import Generator
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

from flowrs_sdk.api import ApiError, Json, Unreachable
from flowrs_sdk.text import excerpt, sanitised
from flowrs_sdk.values import AlreadyClaimed, Approval, Rejected, Thread

POLL_S = 20
MAX_PAUSE_S = 3
MAX_OUTCOME_BYTES = 100_000

T = TypeVar("T")
log = logging.getLogger(__name__)


class Request(NamedTuple):
    """A request that is safe to send again. It is retried until `give_up_at`, or else for the client's `retry_s`."""

    method: str
    path: str
    body: Json | None = None
    wait_s: int = 0  # how long the server may hold it
    give_up_at: float | None = None  # by `time.monotonic`


Steps = Generator[Request | float, Json, T]


def _path(kind: str, id: str, end: str = "") -> str:
    return f"/api/{kind}/{quote(id, safe='')}{end}"


def _deadline(timeout_s: float | None) -> float:
    return math.inf if timeout_s is None else time.monotonic() + timeout_s


def _poll(path: str, deadline: float) -> Request:
    wait_s = math.ceil(min(POLL_S, max(deadline - time.monotonic(), 0)))
    return Request("GET", f"{path}wait={wait_s}", wait_s=wait_s, give_up_at=deadline)


def ask(
    tool: str,
    arguments: Json,
    *,
    key: str,
    title: str = "",
    reason: str = "",
    metadata: Json | None = None,
    editable: bool = True,
) -> Steps[Approval]:
    """File an approval, or find the one that has this key. It neither waits nor claims."""
    body = {"key": key, "tool": tool, "arguments": arguments, "title": title, "reason": reason}
    return Approval.of(
        (yield Request("POST", "/api/approvals", body | {"metadata": metadata or {}, "editable": editable}))
    )


def approval(id: str) -> Steps[Approval]:
    """Read an approval as it is now."""
    return Approval.of((yield Request("GET", _path("approvals", id))))


def claim(asked: Approval, *, timeout_s: float | None = None) -> Steps[Approval]:
    """Wait for an approval's decision, through any outage, and take the one right to run its call.

    Raises Rejected or AlreadyClaimed. After `timeout_s` it raises TimeoutError, and the approval stays open.
    """
    deadline, path = _deadline(timeout_s), _path("approvals", asked.id)
    while asked.state == "open":
        if time.monotonic() >= deadline:
            raise TimeoutError(f"Nobody decided within {timeout_s:g} s: {asked.url}")
        try:
            asked = Approval.of((yield _poll(f"{path}?", deadline)))
        except Unreachable as error:  # which a wait raises only at its deadline
            raise TimeoutError(f"No decision came within {timeout_s:g} s. {error}") from None
    if asked.state in ("approved", "allowed"):
        try:
            # Under its own id, so that it can be sent again if the answer is lost.
            request = Request("POST", f"{path}/claim", {"id": secrets.token_hex(16)}, give_up_at=deadline)
            return Approval.of((yield request))
        except ApiError as error:
            asked = yield from approval(asked.id)
            if asked.state in ("approved", "allowed") and not (error.status == 409 and asked.claimed_at):
                raise
    raise AlreadyClaimed(asked) if asked.claimed_at else Rejected(asked)


def approve(
    tool: str,
    arguments: Json,
    *,
    key: str,
    title: str = "",
    reason: str = "",
    metadata: Json | None = None,
    editable: bool = True,
    timeout_s: float | None = None,
) -> Steps[Approval]:
    """Ask, wait and claim. Run the call once this returns, with the approval's `arguments`."""
    asked = yield from ask(tool, arguments, key=key, title=title, reason=reason, metadata=metadata, editable=editable)
    return (yield from claim(asked, timeout_s=timeout_s))


def report(id: str, ok: bool, text: str = "") -> Steps[Approval]:
    """Say how a claimed call went, for the record and for any replay. A long text keeps its start and end."""
    body = {"ok": ok, "text": excerpt(sanitised(text), MAX_OUTCOME_BYTES)}
    return Approval.of((yield Request("POST", _path("approvals", id, "/outcome"), body)))


def withdraw(id: str) -> Steps[Approval]:
    """Take an unclaimed approval out of the inbox."""
    return Approval.of((yield Request("POST", _path("approvals", id, "/withdraw"))))


def start(request: str, *, agent: str | None = None, key: str | None = None, **fields: Any) -> Steps[Thread]:
    """Start a thread. `fields` are the others of `POST /api/threads`."""
    body = {"request": request, "agent": agent, "key": key or secrets.token_hex(16), **fields}
    return Thread.of((yield Request("POST", "/api/threads", body)))


def thread(id: str) -> Steps[Thread]:
    """Read a thread, with its history."""
    return Thread.of((yield Request("GET", _path("threads", id))))


def send(thread: str, text: str, *, id: str | None = None, attachments: list[Json] | None = None) -> Steps[None]:
    """Send a thread words, once however often the request must be repeated."""
    body = {"text": text, "id": id or secrets.token_hex(16), "attachments": attachments}
    yield Request("POST", _path("threads", thread, "/input"), body)


def send_event(thread: str, subscription: str, event: Any, *, id: str | None = None) -> Steps[None]:
    body = {"subscription": subscription, "event": event, "id": id or secrets.token_hex(16)}
    yield Request("POST", _path("threads", thread, "/input"), body)


def wait(id: str, *, timeout_s: float | None = None) -> Steps[Thread]:
    """Wait, through any outage, until a thread has answered or closed. Raises TimeoutError after `timeout_s`."""
    deadline, last_seq = _deadline(timeout_s), 0
    while True:
        try:
            found = Thread.of((yield _poll(_path("threads", id, f"?after={last_seq}&"), deadline)))
        except Unreachable as error:  # which a wait raises only at its deadline
            raise TimeoutError(f"The thread {id} was not seen to answer within {timeout_s:g} s. {error}") from None
        if found.answered or found.state == "closed":
            return (yield from thread(id)) if last_seq else found
        if time.monotonic() >= deadline:
            raise TimeoutError(f"The thread {id} has not answered within {timeout_s:g} s.")
        last_seq = found.history[-1]["seq"] if found.history else last_seq


def close_thread(id: str) -> Steps[Thread]:
    return Thread.of((yield Request("POST", _path("threads", id, "/close"))))


def with_retries(steps: Steps[T], retry_s: float) -> Steps[T]:
    """Send each request again while the server is away or busy. Any other refusal goes to the operation."""
    try:
        step = next(steps)
        while True:
            try:
                answer = yield from _retried(step, retry_s)
            except ApiError as error:
                step = steps.throw(error)
            else:
                step = steps.send(answer)
    except StopIteration as finished:
        result: T = finished.value
        return result


def _retried(request: Request | float, retry_s: float) -> Steps[Json]:
    assert isinstance(request, Request)
    give_up_at = _deadline(retry_s) if request.give_up_at is None else request.give_up_at
    pause, has_warned = 0.1, False
    while True:
        try:
            return (yield request)
        except (Unreachable, ApiError) as error:
            is_passing = isinstance(error, Unreachable) or error.status in (408, 429, 502, 503, 504)
            if not is_passing or time.monotonic() + pause > give_up_at:
                raise
            if isinstance(error, Unreachable) and not has_warned:
                # Without this, a program with a wrong address would seem to be waiting for a decision.
                log.warning("%s. Trying again.", error)
                has_warned = True
        yield pause
        pause = min(pause * 2, MAX_PAUSE_S)
