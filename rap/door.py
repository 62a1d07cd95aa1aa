"""Who may come through /rap and /mcp: an agent, never a person, and no web page that is not listed."""

from collections.abc import Callable
from functools import wraps

from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt

from flowrs.actors import Actor
from flowrs.api import access, problems
from flowrs.config import config
from flowrs.refusals import Refusal
from flowrs.web.middleware import NO_JOURNAL

View = Callable[[HttpRequest, Actor], HttpResponse]


def door(method: str, *, calls_back: bool = True) -> Callable[[View], Callable[[HttpRequest], HttpResponse]]:
    def decorate(view: View) -> Callable[[HttpRequest], HttpResponse]:
        @csrf_exempt  # no cookie counts here
        @wraps(view)
        def guarded(request: HttpRequest) -> HttpResponse:
            origin = request.headers.get("origin")
            is_listed = origin is not None and origin.lower() in config().mcp_http_origins
            try:
                if config().mcp_http_profile == "off":
                    raise Refusal(404, "This server's tools are off (FLOWRS_MCP_HTTP_PROFILE).")
                if origin is not None and not is_listed:
                    raise Refusal(403, "A web page may call this only if FLOWRS_MCP_HTTP_ORIGINS lists its origin.")
                if is_listed and request.method == "OPTIONS":
                    response = _preflight(request, method)
                else:
                    response = view(request, _admit(request, method, calls_back))
            except Refusal as refusal:
                response = problems.response(refusal)
                response["Allow"] = method
            if is_listed:
                response["Access-Control-Allow-Origin"] = str(origin)
            return response

        return guarded

    return decorate


def _admit(request: HttpRequest, method: str, calls_back: bool) -> Actor:
    if not (holders := access.holders(request.headers)):
        raise Refusal(401, access.NO_TOKEN)
    if any(holder.is_person for holder in holders):
        raise Refusal(403, "That is the person's token, which no runtime may hold. Send FLOWRS_AGENT_TOKEN.")
    if calls_back and not config().rap_callback_origins:
        raise Refusal(403, "FLOWRS_RAP_CALLBACK_ORIGINS is not set, so there is nowhere that an answer may go.")
    if not config().journal:
        raise Refusal(503, NO_JOURNAL)
    if request.method != method:
        raise Refusal(405, f"This route takes {method}.")
    return holders[0]


def _preflight(request: HttpRequest, method: str) -> HttpResponse:
    asked = request.headers.get("access-control-request-headers", "")
    return HttpResponse(
        status=204, headers={"Access-Control-Allow-Methods": method, "Access-Control-Allow-Headers": asked}
    )
