"""Showing a person what they may have overlooked in their edit, before their approval of it counts."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from django.db import transaction

from flowrs.core.actors import PERSON, Actor
from flowrs.core.errors import ApiError
from flowrs.core.text import digest, excerpt, to_json
from review import items
from review.differences import differences
from review.kinds import Decision, Findings
from review.models import Item

MAX_NAMED = 5  # changes of shape in one refusal
_TYPES = {
    bool: "true or false",
    int: "a whole number",
    float: "a decimal number",
    str: "text",
    list: "a list",
    dict: "an object",
    type(None): "null",
}


def require_confirmed(item: Item, decision: Decision, findings: Findings, actor: Actor) -> Findings:
    """Refuse an edit once, if the person may have overlooked something in it.

    What the tool would get is stored, so that the same edit then runs with exactly the values that the refusal named.
    The person's token is exempt, because a program holds it.
    """
    if actor == PERSON or decision.arguments is None or (key := digest(decision.arguments)) not in findings.resolved:
        return findings
    if not (warning := _warning(item, decision.arguments, resolved := findings.resolved[key])):
        return findings
    if key in (earlier := item.shown.get("unconfirmed_edits", {}).get(actor.name, {})):
        return replace(findings, resolved=earlier)
    with transaction.atomic():
        if (item := items.locked(item)).is_open:
            item.shown["unconfirmed_edits"] = item.shown.get("unconfirmed_edits", {}) | {actor.name: {key: resolved}}
            item.save(update_fields=["shown"])
    raise ApiError(400, f"arguments: {warning} To run it so, approve again.")


def _warning(item: Item, edit: dict[str, Any], resolved: dict[str, Any]) -> str:
    """Say what the person may have overlooked, or return "".

    For a tool that flowRS runs, name the values that they have neither typed nor been shown. The tool of an agent
    that runs elsewhere has no schema here, so name each change to the arguments' names and types instead.
    """
    if item.is_outside:
        changes = list(_changes_of_shape(item.pending_arguments, edit))
        more = [f"and {len(changes) - MAX_NAMED} more"] if len(changes) > MAX_NAMED else []
        return f"The caller may not expect your edit: {'; '.join(changes[:MAX_NAMED] + more)}." if changes else ""
    shown = item.differences
    unseen = (each for each in differences(edit, resolved) if each not in shown)
    values = "; ".join(f"{each.path} = {to_json(each.value)}" for each in unseen)
    return values and f"With your edit, the tool would get {values}."


def _changes_of_shape(before: Any, after: Any, path: str = "") -> Iterator[str]:
    """Describe each name that an edit adds or removes, and each value whose type it changes."""
    if isinstance(before, dict) and isinstance(after, dict):
        for name in before | after:
            inner = f"{path}.{name}" if path else name
            if name in before and name in after:
                yield from _changes_of_shape(before[name], after[name], inner)
            else:
                yield f"{excerpt(inner, 80)} is {'new' if name in after else 'gone'}"
    elif isinstance(before, list) and isinstance(after, list):
        if len(before) == len(after):  # otherwise there is no telling which elements belong together
            for index, pair in enumerate(zip(before, after, strict=True)):
                yield from _changes_of_shape(*pair, f"{path}[{index}]")
    elif before is not None and type(before) is not type(after) and (type(before), type(after)) != (float, int):
        yield f"{excerpt(path, 80)} was {_TYPES[type(before)]} and is now {_TYPES[type(after)]}"
