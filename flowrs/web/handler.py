"""Django's synchronous handler on a few lasting threads.

Django's own ASGI handler starts a thread, and so a database connection, for each request. A view that has to wait
must not hold one of ours: it answers with `WaitFor` and is called again when its subject changes, or with `HandOver`.
"""

import asyncio
import io
import math
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from django.core import signals
from django.core.handlers.asgi import ASGIRequest
from django.core.handlers.base import BaseHandler
from django.db import Error, close_old_connections
from django.http import HttpResponse, HttpResponseBase

from flowrs.web.changes import changes

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Application = Callable[[Message, Receive, Send], Awaitable[None]]
T = TypeVar("T")

_pool = ThreadPoolExecutor(4, thread_name_prefix="web")
_pool_of_runtimes = ThreadPoolExecutor(2, thread_name_prefix="rap")  # so that no person queues behind a burst of theirs
when_too_large: list[Callable[[str], None]] = []  # each gets the path of a request whose body was refused


@dataclass(frozen=True)
class WaitFor:
    """Set as `response.wait_for`. That response is dropped, and the view is called again once the wait is over."""

    subject: str
    seconds: float
    is_over: Callable[[], bool]


def may_wait(request: Any) -> bool:
    return hasattr(request, "scope") and "has_waited" not in request.scope


@dataclass(frozen=True)
class Follow:
    """Set as `response.follow`. That response's body is sent, and then that of each further call of the view."""

    subject: str
    cursor: Any  # which the next call finds in `request.scope["cursor"]`
    at_once: bool = False


class HandOver(HttpResponse):
    """The request has passed the middleware and the view's checks, and an ASGI application is to answer it."""

    def __init__(self, application: Application) -> None:
        super().__init__()
        self.application = application
        del self["Content-Type"]


async def in_pool(work: Callable[[], T]) -> T:
    """How such an application reaches the database."""
    return await asyncio.wrap_future(in_background(work))


def in_background(work: Callable[[], T]) -> Future[T]:
    def on_a_sound_connection() -> T:
        close_old_connections()
        return work()

    return _pool.submit(on_a_sound_connection)


class PooledHandler(BaseHandler):
    def __init__(self) -> None:
        self.load_middleware()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if (body := await _body(receive)) is None:
            return None
        loop, looked = asyncio.get_running_loop(), time.monotonic()
        disconnected = asyncio.ensure_future(receive())
        try:
            pool = _pool_of_runtimes if scope["path"].startswith(("/rap/", "/callback/")) else _pool
            response, content = await loop.run_in_executor(pool, self._respond, scope, body)
            if isinstance(response, HandOver):
                return await _hand_over(response, scope, body, disconnected, send)
            if hasattr(response, "follow"):
                return await self._stream(scope, response, content, looked, disconnected, send)
            if wait := getattr(response, "wait_for", None):
                await _wait(wait, looked, disconnected)
                response, content = await loop.run_in_executor(_pool, self._respond, scope | {"has_waited": True}, body)
            if scope["method"] != "HEAD" and response.status_code not in (204, 304):
                response["Content-Length"] = len(content)
            await send({"type": "http.response.start", "status": response.status_code, "headers": _headers(response)})
            return await send({"type": "http.response.body", "body": content})
        finally:
            disconnected.cancel()

    async def _stream(
        self, scope: Message, response: Any, content: bytes, looked: float, gone: asyncio.Future[Any], send: Send
    ) -> None:
        """Each part passes the middleware again, so a credential that is revoked ends the stream."""
        await send({"type": "http.response.start", "status": 200, "headers": _headers(response)})
        while response.status_code == 200 and not gone.done():
            await send({"type": "http.response.body", "body": content, "more_body": True})
            if not (follow := getattr(response, "follow", None)):
                break
            if not follow.at_once:
                await changes.wait(follow.subject, since=looked, seconds=math.inf)
            looked, again = time.monotonic(), scope | {"cursor": follow.cursor}
            response, content = await asyncio.get_running_loop().run_in_executor(_pool, self._respond, again, b"")
        await send({"type": "http.response.body"})

    def _respond(self, scope: Message, body: bytes) -> tuple[HttpResponseBase, bytes]:
        signals.request_started.send(sender=type(self), scope=scope)
        request = ASGIRequest(scope, io.BytesIO(body))
        request.META["CONTENT_LENGTH"] = str(len(body))  # a chunked body has none, and DRF would read it as empty
        response = self.get_response(request)
        try:
            return response, b"".join(response)
        finally:
            response.close()


async def _wait(wait: WaitFor, looked: float, gone: asyncio.Future[Any]) -> None:
    deadline = looked + wait.seconds
    with suppress(Error):  # the view will say so
        while not gone.done() and (left := deadline - time.monotonic()) > 0:
            await changes.wait(wait.subject, since=looked, seconds=left)
            looked = time.monotonic()
            if await in_pool(wait.is_over):
                return


async def _body(receive: Receive) -> bytes | None:
    """None if the client has gone."""
    parts = []
    while (message := await receive())["type"] != "http.disconnect":
        parts.append(message["body"])
        if not message.get("more_body"):
            return b"".join(parts)
    return None


def _headers(response: HttpResponseBase) -> list[tuple[bytes, bytes]]:
    cookies = [("Set-Cookie", cookie.OutputString()) for cookie in response.cookies.values()]
    return [(name.encode(), value.encode("latin-1")) for name, value in (*response.items(), *cookies)]


async def _hand_over(
    response: HandOver, scope: Message, body: bytes, disconnected: Awaitable[Message], send: Send
) -> None:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def receive() -> Message:
        return unread.pop() if unread else await asyncio.shield(disconnected)

    async def send_with_our_headers(message: Message) -> None:
        is_start = message["type"] == "http.response.start"
        await send(message | {"headers": [*message["headers"], *_headers(response)]} if is_start else message)

    await response.application(scope, receive, send_with_our_headers)
