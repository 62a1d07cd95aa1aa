"""Checking the records of decisions against the digests in the audit log."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from audit.models import Entry
from flowrs.core import database
from review.records.models import ENDED, EXPIRED, RECORDED, DecisionRecord

BATCH_SIZE = 500


def first_fault() -> str | None:
    """A sentence about the first record that was changed, added or removed behind the audit log's back, if any was."""
    return next(_changed(), None) or next(_missing(), None)


def _changed() -> Iterator[str]:
    ids, last = DecisionRecord.objects.order_by("item").values_list("item", flat=True), ""
    while batch := list(ids.filter(item__gt=last)[:BATCH_SIZE]):
        last = batch[-1]
        if _fault_among(batch):
            with transaction.atomic():
                database.lock("audit")  # look again while no running server can add an outcome between the two reads
                faults = [fault for id in batch if (fault := _fault_among([id]))]
            yield from faults


def _fault_among(ids: list[str]) -> str | None:
    try:
        records = list(DecisionRecord.objects.filter(item__in=ids))
        found = {each.item: (each.sha256(), each.outcome_sha256()) for each in records}
    except (ValueError, TypeError, AttributeError):
        return f"The record of decision {ids[0]} cannot be read."
    if damaged := next((each for each in records if each.unreadable), None):
        return f"The record of decision {damaged.item} cannot be read, in: {', '.join(damaged.unreadable)}."
    audited = defaultdict[str, dict[str, Any]](dict)
    for subject, action, data in Entry.objects.filter(subject__in=ids).values_list("subject", "action", "data"):
        if action in (RECORDED, ENDED):
            audited[subject] = data | audited[subject]  # the earliest stands, so an appended entry replaces nothing
    for id, digests in found.items():
        if id not in audited:
            return f"The record of decision {id} has no audit entry."
        if digests != (audited[id].get("record_sha256"), audited[id].get("outcome_sha256")):
            return f"The record of decision {id} does not match the digest in its audit entry."
    return None


def _missing() -> Iterator[str]:
    gone = Entry.objects.filter(~Exists(DecisionRecord.objects.filter(item=OuterRef("subject"))), action=RECORDED)
    until = ""
    for entry in _in_batches(gone):
        if entry.data["decided_at"] <= until:
            continue
        if Entry.objects.filter(subject=entry.data["tree"], action="tree.deleted").exists():
            continue
        # Read after the record was missed, since a running server audits an expiry before it deletes.
        until = max((each.data["until"] for each in _in_batches(Entry.objects.filter(action=EXPIRED))), default="")
        if entry.data["decided_at"] > until:
            yield f"The record of decision {entry.subject} is gone, and neither expired nor went with its tree."


def _in_batches(entries: QuerySet[Entry]) -> Iterator[Entry]:
    last = 0
    while batch := list(entries.filter(seq__gt=last)[:BATCH_SIZE]):
        yield from batch
        last = batch[-1].seq
