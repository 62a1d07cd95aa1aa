"""Reading a provider's response: under one deadline and a limit on silence, and in batches while nobody watches."""

import io
import select
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from http.client import HTTPException, HTTPResponse, IncompleteRead
from typing import Any

MAX_ANSWER_BYTES = 64 * 2**20  # a stream spends some 300 bytes on each token
BUFFER_BYTES = 2**14
# Waking for each token costs more than all the rest of a turn. So a reader that has caught up pauses, for a share of
# the time that the request has taken so far. That is also the most by which the reply is delayed.
PAUSE_SHARE, MAX_PAUSE_S = 0.2, 0.2
MIN_CHUNK_BYTES = 10  # with fewer in the buffer, the next read may wait: a chunk's framing takes up to that many
FINISH_S = 0.05  # for a body's last bytes to follow its end marker, after which the connection is not kept


class TransportError(Exception):
    """The exchange ended early. The message is for a person, once `failures.redacted` has redacted it."""

    def __init__(self, cause: str, *, sent: bool, advice: str = "") -> None:
        super().__init__(cause)
        self.sent, self.advice = sent, advice  # `sent` is whether the request had left


class Response:
    """One response on a socket, which it does not close."""

    def __init__(self, connection: socket.socket, deadline: float, timeout_s: float) -> None:
        self.socket, self._timeout_s = connection, timeout_s
        self._source = _Source(connection, deadline)
        self._http = HTTPResponse(self._source)  # type: ignore[arg-type]

    def begin(self) -> None:
        """Read the status and the headers. Raises OSError or HTTPException."""
        self._http.begin()
        self.status, self.headers = self._http.status, self._http.headers

    @property
    def is_late(self) -> bool:
        return time.monotonic() >= self._source.deadline

    def stream(self, is_watched: threading.Event, silence_s: Callable[[], float]) -> Iterator[bytes]:
        """The body's chunks, read in batches until `is_watched` is set. `silence_s` gives the longest wait for one."""
        self._source.pause, self._source.silence_s = is_watched.wait, silence_s
        return self.chunks()

    def chunks(self) -> Iterator[bytes]:
        """The body, in pieces that each join the HTTP chunks which have arrived together."""
        size, batch, read, position = 0, list[bytes](), self._http.read1, self._http.fp.tell
        try:
            while chunk := read(BUFFER_BYTES):
                if (size := size + len(chunk)) > MAX_ANSWER_BYTES:
                    raise TransportError(f"it is larger than {MAX_ANSWER_BYTES:,} bytes", sent=True)
                batch.append(chunk)
                if not self._http.chunked or self._source.received - position() <= MIN_CHUNK_BYTES:
                    yield b"".join(batch)
                    batch = []
            if self._http.length:
                raise IncompleteRead(b"")
        except (OSError, HTTPException, ValueError) as error:
            self._http.will_close = True
            yield b"".join(batch)  # it may hold the end marker, after which a failure does not matter
            raise self.as_transport_error(error) from None
        yield b"".join(batch)

    def as_transport_error(self, error: Exception) -> TransportError:
        if self.is_late:
            advice = "If replies need longer, raise FLOWRS_THREADS_TIMEOUT_S."
            return TransportError(f"it took longer than {self._timeout_s:g} s", sent=True, advice=advice)
        if isinstance(error, TimeoutError) and not error.errno:
            advice = "If this model pauses for that long, raise FLOWRS_THREADS_SILENCE_S."
            return TransportError(f"it fell silent for {self._source.silence_s():g} s", sent=True, advice=advice)
        cause = "the connection closed midway" if isinstance(error, IncompleteRead) else str(error)[:200]
        return TransportError(cause or type(error).__name__, sent=True)

    def finish(self) -> bool:
        """Read what little is left of the body, and return whether the connection can carry another request."""
        self._source.deadline, self._source.pause = time.monotonic() + FINISH_S, None
        with suppress(OSError, HTTPException, ValueError):
            if self.status == 200 and not self._http.will_close:
                self._http.read(BUFFER_BYTES)
                return self._http.isclosed()
        return False


class _Source(io.RawIOBase):
    """The socket as `HTTPResponse` reads it. A socket's own timeout is for each read, so a slow drip never ends."""

    def __init__(self, connection: socket.socket, deadline: float) -> None:
        self._socket, self._began, self.deadline = connection, time.monotonic(), deadline
        self.received = 0
        self.pause: Callable[[float], object] | None = None
        self.silence_s: Callable[[], float] = lambda: float("inf")
        self._poll = select.poll()
        self._poll.register(connection, select.POLLIN)

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self, BUFFER_BYTES)

    def tell(self) -> int:
        return self.received

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._socket.gettimeout():
            self._socket.setblocking(False)
        pause, received_at = self.pause, time.monotonic()
        while (now := time.monotonic()) < self.deadline:
            try:
                self.received += (count := self._socket.recv_into(buffer))
                return count
            except (BlockingIOError, ssl.SSLWantReadError):
                if pause:
                    pause(min((now - self._began) * PAUSE_SHARE, MAX_PAUSE_S))
                    pause = None
                elif not self._poll.poll(1000 * max(min(self.deadline, received_at + self.silence_s()) - now, 0)):
                    break
        raise TimeoutError
