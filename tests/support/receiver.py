"""A loopback server that is POSTed to, and answers as a test scripts it."""

import json
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LONGEST_S = 60  # of any misbehaviour, should a test forget to end it


@dataclass
class Received:
    path: str
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


def answer(status, **headers):
    def act(handler):
        handler.send_response(status)
        for name, value in ({"Content-Length": "0"} | headers).items():
            handler.send_header(name, value)
        handler.end_headers()

    return act


def raw(data):
    return lambda handler: handler.wfile.write(data)


def hang_up(handler):
    """Close the connection with no answer."""


def hold(handler):
    """Answer 200 once the test calls `release`."""
    handler.server.released.wait(LONGEST_S)
    answer(200)(handler)


def drip(start=b"HTTP/1.1 200 OK\r\nX-Slow: "):
    """Send `start`, then a byte at a time until `release`."""

    def act(handler):
        handler.wfile.write(start)
        for _ in range(LONGEST_S * 20):
            if handler.server.released.wait(0.05):
                return
            handler.wfile.write(b"x")

    return act


endless_body = drip(b"HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\n")


class Receiver(ThreadingHTTPServer):
    """Each request takes the next step of `script(...)`, and then whatever `respond(received)` returns.

    A step is a status, or one of this module's behaviours. `tls` is a server's SSL context.
    """

    request_queue_size = 256
    page = None  # what any GET is answered with

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.port = self.server_address[1]
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.url = f"{self.origin}/callback"
        self.received = []
        self.respond = lambda received: 200
        self.released = threading.Event()
        self._steps = deque()
        self._lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.release()
        self.shutdown()
        self.server_close()

    def script(self, *steps):
        self._steps.extend(steps)

    def release(self):
        self.released.set()

    @property
    def bodies(self):
        """As JSON, one for each request, whatever it was answered."""
        return [received.json for received in list(self.received)]

    def step_for(self, received):
        with self._lock:
            self.received.append(received)
            step = self._steps.popleft() if self._steps else self.respond(received)
        return answer(step) if isinstance(step, int) else step


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        with suppress(OSError):  # the sender has gone
            size = int(self.headers["Content-Length"] or 0)
            if len(body := self.rfile.read(size)) == size:
                self.server.step_for(Received(self.path, self.headers, body))(self)

    def do_GET(self):
        page = json.dumps(self.server.page).encode()
        answer(200, **{"Content-Length": str(len(page))})(self)
        self.wfile.write(page)

    def log_message(self, *_):
        pass
