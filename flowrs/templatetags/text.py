"""How pages show text, times and amounts."""

from datetime import datetime
from typing import Any

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString

from flowrs import clock
from flowrs.web import markup

FOLD_LINES, FOLD_CHARACTERS = 12, 1200
UNITS = [("d", 86_400), ("h", 3600), ("min", 60)]

register = template.Library()
register.filter("markdown", markup.markdown)


@register.filter
def verbatim(value: Any) -> SafeString:
    """All of a text or JSON value."""
    return format_html('<span class="verbatim" dir="auto">{}</span>', markup.revealed(markup.pretty(value)))


@register.filter
def line(value: Any) -> SafeString:
    """A title or summary, which cannot change the direction of what is around it."""
    return format_html("<bdi>{}</bdi>", markup.revealed(str(value)))


@register.filter
def folded(value: Any) -> SafeString:
    """The start, and the rest behind a fold that says how much it hides."""
    text = markup.pretty(value)
    head = "".join(text[:FOLD_CHARACTERS].splitlines(keepends=True)[:FOLD_LINES])
    if len(rest := text[len(head) :]) < 200 and rest.count("\n") < 4:
        return verbatim(text)
    hides = f"{rest.count(chr(10)) + 1:,} more lines, {len(rest):,} characters"
    return format_html('{}<details class="fold"><summary>Show {}</summary>{}</details>', verbatim(head), hides, verbatim(rest))


@register.filter
def when(moment: datetime | str | None) -> str:
    if not moment:
        return ""
    moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    seconds = (clock.now() - moment).total_seconds()
    span = next((f"{round(abs(seconds) / size)} {unit}" for unit, size in UNITS if abs(seconds) >= size), None)
    said = "just now" if not span else f"{span} ago" if seconds > 0 else f"in {span}"
    return format_html('<time datetime="{}" title="{} UTC">{}</time>', f"{moment:%FT%TZ}", f"{moment:%F %T}", said)


@register.filter
def amount(meters: dict[str, int | None]) -> str:
    tokens, micros = f"{meters['tokens']:,} tokens", meters["usd_micros"]
    return f"{tokens} · ${micros / 1e6:,.{4 if micros < 1e6 else 2}f}" if micros else tokens


@register.filter
def json_type(value: Any) -> str:
    return {str: "text", bool: "boolean", int: "number", float: "number", list: "list", dict: "object"}.get(type(value), "null")
