"""daphne, with a limit on a request's body. By itself it stores a body of any size before Django sees the request."""

# ruff: noqa: I001  (daphne.server installs Twisted's reactor, so it comes first)
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from daphne.server import Server
from daphne import http_protocol
from django.http import HttpRequest
from twisted.internet import reactor as installed_reactor
from twisted.internet.error import ReactorNotRunning

from flowrs.asgi import application
from flowrs.core import heap
from flowrs.core.config import config
from flowrs.core.errors import ApiError
from flowrs.core.web import handler, middleware
from flowrs.core.web.pages import body_limit
from rap.client import callbacks

# A browser reads the 413 only when it has sent everything, and closing before that would reset it. So a refused
# connection stays open until it has been quiet for LINGER_S, and for MAX_LINGER_S at most.
LINGER_S, MAX_LINGER_S = 2, 30

reactor: Any = installed_reactor


def too_large(target: str) -> bytes:
    """The whole 413 response to a request for this target: problem details on a JSON route, and a page elsewhere."""
    request = HttpRequest()
    request.path = "/" + target.partition("?")[0].removeprefix("/")
    cause = f"The request is over {body_limit()}, the limit in FLOWRS_RATE_AGENT_MAX_BODY_BYTES"
    response = middleware.refuse(request, ApiError(413, f"{cause}, so nothing was done. Send less, or raise it."))
    response["Content-Length"] = len(response.content)
    response["Content-Security-Policy"] = middleware.POLICY
    response["Access-Control-Allow-Origin"] = "*"  # it tells only the limit, which a chat's page must be able to read
    response["Connection"] = "close"
    return b"HTTP/1.1 413 Content Too Large\r\n" + response.serialize()


class BoundedRequest(http_protocol.WebRequest):  # type: ignore[misc]
    """Answers 413 as soon as the body is known to be too large, and discards the rest of it."""

    received = 0
    refused = False

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._parsePOSTFormSubmission = False  # Django parses forms, so Twisted need not

    def gotLength(self, length: int | None) -> None:
        super().gotLength(0)  # always in memory: it is bounded
        if (length or 0) > config().rate_agent_max_body_bytes:
            self.requestHeaders.removeHeader(b"expect")
            self._refuse()

    def handleContentChunk(self, data: bytes) -> None:
        self.received += len(data)
        if self.received > config().rate_agent_max_body_bytes:
            self._refuse()
        if not self.refused:
            super().handleContentChunk(data)
        elif self.closing.active():
            self.closing.reset(min(LINGER_S, max(self.deadline - reactor.seconds(), 0)))

    def requestReceived(self, *request_line: bytes) -> None:
        if not self.refused:
            super().requestReceived(*request_line)

    def _refuse(self) -> None:
        if self.refused:
            return
        self.refused = True
        transport, target = self.channel.transport, self.channel._path.decode("latin-1")
        handler.in_background(partial(callbacks.too_large, target))
        self.closing = reactor.callLater(LINGER_S, transport.abortConnection)
        self.deadline = reactor.seconds() + MAX_LINGER_S
        transport.write(too_large(target))


class ListeningServer(Server):  # type: ignore[misc]
    """Serves on a socket that is bound already, so that a port in use is reported before anything starts."""

    def __init__(self, listener: socket.socket, ready: Callable[[], None]) -> None:
        super().__init__(
            application, endpoints=[None], signal_handlers=False, server_name="flowRS", ready_callable=self._adopt
        )
        self.endpoints: list[Any] = []
        self.listener, self.ready = listener, ready

    def _adopt(self) -> None:
        self.listener.setblocking(False)
        self.listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        reactor.adoptStreamPort(self.listener.fileno(), self.listener.family, self.http_factory)
        self.listener.close()
        reactor.callWhenRunning(self.ready)


def run(listener: socket.socket, ready: Callable[[], None]) -> None:
    """Serve until `stop` is called."""
    http_protocol.WebRequest = BoundedRequest
    heap.collect_and_freeze()
    ListeningServer(listener, ready).run()


def stop() -> None:
    """Stop serving. Any thread may call this, and so may a signal's handler."""

    def stop_once() -> None:
        with suppress(ReactorNotRunning):
            reactor.stop()

    reactor.callFromThread(stop_once)
