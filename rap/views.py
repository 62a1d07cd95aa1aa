"""The routes of the Reactive Agent Protocol. Unknown fields are ignored, as it asks."""

from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse

from flowrs.actors import Actor
from flowrs.api.parsing import json_body
from flowrs.refusals import Refusal
from flowrs.web.handler import HandOver
from rap import accepting, catalogue
from rap.door import door

MAX_ID_BYTES = 256


@door("GET")
def toolset(request: HttpRequest, actor: Actor) -> HttpResponse:
    return JsonResponse(catalogue.toolset())


@door("POST")
def invoke(request: HttpRequest, actor: Actor) -> HttpResponse:
    body = json_body(request.body)
    if not isinstance(url := body.get("callback_url"), str):
        raise Refusal(400, "callback_url: Must be a string, the address that the answer is sent to.")
    names = {field: _identifier(body, field) for field in ("operation", "id", "group_id")}
    call_id = body.get("call_id") if body.get("call_id") in (None, "") else _identifier(body, "call_id")
    accepting.invoke(
        accepting.Asked(**names, callback_url=url, arguments=body.get("arguments"), call_id=call_id), actor=actor
    )
    return HttpResponse()


@door("POST")
def cancel_tool_call(request: HttpRequest, actor: Actor) -> HttpResponse:
    body = json_body(request.body)
    accepting.cancel(_identifier(body, "thread_id"), _identifier(body, "tool_call_id"), actor=actor)
    return HttpResponse()


@door("POST")
def close_thread(request: HttpRequest, actor: Actor) -> HttpResponse:
    accepting.close(_identifier(json_body(request.body), "thread_id"), actor=actor)
    return HttpResponse()


@door("POST", calls_back=False)
def mcp(request: HttpRequest, actor: Actor) -> HttpResponse:
    from rap import mcp_server  # the SDK is slow to load, and no worker needs it

    json_body(request.body)  # the SDK would take a NUL or a NaN, which cannot be stored
    return HandOver(mcp_server.application(actor))


def _identifier(body: dict[str, Any], field: str) -> str:
    if not isinstance(value := body.get(field), str) or not 0 < len(value.encode()) <= MAX_ID_BYTES:
        raise Refusal(400, f"{field}: Must be a string of 1 to {MAX_ID_BYTES} bytes.")
    return value
