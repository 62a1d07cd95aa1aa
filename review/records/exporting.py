"""Records of decisions as CSV, a batch at a time."""

import csv
import io
from collections.abc import Iterable, Iterator
from typing import Any

from django.db.models import QuerySet

from audit.file import escape_formula
from flowrs.core import clock, database
from flowrs.core.text import to_json
from flowrs.core.web.handler import Download
from review.records.models import DecisionRecord

COLUMNS = (
    *("item", "at", "kind", "tool", "state", "decided_by", "arguments", "proposed", "metadata", "note", "outcome"),
    *("votes", "approvers", "owner", "task", "tree", "unreadable"),
)
ROWS_PER_BATCH = 500
INCOMPLETE = "This export is incomplete, because the journal failed while it was being written."


def as_csv(records: QuerySet[DecisionRecord]) -> Download:
    """The records as a download, oldest first."""
    headers = {"Content-Disposition": 'attachment; filename="flowrs-decisions.csv"'}
    return Download(_chunks(records), content_type="text/csv; charset=utf-8", headers=headers)


def _chunks(records: QuerySet[DecisionRecord]) -> Iterator[str]:
    yield _lines([COLUMNS])
    rest = ordered = records.defer(None).defer("search_text").order_by("at", "item")
    try:
        while batch := list(rest[:ROWS_PER_BATCH]):
            yield _lines(map(_cells, batch))
            last = batch[-1]
            rest = ordered.filter(at__gte=last.at).exclude(at=last.at, item__lte=last.item)
    except database.OUTAGE:
        yield _lines([[INCOMPLETE]])  # the status has been sent already


def _cells(record: DecisionRecord) -> Iterator[str]:
    worded = {"at": clock.iso(record.at), "decided_by": ", ".join(record.decided_by)}
    worded["unreadable"] = ", ".join(record.unreadable)
    for name in COLUMNS:
        value: Any = worded.get(name, getattr(record, name))
        yield escape_formula(value if isinstance(value, str) else "" if value is None else to_json(value))


def _lines(rows: Iterable[Iterable[str]]) -> str:
    # Every cell is quoted, so that a locale which splits on semicolons finds no formula inside one.
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue()
