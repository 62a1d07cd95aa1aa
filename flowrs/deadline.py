"""One deadline for a whole HTTP exchange."""

import socket
import threading
import time
from contextlib import suppress
from typing import Any


class Deadline:
    """httpx times each read alone, so a server that drips never times out. This shuts the socket under it.

    Pass `trace` as the request's extension of that name, on a connection that is not pooled.
    """

    def __init__(self, timeout_s: float) -> None:
        self.timeout_s = timeout_s
        self._ends = time.monotonic() + timeout_s
        self._socket: socket.socket
        self._timer: threading.Timer | None = None

    @property
    def left_s(self) -> float:
        return self._ends - time.monotonic()

    @property
    def passed(self) -> bool:
        return self.left_s <= 0

    @property
    def sent(self) -> bool:
        """Whether any of the request may have left."""
        return self._timer is not None

    def trace(self, event: str, info: dict[str, Any]) -> None:
        if event in ("connection.connect_tcp.complete", "connection.start_tls.complete"):
            self._socket = info["return_value"].get_extra_info("socket")
        elif event == "http11.send_request_headers.started":
            self._timer = threading.Timer(self.left_s, self._shut)
            self._timer.daemon = True
            self._timer.start()

    def cancel(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _shut(self) -> None:
        with suppress(OSError):  # it has just closed
            # SSLSocket's own shutdown would take the TLS state from under the thread that is reading.
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)
