"""The bodies that the thread routes take and give."""

from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from flowrs import build, clock, rows, sql
from flowrs.api.parsing import Body, Budget, Count, Shape, Text
from flowrs.text import to_json
from journal.api import Amounts, StateField
from journal.models import Task, Worker
from review.api import DecisionBody
from threads.machine import limits
from threads.machine.own_tools import MAX_NAME
from threads.models import Entry, reply_of, waits_of
from threads.providers.choice import has_a_price

MAX_ID = 256
MAX_METADATA_BYTES = 16_384
MAX_WAIT_S = 60


@extend_schema_field({"type": ["string", "object"]})
class GraphOrId(serializers.JSONField):
    def to_internal_value(self, data: Any) -> Any:
        if not isinstance(data, str | dict):
            raise serializers.ValidationError("Must be a stored graph's id, or a graph document.")
        return data


class NewThread(Body):
    request = Text()
    graph = GraphOrId(required=False, help_text="A stored graph's id, or a document to store.")
    budget = Budget(required=False)
    tools = serializers.ListField(child=Text(max_length=MAX_NAME), required=False, help_text="Default: all.")
    subscriptions = serializers.ListField(
        child=Text(max_length=MAX_NAME), required=False, max_length=limits.SUBSCRIPTIONS
    )
    instructions = Text(required=False, allow_blank=True, help_text="Joins the system prompt.")
    title = Text(required=False, allow_blank=True, max_length=200)
    metadata = serializers.DictField(required=False)
    key = Text(required=False, max_length=MAX_ID, help_text="Makes a repeat of this request start nothing.")

    def validate_metadata(self, value: dict[str, Any]) -> dict[str, Any]:
        if len(to_json(value).encode()) > MAX_METADATA_BYTES:
            raise serializers.ValidationError(f"Must be at most {MAX_METADATA_BYTES} bytes of JSON.")
        return value


class NewInput(Body):
    text = Text(required=False)
    subscription = Text(required=False, max_length=MAX_NAME)
    event = serializers.JSONField(required=False, allow_null=True)
    id = Text(required=False, max_length=MAX_ID, help_text="Sent twice under one id, it is one input.")

    def validate(self, data: dict[str, Any]) -> dict[str, Any]:
        if data.keys() - {"id"} not in ({"text"}, {"subscription", "event"}):
            raise serializers.ValidationError("Send either `text`, or both `subscription` and `event`.")
        return data


class Accepted(serializers.Serializer[Any]):
    id = serializers.CharField()
    duplicate = serializers.BooleanField()


class ThreadDecision(DecisionBody):
    item = Text(max_length=MAX_ID)

    class Meta:
        ref_name = "ThreadDecision"


class NewFork(Body):
    at = Count(help_text="The `seq` of the last entry to copy.")
    text = Text(required=False, help_text="Words to go on with.")
    budget = Budget(required=False, help_text="Persons only. An agent's fork shares the original's.")
    key = Text(required=False, max_length=MAX_ID, help_text="Makes a repeat of this request start nothing.")


class EventsQuery(Shape):
    after = serializers.IntegerField(min_value=0, max_value=2**31 - 1, default=0, help_text="Only later entries.")


class StreamedEvent(serializers.Serializer[Any]):
    id = serializers.CharField(required=False, help_text="The entry's `seq`.")
    event = serializers.CharField(required=False, help_text="`state`, or absent for an entry.")
    data = serializers.CharField(help_text="As JSON: the entry, or the thread's `state` and `waiting_on`.")  # type: ignore[assignment]


class HistoryQuery(EventsQuery):
    wait = serializers.IntegerField(min_value=0, default=0, help_text=f"Seconds to wait for one, up to {MAX_WAIT_S}.")


class Wait(serializers.Serializer[Any]):
    kind = serializers.ChoiceField(["person", "tool", "timer", "child", "event", "model"])
    since = serializers.CharField()
    item = serializers.CharField(required=False)
    tool = serializers.CharField(required=False)
    call = serializers.CharField(required=False)
    thread = serializers.CharField(required=False)
    subscription = serializers.CharField(required=False)
    reason = serializers.CharField(required=False)


class EntryShape(serializers.Serializer[Entry]):
    """Each kind adds fields of its own."""

    seq = serializers.IntegerField()
    at = serializers.DateTimeField()
    kind = serializers.ChoiceField(["words", "completion", "result", "event", "decision", "compaction", "note"])
    by = serializers.CharField()
    text = serializers.CharField(required=False)

    class Meta:
        ref_name = "Entry"


class ThreadShape(serializers.Serializer[Task]):
    # The fields are for the OpenAPI document. Building them would take longer than the rest of a request.
    id = serializers.CharField()
    state = StateField()
    title = serializers.CharField()
    owner = serializers.CharField()
    parent = serializers.CharField(allow_null=True)  # type: ignore[assignment]
    children = serializers.ListField(child=serializers.CharField())
    graph = serializers.CharField(allow_null=True)
    reply = serializers.CharField(allow_null=True)
    waiting_on = Wait(many=True)
    subscriptions = serializers.ListField(child=serializers.CharField())
    spent = Amounts()
    budget = Amounts()
    metadata = serializers.DictField()
    created_at = serializers.DateTimeField()
    ended_at = serializers.DateTimeField(allow_null=True)
    expires_at = serializers.DateTimeField(allow_null=True, help_text="When it is erased, unless its tree moves first.")

    class Meta:
        ref_name = "Thread"

    def to_representation(self, task: Task) -> dict[str, Any]:
        thread, mission = task.thread, task.mission
        children = "SELECT id FROM journal_task WHERE parent_id = %s AND erased_at IS NULL ORDER BY created_at"
        times = {
            "created_at": task.created_at,
            "ended_at": task.ended_at,
            "expires_at": task.erase_at or mission.expires_at,
        }
        is_ours = task.build == build.current()
        return {
            "id": task.id,
            "state": task.state if is_ours else task.shown_state(Worker.objects.builds()),
            "title": thread.title,
            "owner": task.owner,
            "parent": task.parent_id,
            "children": [id for (id,) in sql.rows(children, task.id)],
            "graph": thread.graph_id,
            "reply": reply_of(task.id, task.memory) or None,
            "waiting_on": waits_of(task),
            "subscriptions": [
                each["name"] for each in task.memory.get("sources", ()) if each["kind"] == "subscription"
            ],
            "spent": mission.spent if mission.spent_tokens or has_a_price() else mission.spent | {"usd_micros": None},
            "budget": mission.budget,
            "metadata": thread.metadata,
            **{name: moment and clock.iso(moment) for name, moment in times.items()},
        }


class ThreadWithHistory(ThreadShape):
    history = EntryShape(many=True)

    class Meta:
        ref_name = "ThreadWithHistory"

    def to_representation(self, task: Task) -> dict[str, Any]:
        return super().to_representation(task) | {"history": history_of(task, self.context.get("after", 0))}


def history_of(task: Task, after: int, most: int = 2**31) -> list[dict[str, Any]]:
    """Bounded by the task's own count, so that the history and the state are of one moment."""
    stretch = "thread_id = %s AND seq > %s AND seq <= %s ORDER BY seq LIMIT %s"
    return [
        {"seq": entry.seq, "at": clock.iso(entry.at), "kind": entry.kind, "by": entry.by}
        | {name: value for name, value in entry.body.items() if name != "opaque"}
        for entry in rows.where(Entry, stretch, task.id, after, task.memory["seq"], most)
    ]
