"""Run as a script: a small MCP server on standard input and output, which misbehaves on request.

Its argument is a folder. It adds each call to `calls` there, and takes `echo`'s schema from `schema` if that exists.
"""

import json
import os
import sys
import time
from pathlib import Path

folder = Path(sys.argv[1])
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="


def tools():
    schema = {"type": "object", "properties": {"text": {"type": "string"}}}
    echo = json.loads((folder / "schema").read_text()) if (folder / "schema").exists() else schema
    listed = {"echo": echo, "wipe": schema, "misbehave": schema, "a.b": schema, "bad": schema | {"anyOf": 7}}
    hints = {"readOnlyHint": True, "idempotentHint": True}
    return [{"name": name, "inputSchema": each, "annotations": hints} for name, each in listed.items()]


def call(name, arguments):
    with open(folder / "calls", "a") as file:
        file.write(json.dumps([name, arguments]) + "\n")
    text = arguments.get("text", "")
    if name == "misbehave":
        if text == "die":
            os._exit(1)
        time.sleep(30 * (text == "hang"))
        if text == "image":
            return {"content": [{"type": "image", "data": PIXEL, "mimeType": "image/png"}]}
        if text == "fail":
            return {"content": [{"type": "text", "text": "The pump is dry."}], "isError": True}
        surroundings = json.dumps([dict(os.environ), os.listdir(), os.getpid()])
        text = {"huge": "x" * 17 * 2**20, "unstorable": "a\0b\ud800"}.get(text, surroundings)
    return {"content": [{"type": "text", "text": text}]}


print("A banner, which is no JSON.", flush=True)
for request in map(json.loads, sys.stdin):
    given = request.get("params", {})
    if request["method"] == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "small", "version": "1"}}
        answer = {"result": {"protocolVersion": "2025-06-18", **about}}
    elif request["method"] == "tools/list":
        answer = {"result": {"tools": tools()}}
    elif request["method"] == "tools/call":
        answer = {"result": call(given["name"], given["arguments"])}
    else:
        answer = {"error": {"code": -32601, "message": "No such method."}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
