"""The trouble items of threads: their own, a model's outage, and a call that was cut off."""

from functools import partial
from typing import Any

from django.db import transaction

from flowrs.core.actors import Actor
from flowrs.core.errors import ApiError
from review import stops
from review.kinds import Decision
from review.models import Item
from threads import outages, store


class TroubleKind(stops.TroubleKind):
    """Trouble, which may also be an outage. That has no task, and approving it tries the model at once."""

    def evidence(self, item: Item) -> dict[str, Any]:
        """What its thread says of a call that was cut off. The item keeps none of that, since it is never erased."""
        shown = item.shown or {}
        if not (thread := next(store.summaries([shown["thread"]]), None) if shown.get("thread") else None):
            return {}
        found = store.completion_with_call(thread.id, shown["call"])
        arguments = None
        for entry in store.history_of(thread, found[1] - 1) if found else ():
            proposed = [call["arguments"] for call in entry.get("calls", ()) if call["id"] == shown["call"]]
            arguments = proposed[0] if proposed else arguments
            if entry["kind"] == "result" and entry["call"] == shown["call"]:
                arguments = entry.get("approval", {}).get("arguments", arguments)
                return {"title": thread.title, "arguments": arguments, "result": entry["text"]}
        return {"title": thread.title, "arguments": arguments}

    def check(self, item: Item, decision: Decision) -> None:
        if item.dedupe_key.startswith(outages.ITEM) and not decision.approves:
            raise ApiError(409, "This closes by itself when the model is back. To stop a thread, close that thread.")
        super().check(item, decision)

    def carry_out(self, item: Item, decision: Decision, actor: Actor) -> Item.State:
        if item.dedupe_key.startswith(outages.ITEM):
            transaction.on_commit(partial(outages.try_now, item.shown["model"]), robust=True)
        return super().carry_out(item, decision, actor)
