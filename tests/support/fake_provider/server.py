"""The fake's HTTP server, its script and its records."""

import itertools
import json
import threading
import traceback
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.fake_provider import anthropic, openai, responses, rules
from tests.support.fake_provider.seen import count_tokens
from tests.support.fake_provider.steps import Answer, Fail, FailInside, Hang, fail, say
from tests.support.fake_provider.violations import Overflow, Violation

MODEL = "fake-model"
KEY = "fake-provider-key"

_FORMATS = {"/v1/chat/completions": openai, "/v1/messages": anthropic, "/v1/responses": responses}


class FakeProvider:
    def __init__(self, window=200_000, keep=True):
        self.window = window
        self.service = None  # whose ways to follow in chat completions: a name from `services.py`
        self.signing_key = ""  # change it, and Anthropic's earlier thinking blocks are refused
        self.respond = lambda seen: say("Done.")
        self.requests = []  # refused ones too, where they could be read
        self.violations = []
        self.billed = 0
        self.hanging = 0
        self.lookups = 0  # of a model listing
        self._keep = keep
        self._steps = deque()
        self._serials = itertools.count(1)
        self._lock = threading.Lock()
        self._released = threading.Event()
        self._closed = False

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.fake = self
        self.anthropic_url = f"http://127.0.0.1:{self._server.server_port}"
        self.openai_url = self.anthropic_url + "/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed = True
        self.release()
        self._server.shutdown()
        self._server.server_close()

    def env(self, wire):
        if wire == "responses":
            return self.env("openai") | {"FLOWRS_THREADS_API": "responses"}
        return {
            "openai": {
                "FLOWRS_THREADS_ENDPOINT": self.openai_url,
                "FLOWRS_THREADS_MODEL": MODEL,
                "FLOWRS_THREADS_API_KEY": KEY,
                "FLOWRS_THREADS_UNTAGGED_REASONING": "false",
            },
            "anthropic": {"ANTHROPIC_BASE_URL": self.anthropic_url, "ANTHROPIC_API_KEY": KEY},
        }[wire]

    def script(self, *steps):
        with self._lock:
            self._steps.extend(steps)

    def release(self):
        """Let go of the requests that hang now. A later `hang` waits for a later release."""
        with self._lock:
            self._released.set()
            self._released = threading.Event()

    def _listing(self, path):
        with self._lock:
            self.lookups += 1
        if path == "/v1/models":
            return 200, {"object": "list", "data": [{"id": MODEL, "meta": {"n_ctx": self.window}}]}
        if path.startswith("/v1/models/"):
            return 200, {"id": path.removeprefix("/v1/models/"), "max_input_tokens": self.window, "max_tokens": 64_000}
        return 404, openai.error("no such route")

    def _complete(self, wire, data, headers):
        """The status, body and headers of the answer, or None when the fake closed first."""
        try:
            seen = self._admit(wire, data, headers)
        except Violation as violation:
            self.violations.append(str(violation))
            return 400, wire.error(str(violation), isinstance(violation, Overflow)), {}
        step, hangs = self._next_step(seen), 0
        while isinstance(step, Hang):
            step, hangs = step.then, hangs + 1
        if isinstance(step, Fail):
            body = wire.error("a scripted failure") if step.body is None else step.body
            answer = step.status, body, _wait(step)
        elif isinstance(step, FailInside):
            if step.after:
                self._bill(seen, Answer(step.after))
            answer = 200, wire.broken_stream(step), {"Content-Type": "text/event-stream", **_wait(step)}
        else:
            events = wire.stream(seen, step, self._bill(seen, step), next(self._serials))
            answer = 200, events, {"Content-Type": "text/event-stream"}
            if step.pauses:
                answer += (events.index("\n\n", events.index(json.dumps(step.text[: len(step.text) // 2]))) + 2,)
        return answer if all(self._hang() for _ in range(hangs)) else None

    def _admit(self, wire, data, headers):
        try:
            seen = wire.read(json.loads(data.decode()), headers)
            seen.service, seen.signing_key = self.service, self.signing_key
            if self._keep:
                self.requests.append(seen)
            rules.check(seen, wire.CALL_ID, self.window)
            wire.check(seen)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise Violation(f"a malformed request: {error!r}") from None
        return seen

    def _next_step(self, seen):
        with self._lock:
            if self._steps:
                return self._steps.popleft()
        try:
            return self.respond(seen)
        except Exception:  # on this thread it would fail no test
            self.violations.append(f"the test's `respond` raised: {traceback.format_exc()}")
            return fail(400)

    def _bill(self, seen, answer):
        written = count_tokens(answer.text + "".join(name + arguments for name, arguments in answer.calls))
        usage = {"input": seen.tokens, "output": min(max(written, 1), seen.max_output), "cached": 0}
        usage |= answer.usage if isinstance(answer.usage, dict) else {}
        usage["input"] = max(usage["input"], usage["cached"])
        with self._lock:
            self.billed += usage["input"] + usage["output"]
        return usage

    def _hang(self):
        with self._lock:
            if self._closed:
                return False
            released = self._released
            self.hanging += 1
        released.wait()
        with self._lock:
            self.hanging -= 1
        return not self._closed


def _wait(step):
    return {} if step.retry_after is None else {"Retry-After": step.retry_after}


class _Server(ThreadingHTTPServer):
    request_queue_size = 4096


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # tests kill clients mid-request
            super().handle()

    def do_OPTIONS(self):
        """As at Anthropic, a page gets in only by saying that it means to."""
        asked = self.headers["Access-Control-Request-Headers"]
        is_refused = "x-api-key" in asked and "anthropic-dangerous-direct-browser-access" not in asked
        self._send(400 if is_refused else 200, b"", {"Access-Control-Allow-Headers": asked})

    def do_GET(self):
        self._send(*self.server.fake._listing(self.path), {})

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        data = self.rfile.read(length)
        headers = {name.lower(): value for name, value in self.headers.items()}
        if self.path not in _FORMATS:
            self._send(404, openai.error("no such route"), {})
        elif len(data) == length and (answer := self.server.fake._complete(_FORMATS[self.path], data, headers)):
            self._send(*answer)

    def _send(self, status, body, headers, pause_at=0):
        if not isinstance(body, bytes):
            body = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Access-Control-Allow-Origin", "*")
        for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[:pause_at])
        if not pause_at or self.server.fake._hang():
            self.wfile.write(body[pause_at:])

    def log_message(self, *_):
        pass
