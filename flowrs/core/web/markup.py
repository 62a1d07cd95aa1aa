"""Text from users, models and tools as HTML that stays text, and the template filters that show it."""

import re
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

from django import template
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt

from flowrs.core import clock
from flowrs.core.actors import CLIENT, CLIENT_PREFIX
from flowrs.core.text import pretty
from flowrs.core.web import hidden

FOLD_LINES, FOLD_CHARACTERS = 12, 1200
UNITS = [("d", 86_400), ("h", 3600), ("min", 60)]
JSON_TYPES = {str: "text", bool: "boolean", int: "number", float: "number", list: "list", dict: "object"}

register = template.Library()


def revealed(text: str) -> SafeString:
    """Escape a text, and show its hidden characters as codes."""
    marked = (
        escape(part) if kind == "text" else format_html('<span class="hidden-{}">{}</span>', kind, part)
        for kind, part in hidden.pieces(text)
    )
    return mark_safe("".join(marked))


@register.filter
def with_code(message: str) -> SafeString:
    """Escape a message that is also sent as plain text, and show what it has in backticks as code."""
    return mark_safe(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(message)))


def host_of(url: str) -> str | None:
    """The host of an HTTP address, or None unless a browser would read the same host from it."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return None
    plain = parts.scheme in ("http", "https") and "@" not in parts.netloc and "%" not in parts.netloc
    return parts.hostname if plain else None


def _text(renderer: Any, tokens: Any, index: int, *_: Any) -> str:
    return revealed(tokens[index].content)


def _link_open(renderer: Any, tokens: Any, index: int, options: Any, env: dict[str, Any]) -> str:
    env["url"] = tokens[index].attrs["href"]
    return format_html('<a href="{}" rel="noopener noreferrer nofollow" target="_blank">', env["url"])


def _link_close(renderer: Any, tokens: Any, index: int, options: Any, env: dict[str, Any]) -> str:
    return format_html('</a> <span class="host">({})</span>', host_of(env["url"]))


def _code_block(*arguments: Any) -> str:
    return f"<pre>{_text(*arguments)}</pre>"


# No images: fetching one would tell its host whatever the model put in the address. No references or headings:
# the first can hide text, and the second would pass for the page's own.
_markdown = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
_markdown.disable(["image", "reference"])
_markdown.validateLink = lambda url: host_of(url) is not None  # type: ignore[method-assign]
for _rule, _render in {
    "text": _text,
    "code_inline": lambda *arguments: f"<code>{_text(*arguments)}</code>",
    "code_block": _code_block,
    "fence": _code_block,
    "link_open": _link_open,
    "link_close": _link_close,
    "heading_open": lambda *_: "<p><strong>",
    "heading_close": lambda *_: "</strong></p>",
    "th_open": lambda *_: "<th>",  # alignment is an inline style, which the pages' policy forbids
    "td_open": lambda *_: "<td>",
}.items():
    _markdown.add_render_rule(_rule, _render)


@register.filter
def markdown(text: str) -> SafeString:
    return SafeString(_markdown.render(text))


@register.filter
def verbatim(value: Any) -> SafeString:
    """Show all of a text or JSON value."""
    return format_html('<span class="verbatim" dir="auto">{}</span>', revealed(pretty(value)))


@register.filter
def line(value: Any) -> SafeString:
    """Show a title or summary so that it cannot change the direction of what is around it."""
    return format_html("<bdi>{}</bdi>", revealed(str(value)))


@register.filter
def speaker(actor: str) -> SafeString:
    """Show who wrote a message. A client's stored name starts with "agent", which a reader would take for the model."""
    if actor == CLIENT.name:
        return line("Client")
    return line(f"{actor.removeprefix(CLIENT_PREFIX)} (client)" if actor.startswith(CLIENT_PREFIX) else actor)


@register.filter
def folded(value: Any) -> SafeString:
    """Show the start of a value, and the rest behind a fold that says how much it hides."""
    text = pretty(value)
    head = "".join(text[:FOLD_CHARACTERS].splitlines(keepends=True)[:FOLD_LINES])
    if len(rest := text[len(head) :]) < 200 and rest.count("\n") < 4:
        return verbatim(text)
    hides = f"{rest.count(chr(10)) + 1:,} more lines, {len(rest):,} characters"
    return format_html(
        '{}<details class="fold"><summary>Show {}</summary>{}</details>', verbatim(head), hides, verbatim(rest)
    )


@register.filter
def when(moment: datetime | str | None, past: str = "{} ago") -> str:
    """Show a time relative to now, as in "5 min ago" or "in 2 h"."""
    if not moment:
        return ""
    moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    seconds = (clock.now() - moment).total_seconds()
    span = next((f"{round(abs(seconds) / size)} {unit}" for unit, size in UNITS if abs(seconds) >= size), None)
    span = span or (f"{round(-seconds)} s" if seconds <= -1 else None)
    label = "just now" if not span else past.format(span) if seconds > 0 else f"in {span}"
    return format_html('<time datetime="{}" title="{} UTC">{}</time>', f"{moment:%FT%TZ}", f"{moment:%F %T}", label)


@register.filter
def spend(spent: dict[str, int | None], budget: dict[str, int | None] | None = None) -> str:
    """Show what was spent, as in "5,009 of 200,000 tokens · $0.0163"."""
    tokens = " of ".join(f"{each['tokens']:,}" for each in (spent, budget) if each)
    micros = [spent["usd_micros"] or 0, *filter(None, [(budget or {}).get("usd_micros")])]
    dollars = " of ".join(f"${each / 1e6:,.{4 if each < 100_000 else 2}f}" for each in micros)
    return f"{tokens} tokens · {dollars}" if any(micros) else f"{tokens} tokens"


@register.filter
def json_type(value: Any) -> str:
    return JSON_TYPES.get(type(value), "null")


@register.filter
def pairs(mapping: dict[str, Any] | None) -> list[tuple[str, Any]]:
    """A mapping's items. In a template, `mapping.items` would give the value of a key named "items", if it had one."""
    return list(mapping.items()) if mapping else []
