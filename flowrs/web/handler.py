"""Django's synchronous handler on a few lasting threads.

Django's own ASGI handler starts a thread, and so a database connection, for each request. A view that has to wait
must not hold one of ours: it answers with `WaitFor`, and is called again when its subject changes.
"""

import asyncio
import io
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from django.core import signals
from django.core.handlers.asgi import ASGIRequest
from django.core.handlers.base import BaseHandler

from flowrs.web.changes import changes

THREADS = 4

Message = dict[str, Any]


@dataclass(frozen=True)
class WaitFor:
    """Set as `response.wait_for`. That response is sent only if the time runs out."""

    subject: str
    seconds: float


class PooledHandler(BaseHandler):
    def __init__(self) -> None:
        self.load_middleware()
        self.pool = ThreadPoolExecutor(THREADS, thread_name_prefix="web")

    async def __call__(
        self, scope: Message, receive: Callable[[], Awaitable[Message]], send: Callable[[Message], Awaitable[None]]
    ) -> None:
        body: list[bytes] = []
        while True:
            message = await receive()
            if message["type"] == "http.disconnect":
                return
            body.append(message["body"])
            if not message.get("more_body"):
                break

        loop, began = asyncio.get_running_loop(), time.monotonic()
        disconnected = asyncio.ensure_future(receive())
        try:
            while not disconnected.done():
                looked = time.monotonic()
                start, content, wait = await loop.run_in_executor(self.pool, self._respond, scope, b"".join(body))
                if not wait or (left := began + wait.seconds - time.monotonic()) <= 0:
                    await send(start)
                    await send({"type": "http.response.body", "body": content})
                    return
                await changes.wait(wait.subject, since=looked, seconds=left)
        finally:
            disconnected.cancel()

    def _respond(self, scope: Message, body: bytes) -> tuple[Message, bytes, WaitFor | None]:
        signals.request_started.send(sender=type(self), scope=scope)
        request = ASGIRequest(scope, io.BytesIO(body))
        request.META["CONTENT_LENGTH"] = str(len(body))  # a chunked body has none, and DRF would read it as empty
        response = self.get_response(request)
        try:
            content = b"".join(response)
        finally:
            response.close()
        if scope["method"] != "HEAD" and response.status_code not in (204, 304):
            response["Content-Length"] = len(content)
        cookies = [("Set-Cookie", cookie.OutputString()) for cookie in response.cookies.values()]
        headers = [(name.encode(), value.encode("latin-1")) for name, value in (*response.items(), *cookies)]
        start = {"type": "http.response.start", "status": response.status_code, "headers": headers}
        return start, content, getattr(response, "wait_for", None)
