"""One HTTP request to a provider, on a connection of its own and under one deadline."""

import base64
import json
import re
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import unquote, urlsplit

import httpx

CONNECT_TIMEOUT_S = 20.0
MAX_ANSWER_BYTES = 64 * 2**20  # a stream spends some 300 bytes on each token


class Broken(Exception):
    """The exchange ended early. The message is for a person, once `Server.redact` has been over it."""

    def __init__(self, cause: str, *, sent: bool) -> None:
        super().__init__(cause)
        self.sent = sent


class Server:
    def __init__(self, url: str, key: str | None, headers: dict[str, str]) -> None:
        parts = urlsplit(url)
        # httpx logs each URL, so credentials leave it for a header.
        self.url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self._headers = {"Content-Type": "application/json", "Accept-Encoding": "identity", **headers}
        self._tls = httpx.create_ssl_context()  # loading the roots takes most of 0.1 s
        login = [parts.username or "", parts.password or ""]
        secrets = {key or "", *login, *map(unquote, login)}
        if any(login):
            token = base64.b64encode(unquote(":".join(login)).encode()).decode()
            self._headers["Authorization"] = f"Basic {token}"
            secrets.add(token)
        secrets |= {json.dumps(secret)[1:-1] for secret in secrets}
        self._secrets = sorted(filter(None, secrets), key=len, reverse=True)

    def redact(self, text: str) -> str:
        """Providers quote a bad key back. A placeholder key, such as `x`, is hidden only as a whole word."""
        for secret in self._secrets:
            pattern = re.escape(secret) if len(secret) >= 8 else rf"(?<!\w){re.escape(secret)}(?!\w)"
            text = re.sub(pattern, "[secret]", text)
        return text

    @contextmanager
    def exchange(
        self, url: str, body: bytes | None, timeout_s: float
    ) -> Iterator[tuple[httpx.Response, Iterator[bytes]]]:
        """POST the body, or GET without one. Gives the response and its chunks; either step may raise `Broken`.

        Nothing is pooled: a kept connection that has gone stale looks like a request that was lost after it left.
        """
        deadline = _Deadline(timeout_s)
        timeout = httpx.Timeout(timeout_s, connect=min(timeout_s, CONNECT_TIMEOUT_S))
        try:
            with (
                httpx.Client(verify=self._tls, trust_env=False, headers=self._headers, timeout=timeout) as client,
                client.stream(
                    "GET" if body is None else "POST", url, content=body, extensions={"trace": deadline.trace}
                ) as response,
            ):
                yield response, _chunks(response, deadline)
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise deadline.broken(error) from None
        finally:
            deadline.cancel()


class _Deadline:
    """httpx times each read alone, so a server that drips never times out. This shuts the socket under it."""

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._ends = time.monotonic() + timeout_s
        self._socket: socket.socket
        self._timer: threading.Timer | None = None  # set as the request's first byte is about to leave

    @property
    def passed(self) -> bool:
        return time.monotonic() >= self._ends

    def trace(self, event: str, info: dict[str, Any]) -> None:
        if event in ("connection.connect_tcp.complete", "connection.start_tls.complete"):
            self._socket = info["return_value"].get_extra_info("socket")
        elif event == "http11.send_request_headers.started":
            self._timer = threading.Timer(self._ends - time.monotonic(), self._shut)
            self._timer.daemon = True
            self._timer.start()

    def cancel(self) -> None:
        if self._timer:
            self._timer.cancel()

    def broken(self, error: Exception | None = None) -> Broken:
        if self._timer and self.passed:
            return Broken(f"it took longer than {self._timeout_s:g} s", sent=True)
        return Broken(str(error) or type(error).__name__, sent=self._timer is not None)

    def _shut(self) -> None:
        with suppress(OSError):  # it has just closed
            # SSLSocket's own shutdown would take the TLS state from under the thread that is reading.
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


def _chunks(response: httpx.Response, deadline: _Deadline) -> Iterator[bytes]:
    size = 0
    try:
        for chunk in response.iter_raw():
            if (size := size + len(chunk)) > MAX_ANSWER_BYTES:
                raise Broken(f"it is larger than {MAX_ANSWER_BYTES:,} bytes", sent=True)
            yield chunk
            if deadline.passed:
                break
    except httpx.HTTPError as error:
        raise deadline.broken(error) from None
    if deadline.passed:
        raise deadline.broken()
