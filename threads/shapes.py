"""The bodies that the thread routes take and give."""

from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from flowrs import clock
from flowrs.api.parsing import Body, Budget, Count, Text
from flowrs.text import to_json
from journal.api import Amounts, StateField
from journal.models import Task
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


class EventsQuery(serializers.Serializer[Any]):
    after = serializers.IntegerField(min_value=0, max_value=2**31 - 1, default=0, help_text="Only later entries.")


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

    def to_representation(self, entry: Entry) -> dict[str, Any]:
        body = {name: value for name, value in entry.body.items() if name != "opaque"}
        return {"seq": entry.seq, "at": clock.iso(entry.at), "kind": entry.kind, "by": entry.by, **body}


class ThreadShape(serializers.Serializer[Task]):
    id = serializers.CharField()
    state = StateField(source="*")
    title = serializers.CharField(source="thread.title")
    owner = serializers.CharField()
    parent = serializers.CharField(source="parent_id", allow_null=True)  # type: ignore[assignment]
    children = serializers.SerializerMethodField()
    graph = serializers.CharField(source="thread.graph_id", allow_null=True)
    reply = serializers.SerializerMethodField()
    waiting_on = serializers.SerializerMethodField()
    subscriptions = serializers.SerializerMethodField()
    spent = serializers.SerializerMethodField()
    budget = Amounts(source="mission.budget")
    metadata = serializers.DictField(source="thread.metadata")
    created_at = serializers.DateTimeField()
    ended_at = serializers.DateTimeField(allow_null=True)
    expires_at = serializers.SerializerMethodField(help_text="When it is erased, unless its tree moves first.")

    class Meta:
        ref_name = "Thread"

    def get_children(self, task: Task) -> list[str]:
        readable = (child for child in task.children.all() if not child.erased_at)
        return [child.id for child in sorted(readable, key=lambda child: child.created_at)]

    @extend_schema_field(Wait(many=True))
    def get_waiting_on(self, task: Task) -> list[dict[str, str]]:
        return waits_of(task)

    def get_reply(self, task: Task) -> str | None:
        return reply_of(task.id, task.memory) or None

    def get_subscriptions(self, task: Task) -> list[str]:
        return [source["name"] for source in task.memory.get("sources", ()) if source["kind"] == "subscription"]

    @extend_schema_field(Amounts)
    def get_spent(self, task: Task) -> dict[str, int | None]:
        spent = task.mission.spent
        return spent if spent["tokens"] or has_a_price() else spent | {"usd_micros": None}

    def get_expires_at(self, task: Task) -> str | None:
        expires_at = task.erase_at or task.mission.expires_at
        return clock.iso(expires_at) if expires_at else None


class ThreadWithHistory(ThreadShape):
    history = serializers.SerializerMethodField()

    class Meta:
        ref_name = "ThreadWithHistory"

    @extend_schema_field(EntryShape(many=True))
    def get_history(self, task: Task) -> Any:
        # Bounded by the task's own count, so that the history and the state are of one moment.
        entries = task.thread.entries.filter(seq__gt=self.context.get("after", 0), seq__lte=task.memory["seq"])
        return EntryShape(entries.order_by("seq"), many=True).data  # type: ignore[arg-type]
