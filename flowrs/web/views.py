"""Refusals as a program or a person should see them."""

from http import HTTPStatus
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

from flowrs.api import problems
from flowrs.config import config
from flowrs.refusals import Refusal


def is_for_programs(request: HttpRequest) -> bool:
    return request.path.split("/")[1] in ("api", "rap", "mcp", "callback", "healthz", "metrics")


def refuse(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    if is_for_programs(request) or refusal.status == 421:
        return problems.response(refusal)
    # Rendered without the request, since the session may be out of reach.
    context = {"title": HTTPStatus(refusal.status).phrase, "detail": refusal.detail, **page_context(request)}
    context |= {"signed_out": refusal.status == 401, "typed": _typed(request)}
    return HttpResponse(render_to_string("flowrs/refusal.html", context), status=refusal.status)


def _typed(request: HttpRequest) -> list[str]:
    """What a refused form held, for a browser that runs no script to keep it."""
    if not hasattr(request, "_post"):  # never read, perhaps because it could not be
        return []
    return [text for field in ("text", "arguments", "document", "request") if (text := request.POST.get(field))]


def forged(request: HttpRequest, reason: str = "") -> HttpResponse:
    detail = "The form was older than your sign-in, or not ours, so nothing was done. Load its page again."
    return refuse(request, Refusal(403, detail))


def page_context(request: HttpRequest) -> dict[str, Any]:
    return {"simulated": config().simulated}


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    return refuse(request, Refusal(400, "The request is malformed, or has too many fields."))


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return refuse(request, Refusal(403, "Your account may not do this. An admin can give it the reviewer role."))


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    hint = " Routes have no trailing slash. /api/schema lists those under /api." if is_for_programs(request) else ""
    return refuse(request, Refusal(404, f"Nothing is at this address.{hint}"))


def server_error(request: HttpRequest) -> HttpResponse:
    return refuse(request, Refusal(500, "The server hit a bug. Its log has the details."))
