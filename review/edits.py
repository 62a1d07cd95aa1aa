"""Showing a person what the tool makes of their edit, before their approval of it counts."""

from dataclasses import replace

from django.db import transaction

from flowrs.core.actors import PERSON, Actor
from flowrs.core.errors import ApiError
from flowrs.core.text import digest, to_json
from review import items
from review.differences import differences
from review.kinds import Decision, Findings
from review.models import Item


def require_confirmed(item: Item, decision: Decision, findings: Findings, actor: Actor) -> Findings:
    """Refuse an edit once, if the tool would get a value that the person has neither typed nor been shown.

    The refusal names those values. They are stored, so that the same edit then runs with exactly them. The person's
    token is exempt, because a program holds it.
    """
    if actor == PERSON or decision.arguments is None or (key := digest(decision.arguments)) not in findings.resolved:
        return findings
    resolved, shown = findings.resolved[key], item.differences
    if not (unseen := [each for each in differences(decision.arguments, resolved) if each not in shown]):
        return findings
    if key in (earlier := item.shown.get("unconfirmed_edits", {}).get(actor.name, {})):
        return replace(findings, resolved=earlier)
    with transaction.atomic():
        if (item := items.locked(item)).is_open:
            item.shown["unconfirmed_edits"] = item.shown.get("unconfirmed_edits", {}) | {actor.name: {key: resolved}}
            item.save(update_fields=["shown"])
    values = "; ".join(f"{each.path} = {to_json(each.value)}" for each in unseen)
    raise ApiError(400, f"arguments: With your edit, the tool would get {values}. To run it so, approve again.")
