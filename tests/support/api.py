"""The HTTP API as a test calls it, in process or over a socket."""

import json

from django.test import Client

GRAPH = {
    "name": "smoothing",
    "rate_hz": 1000,
    "nodes": {
        "wave": {"kind": "sine", "hz": 5, "amplitude": 1},
        "smooth": {"kind": "lowpass", "in": "wave", "cutoff_hz": 20},
        "out": {"kind": "scope", "in": "smooth"},
    },
}
REFUND = {"order": "A-17", "cents": 250}


def cutoff(hz):
    return {"patch": {"nodes": {"smooth": {"cutoff_hz": hz}}}, "reason": "Smoother."}


def entries(thread, kind):
    return [entry for entry in thread["history"] if entry["kind"] == kind]


def results(thread):
    return [entry["text"] for entry in entries(thread, "result")]


def waits(thread):
    return [wait["kind"] for wait in thread["waiting_on"]]


class Api:
    def __init__(self, token):
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}

    def send(self, method, path, content):
        return Client().generic(method, path, content, "application/json", headers=self.headers)

    def request(self, method, path, body=None):
        return self.send(method, path, b"" if body is None else body if type(body) is bytes else json.dumps(body))

    def get(self, path):
        return self.request("GET", path)

    def post(self, path, body=None):
        return self.request("POST", path, body)

    def ok(self, method, path, body=None):
        response = self.request(method, path, body)
        assert response.status_code < 300, response.content
        return response.json()

    def start(self, request="Do the job.", **fields):
        return self.ok("POST", "/api/threads", {"request": request, **fields})["id"]

    def thread(self, id):
        return self.ok("GET", f"/api/threads/{id}")

    def say(self, id, /, text, **fields):
        return self.ok("POST", f"/api/threads/{id}/input", {"text": text, **fields})

    def event(self, id, /, subscription, event, **fields):
        return self.ok("POST", f"/api/threads/{id}/input", {"subscription": subscription, "event": event, **fields})

    def close(self, id):
        return self.ok("POST", f"/api/threads/{id}/close")

    def items(self, state="open"):
        return self.ok("GET", f"/api/review?state={state}&limit=200")["results"]

    def item(self):
        """The one open item."""
        (item,) = self.items()
        return item

    def decide(self, item, decision="approve", **fields):
        return self.post(f"/api/review/{item['id']}/decide", {"decision": decision, **fields})

    def approve(self, item=None, **fields):
        response = self.decide(item or self.item(), **fields)
        assert response.status_code == 200, response.content
        return response.json()
