"""A RAP runtime as a test plays it: it invokes, and reads what its receiver was sent."""

import itertools
import json


class Runtime:
    def __init__(self, api, receiver, group="thread_1"):
        self.api, self.receiver, self.group = api, receiver, group
        self._ids = (f"call_{number}" for number in itertools.count(1))

    def body(self, operation="lookup", arguments=None, **fields):
        arguments = {"query": "a"} if arguments is None and operation == "lookup" else arguments
        route = {"id": next(self._ids), "group_id": self.group, "callback_url": self.receiver.url}
        return {"operation": operation, "arguments": arguments, **route, **fields}

    def send(self, body):
        return self.api.post("/rap/invoke", body)

    def invoke(self, operation="lookup", arguments=None, **fields):
        body = self.body(operation, arguments, **fields)
        response = self.send(body)
        assert (response.status_code, response.content) == (200, b"")
        return body["id"]

    def cancel(self, id):
        body = {"thread_id": self.group, "tool_call_id": id}
        assert self.api.post("/rap/cancel_tool_call", body).status_code == 200

    def close(self):
        assert self.api.post("/rap/close_thread", {"thread_id": self.group}).status_code == 200

    def messages(self, id):
        return [body for body in self.receiver.bodies if id in (body.get("id"), body.get("tool_call_id"))]

    def text(self, id):
        """Of the call's one message."""
        (message,) = self.messages(id)
        return message["text"]

    def events(self, id):
        return [json.loads(body["text"]) for body in self.messages(id) if body["type"] == "subscription_event"]
