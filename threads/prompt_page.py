"""The page that shows the request which a model was sent."""

import json
import re
from collections.abc import Iterator
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from flowrs.core.actors import Actor
from flowrs.core.errors import ApiError
from flowrs.core.text import pretty
from flowrs.core.web.pages import page
from threads import actions, prompts

TURNS = ("system", "instructions", "messages", "input")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{2000,}={0,2}")  # an attachment's bytes, or signed reasoning


@page("GET")
def prompt(request: HttpRequest, actor: Actor, id: str, seq: int) -> HttpResponse:
    thread = actions.get(id, actor=actor)
    if seq >= 2**31:
        raise ApiError(404, "This thread has no such entry.")
    body = prompts.request_for(thread.id, seq)
    rest = json.loads(body)
    tools, turns = rest.pop("tools", []), [turn for key in TURNS for turn in _as_turns(key, rest.pop(key, []))]
    context = {"section": "threads", "thread": thread, "seq": seq, "size": len(body), "turns": turns}
    return render(request, "threads/prompt.html", context | {"tools": tools, "rest": rest})


def _as_turns(key: str, value: Any) -> Iterator[tuple[str, str]]:
    """The role and the text of each message under a key of the request, whatever its format."""
    for turn in value if isinstance(value, list) else [{"content": value}]:
        role = turn.pop("role", "system" if key in ("system", "instructions") else turn.get("type", ""))
        content = turn.pop("content", None) or []
        parts = [*(content if isinstance(content, list) else [content]), *([turn] if turn else [])]
        texts = (part.get("text", part) if isinstance(part, dict) else part for part in parts)
        yield (
            role.replace("_", " "),
            _BASE64.sub(lambda found: f"({len(found[0]):,} characters of base64)", "\n\n".join(map(pretty, texts))),
        )
