"""The bodies of callbacks, within the size limit. Standard library only."""

import json
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

from flowrs.core.text import to_json

RESULT: dict[str, Any] = {"type": "tool_result"}
SUMMARY_CHARACTERS = 120
COUNT_ROOM = 10  # bytes for `dropped` to grow by while an event waits
LEAST_ROOM = 256  # bytes for an event, or for the note that a result was cut


def result(
    names: dict[str, Any],
    text: str,
    limit: int,
    *,
    diff: Any = None,
    images: Sequence[dict[str, str]] = (),
    subscription: bool = False,
) -> str:
    """The body of a `tool_result`. The text gets its room first, and images and `display_as` get what is left."""
    message = RESULT | names | ({"subscription": True} if subscription else {})
    message["text"] = truncated(names, text, limit - 20 * subscription)
    content = [{"type": "text", "text": message["text"]}, *({"type": "image", **image} for image in images)]
    if images and _size(with_images := message | {"content": content}) <= limit:
        message = with_images
    line = [{"type": "text", "content": _summary(text)}]
    for display in ([{"type": "diff", "content": diff}, *line] if diff else line, line):
        if _size(whole := message | {"display_as": display}) <= limit:
            return to_json(whole)
    return to_json(message)


def event(names: dict[str, Any], content: dict[str, Any], final: bool, limit: int) -> str:
    """The body of a `subscription_event`. One that is too large keeps only its counts, and says that it was cut."""
    final_flag = {"final": True} if final else {}
    route = {"type": "subscription_event", "group_id": names["group_id"], "tool_call_id": names["id"]}
    body = to_json(route | {"text": to_json(content | final_flag), "associative": True} | final_flag)
    if (size := len(body.encode())) <= limit - COUNT_ROOM or "cut" in content:
        return body
    counts = {name: content[name] for name in ("seq", "dropped", "ended") if name in content}
    return event(names, counts | {"cut": f"{size} bytes, past FLOWRS_RAP_MAX_RESULT_BYTES"}, final, limit)


def with_dropped(event: bytes, dropped: int) -> str:
    message = json.loads(event)
    return to_json(message | {"text": to_json(json.loads(message["text"]) | {"dropped": dropped})})


def has_room(names: dict[str, Any], limit: int) -> bool:
    return _size(RESULT | names) + LEAST_ROOM <= limit


def truncated(names: dict[str, Any], text: str, limit: int, suffix: str = "", size: int | None = None) -> str:
    """The text and its suffix, or as many characters as fit in a body of `limit` bytes, and a note that says so.

    `size` is the bytes of the whole result, if the text is already only a part of it.
    """
    envelope = RESULT | names
    if len(text) <= limit and _size(envelope | {"text": text + suffix}) <= limit:
        return text + suffix
    size = size or len(text.encode())
    note = f"\n[Cut here: the result has {size} bytes, and FLOWRS_RAP_MAX_RESULT_BYTES is {limit}.]{suffix}"
    lengths = range(1, min(len(text), limit))
    return text[: bisect_right(lengths, limit, key=lambda n: _size(envelope | {"text": text[:n] + note}))] + note


def _size(message: dict[str, Any]) -> int:
    return len(to_json(message).encode())


def _summary(text: str) -> str:
    """One line for display: the fields of a JSON object in brief, or else the start of the text."""
    try:
        fields = json.loads(text[:100_000]).items()
        text = ", ".join(f"{name} {_brief(value)}" for name, value in fields).encode(errors="replace").decode()
    except (ValueError, AttributeError, RecursionError):
        text = text[: 4 * SUMMARY_CHARACTERS]
    line = " ".join(text.split()) or "(no output)"
    return line if len(line) <= SUMMARY_CHARACTERS else line[: SUMMARY_CHARACTERS - 1] + "…"


def _brief(value: Any) -> str:
    if isinstance(value, dict):
        return f"({', '.join(list(value)[:5])})"
    return f"({len(value)} items)" if isinstance(value, list) else str(value)
