"""The filters of the list of decisions, which the API and admin share."""

from datetime import UTC, date, datetime, time
from typing import Any

from django.db.models import QuerySet, Value
from django.db.models.functions import StrIndex
from django.db.models.lookups import GreaterThan
from rest_framework import serializers

from flowrs.core.text import to_json
from review.models import Item
from review.records.models import DecisionRecord

END_STATES = [state for state in Item.State.values if state != Item.State.OPEN]
MAX_SEARCH = 200


class Moment(serializers.CharField):
    """A time in ISO 8601, in UTC unless it has an offset, or a date, which stands for `time_of_day` on it."""

    def __init__(self, time_of_day: time, **options: Any) -> None:
        super().__init__(required=False, **options)
        self.time_of_day = time_of_day

    def to_internal_value(self, data: Any) -> Any:
        try:
            try:
                moment = datetime.combine(date.fromisoformat(data), self.time_of_day)
            except ValueError:
                moment = datetime.fromisoformat(data)
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        except (ValueError, OverflowError):
            advice = "Must be a date or a time, such as 2026-03-31 or 2026-03-31T09:30:00Z. In a URL, write + as %2B."
            raise serializers.ValidationError(advice) from None


class Filters(serializers.Serializer[Any]):
    tool = serializers.CharField(required=False, help_text="A tool's whole name.")
    by = serializers.CharField(required=False, help_text="The whole name of one of those who decided.")
    state = serializers.ChoiceField(
        END_STATES, required=False, error_messages={"invalid_choice": f"Must be one of: {', '.join(END_STATES)}."}
    )
    q = serializers.CharField(
        required=False, max_length=MAX_SEARCH, help_text="Words, each in the arguments, metadata, notes, names or ids."
    )

    def get_fields(self) -> dict[str, Any]:
        return super().get_fields() | {  # `from` cannot be an attribute's name
            "from": Moment(time.min, help_text="The first date or time."),
            "to": Moment(time.max, help_text="The last date or time."),
        }


def select(records: QuerySet[DecisionRecord], filters: dict[str, Any]) -> QuerySet[DecisionRecord]:
    """Narrow the records by what `Filters` has validated."""
    lookups = {"tool": "tool", "state": "state", "from": "at__gte", "to": "at__lte"}
    records = records.filter(**{lookup: filters[name] for name, lookup in lookups.items() if name in filters})
    if "by" in filters:
        records = records.filter(_holds("decided_by", to_json(filters["by"])))
    return records.filter(*(_holds("search_text", word) for word in filters.get("q", "").casefold().split()))


def _holds(field: str, text: str) -> GreaterThan:
    """Like the `contains` lookup, but case-sensitive on SQLite too."""
    return GreaterThan(StrIndex(field, Value(text)), 0)
