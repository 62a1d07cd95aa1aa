"""The server's HTTP API, as `flowrs run` and `flowrs_sdk.testing` call it. Nothing here retries."""

import base64
import json
import mimetypes
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import quote, urlsplit

import httpx

TIMEOUT_S = 30  # also between two pieces of an event stream, which sends something every few seconds
_BINARY_TYPES = {b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg", b"%PDF-": "application/pdf"}
_BINARY_TYPES |= {b"GIF87a": "image/gif", b"GIF89a": "image/gif"}

Json = dict[str, Any]


class ApiError(Exception):
    """The server refused a request. `detail` has the cause and the advice."""

    def __init__(self, status: int, detail: str, problem: Json | None = None) -> None:
        super().__init__(f"{status}: {detail}")
        self.status, self.detail, self.problem = status, detail, problem or {}  # the last is its whole answer


class Unreachable(Exception):
    """No answer came, or it broke off. `was_sent` is whether the server may have had the request."""

    def __init__(self, cause: str, *, was_sent: bool) -> None:
        super().__init__(cause)
        self.was_sent = was_sent


class Event(NamedTuple):
    name: str  # `entry`, `state`, `delta`, `reset`, or `keep-alive` for a comment
    data: Json


class Api:
    """One server, called with a token or, after `sign_in`, as a user."""

    def __init__(self, url: str, token: str | None = None) -> None:
        self.url, parts = url.rstrip("/"), urlsplit(url)
        is_local = parts.hostname in ("localhost", "127.0.0.1", "::1")  # which no proxy could reach
        self._http = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=TIMEOUT_S,
            trust_env=not is_local,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._http.close()

    def start(self, **fields: Any) -> Json:
        return self.request("POST", "/api/threads", fields)

    def thread(self, id: str) -> Json:
        return self.request("GET", _thread(id))

    def send(self, thread: str, **fields: Any) -> Json:
        """Send a thread words or an event."""
        return self.request("POST", f"{_thread(thread)}/input", fields)

    def close_thread(self, id: str) -> Json:
        return self.request("POST", f"{_thread(id)}/close")

    def item(self, id: str) -> Json:
        return self.request("GET", f"/api/review/{quote(id, safe='')}")

    def decide(self, item: str, **fields: Any) -> Json:
        return self.request("POST", f"/api/review/{quote(item, safe='')}/decide", fields)

    def descendants(self, waiting_on: Iterable[Json]) -> Iterator[Json]:
        """The children that a thread waits on, and theirs in turn. A thread's own waits leave theirs out."""
        for id in (wait["thread"] for wait in waiting_on if wait["kind"] == "child"):
            yield (child := self.thread(id))
            yield from self.descendants(child["waiting_on"])

    def events(self, thread: str, after: int, *, deltas: bool = False) -> Iterator[Event]:
        """Follow a thread from the entry after that one, until the server ends the stream.

        With `deltas` the model's words also come as they are written, from the first word of its present draft.
        """
        query = {"after": after, "deltas": 1} if deltas else {"after": after}
        with self._exchange("GET", f"{_thread(thread)}/events", params=query) as response:
            if response.status_code != 204 and "text/event-stream" not in response.headers.get("content-type", ""):
                raise self._not_ours(response)
            yield from parse_events(response.iter_bytes())

    def sign_in(self, link: str) -> None:
        """Use a sign-in link, as a browser would."""
        for method in ("GET", "POST"):
            with self._exchange(method, urlsplit(link).path, may_redirect=True):
                self._http.headers["X-CSRFToken"] = self._http.cookies["csrftoken"]

    def request(self, method: str, path: str, body: Json | None = None) -> Json:
        """Call any route that answers with JSON. Raises ApiError or Unreachable."""
        content = None if body is None else json.dumps(body)  # escaped, so the server names any lone surrogate
        with self._exchange(method, path, content=content, headers={"Content-Type": "application/json"}) as response:
            with suppress(ValueError):
                if isinstance(answer := json.loads(response.read() or "{}"), dict):
                    return answer
            raise self._not_ours(response)

    @contextmanager
    def _exchange(self, method: str, path: str, may_redirect: bool = False, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, path, **options) as response:
                if not (response.is_success or (may_redirect and response.is_redirect)):
                    with suppress(ValueError, LookupError, TypeError):
                        raise ApiError(response.status_code, str(json.loads(response.read())["detail"]))
                    raise self._not_ours(response)
                yield response
        except httpx.RequestError as error:
            was_sent = not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            raise Unreachable(f"{self.url} does not answer: {error or repr(error)}", was_sent=was_sent) from None

    def _not_ours(self, response: httpx.Response) -> ApiError:
        status = f"{response.status_code} {response.reason_phrase}"
        return ApiError(response.status_code, f"{self.url} answered {status}, and not as flowRS does. Check the URL.")


def _thread(id: str) -> str:
    return f"/api/threads/{quote(id, safe='', errors='replace')}"


def parse_events(chunks: Iterable[bytes]) -> Iterator[Event]:
    """Read the server's event stream. It is split as bytes, since httpx would also end a line at U+2028."""
    unfinished = b""
    for chunk in chunks:
        *messages, unfinished = (unfinished + chunk).split(b"\n\n")
        for message in messages:
            fields = dict(line.partition(b":")[::2] for line in message.split(b"\n"))
            if b"data" in fields:
                yield Event(fields.get(b"event", b"entry").decode().strip(), json.loads(fields[b"data"]))
            else:
                yield Event("keep-alive", {})


def attachment(file: str | PathLike[str]) -> Json:
    """A file as the API takes it. Its first bytes give its type, and any other file is sent as text."""
    content = (path := Path(file)).read_bytes()
    media_type = next((kind for start, kind in _BINARY_TYPES.items() if content.startswith(start)), None)
    if content[:4] + content[8:12] == b"RIFFWEBP":
        media_type = "image/webp"
    if not media_type:
        guess = mimetypes.guess_type(path.name)[0] or ""
        media_type = guess if guess.startswith("text/") or guess == "application/json" else "text/plain"
    return {"name": path.name, "media_type": media_type, "data": base64.b64encode(content).decode()}
