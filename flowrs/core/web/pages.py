"""What every page's view needs: a person, and forms whose text can be stored."""

import json
from collections.abc import Callable
from functools import wraps
from typing import Any

from django import forms
from django.contrib.auth.views import redirect_to_login
from django.core.paginator import Page, Paginator
from django.http import HttpRequest, HttpResponse
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_http_methods

from flowrs.core.auth import actor_of_user
from flowrs.core.config import config
from flowrs.core.errors import ApiError
from flowrs.core.text import digest, from_json
from flowrs.core.web import hidden

View = Callable[..., HttpResponse]

SIGNED_OUT = "You are signed out, so nothing was done. Sign in and try again: what you typed is kept."
OUTDATED = "Someone else has signed in, or flowRS was upgraded, since this page was loaded. Load it again."


def page(*methods: str) -> Callable[[View], View]:
    """Decorate a page's view: allow these methods, require a person, and call it as `view(request, actor, …)`."""

    def decorate(view: View) -> View:
        @require_http_methods([*methods, *(["HEAD"] if "GET" in methods else [])])
        @wraps(view)
        def guarded(request: HttpRequest, **parts: Any) -> HttpResponse:
            if not request.user.is_authenticated:
                if request.method == "POST":
                    request.POST.get("text")  # once it is read, the refusal's page gives back what was typed
                    raise ApiError(401, SIGNED_OUT)
                return redirect_to_login(request.get_full_path())
            if not (actor := actor_of_user(request.user)):
                raise ApiError(403, "Your account may not review. An admin can give it the reviewer role.")
            # Our script always says who it posts for. Refuse 0.1.0's, in which one stray key press can approve.
            is_a_fetch = "origin" in request.headers and request.headers.get("accept") == "*/*"
            if is_a_fetch and request.POST and request.POST.get("signed_in_as") != request.user.get_username():
                raise ApiError(409, OUTDATED)
            return view(request, actor, **parts)

        return guarded

    return decorate


def paged(request: HttpRequest, rows: Any, size: int) -> Page[Any]:
    return Paginator(rows, size).get_page(request.GET.get("page"))


def body_limit() -> str:
    """The most that a request may hold, in words."""
    limit = config().rate_agent_max_body_bytes
    return f"{limit} bytes" if limit % 2**20 else f"{limit // 2**20} MiB"


def download(name: str, value: Any) -> HttpResponse:
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return HttpResponse(json.dumps(value, indent=2, ensure_ascii=False), "application/json", headers=headers)


def editable(value: Any) -> str:
    """JSON for a text area, where a hidden character can only be seen as an escape."""
    return json.dumps(value, indent=2, ensure_ascii=hidden.anywhere_in(value))


def json_object(source: str | bytes) -> dict[str, Any]:
    try:
        value = from_json(source)
    except ValueError as error:
        raise forms.ValidationError(f"This is not usable JSON: {error}.") from None
    if not isinstance(value, dict):
        raise forms.ValidationError("This must be one JSON object, in braces.")
    return value


class MultilineText(forms.CharField):
    widget = forms.Textarea

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")  # browsers send every line's end as CRLF


class JSONObject(forms.Field):
    widget = forms.Textarea({"class": "code", "spellcheck": "false"})

    def to_python(self, value: Any) -> dict[str, Any] | None:
        return json_object(value) if value and value.strip() else None

    def validate(self, value: Any) -> None:
        if value is None:
            super().validate(value)


def key_for(form_key: str, content: Any) -> str:
    """An idempotency key for this content from this form.

    A form whose answer was lost keeps its key, and other content must not be refused as a repeat of the first.
    """
    return f"{form_key[:64]}-{digest(content)[:16]}"
