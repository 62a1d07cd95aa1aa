"""The bodies that the thread routes take and give."""

from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.utils.urls import remove_query_param, replace_query_param

from flowrs.core import clock
from flowrs.core.api.parsing import Body, Budget, Count, Metadata, Serializer, Text
from journal.api import Amounts, StateField, StateQuery
from journal.metrics import WAITS
from review.api import DecisionBody
from threads import attachments, store, waiting
from threads.machine import limits
from threads.machine.own_tools import MAX_NAME
from threads.models import HistoryRow
from threads.providers.choice import have_prices
from threads.search.finding import MAX_QUERY
from toolbox import timed_schemas

MAX_ID = 256
MAX_TITLE = 200
MAX_WAIT_S = 60
MAX_TICKET_S = 30 * 86_400
MAX_CUSTOMERS_TEXT = 20_000
_AS_SPACES = dict.fromkeys([*range(32), 127], " ")  # a name goes into a header when its file is downloaded


@extend_schema_field({"type": ["string", "object"]})
class SubjectOrId(serializers.JSONField):
    def to_internal_value(self, data: Any) -> Any:
        if not isinstance(data, str | dict):
            raise serializers.ValidationError("Must be a stored graph's id, or a graph document.")
        return data


@extend_schema_field({"type": ["string", "array"], "items": {"type": "string"}})
class Models(serializers.JSONField):
    def to_internal_value(self, data: Any) -> Any:
        names = [data] if isinstance(data, str) else data
        if not (isinstance(names, list) and names and all(isinstance(name, str) for name in names)):
            raise serializers.ValidationError("Must be a model's name, or a list of names to fall back in.")
        return list(dict.fromkeys(names))


class NewAttachment(Body):
    name = Text(max_length=255)
    media_type = Text(max_length=100, help_text="PNG, JPEG, GIF, WebP, PDF or text.")
    data = Text(allow_blank=True, help_text="Base64.")  # type: ignore[assignment]

    def validate(self, given: dict[str, Any]) -> attachments.File:
        try:
            return attachments.read(given["name"].translate(_AS_SPACES), given["media_type"], given["data"])
        except ValueError as cause:
            raise serializers.ValidationError(str(cause)) from None


class WithAttachments(Body):
    attachments = NewAttachment(many=True, required=False, max_length=attachments.MAX_IN_A_MESSAGE)  # type: ignore[call-arg]


class NewThread(WithAttachments):
    request = Text()
    agent = Text(required=False, max_length=64, help_text="The name of a file in FLOWRS_AGENTS.")
    model = Models(required=False, help_text="A name, or a list of names to fall back in.")
    output_schema = serializers.DictField(required=False, help_text="The JSON Schema of the thread's `result`.")
    graph = SubjectOrId(required=False, help_text="A stored graph's id, or a document to store.")
    budget = Budget(required=False)
    tools = serializers.ListField(child=Text(max_length=MAX_NAME), required=False, help_text="Default: all.")
    subscriptions = serializers.ListField(
        child=Text(max_length=MAX_NAME), required=False, max_length=limits.SUBSCRIPTIONS
    )
    instructions = Text(required=False, allow_blank=True, help_text="Joins the system prompt.")
    title = Text(required=False, allow_blank=True, max_length=MAX_TITLE)
    metadata = Metadata(required=False)
    key = Text(required=False, max_length=MAX_ID, help_text="Makes a repeat of this request start nothing.")

    def validate_output_schema(self, value: dict[str, Any]) -> dict[str, Any]:
        try:
            return timed_schemas.check_schema(value)
        except ValueError as cause:
            raise serializers.ValidationError(str(cause)) from None


class NewTitle(Body):
    title = Text(max_length=MAX_TITLE)


class NewInput(WithAttachments):
    text = Text(required=False, allow_blank=True)
    subscription = Text(required=False, max_length=MAX_NAME)
    event = serializers.JSONField(required=False, allow_null=True)
    id = Text(required=False, max_length=MAX_ID, help_text="Sent twice under one id, it is one input.")

    def validate(self, data: dict[str, Any]) -> dict[str, Any]:
        if data.keys() - {"id"} not in ({"text"}, {"attachments"}, {"text", "attachments"}, {"subscription", "event"}):
            raise serializers.ValidationError("Send either `text`, or both `subscription` and `event`.")
        if not ("event" in data or data.get("attachments") or data.get("text", "").strip()):
            raise serializers.ValidationError({"text": "This field may not be blank."})
        return data


class CustomersInput(NewInput):
    text = Text(required=False, allow_blank=True, max_length=MAX_CUSTOMERS_TEXT)
    subscription = event = None  # type: ignore[assignment]


class NewTicket(Body):
    ttl_s = Count(default=3600, help_text="Seconds that it lasts, up to 30 days.")

    def validate_ttl_s(self, value: int) -> int:
        if value > MAX_TICKET_S:
            raise serializers.ValidationError(f"Must be at most {MAX_TICKET_S}, which is 30 days.")
        return value


class IssuedTicket(serializers.Serializer[Any]):
    ticket = serializers.CharField()
    expires_at = serializers.DateTimeField()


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
    instructions = Text(required=False, allow_blank=True, help_text="In place of the original's.")
    model = Models(required=False, help_text="In place of the original's.")
    budget = Budget(required=False, help_text="Persons only. A client's fork shares the original's.")
    key = Text(required=False, max_length=MAX_ID, help_text="Makes a repeat of this request start nothing.")


class ThreadQuery(StateQuery):
    q = serializers.CharField(
        required=False, allow_blank=True, max_length=MAX_QUERY, help_text="Words, all of which a thread must have."
    )
    agent = Text(required=False, max_length=64)
    key = Text(required=False, max_length=MAX_ID, help_text="The one that the thread was started with.")
    waits_on = serializers.ChoiceField(
        WAITS, required=False, error_messages={"invalid_choice": f"Must be one of: {', '.join(WAITS)}."}
    )


class EventsQuery(Serializer):
    after = serializers.IntegerField(min_value=0, max_value=2**31 - 1, default=0, help_text="Only later entries.")


class StreamQuery(EventsQuery):
    deltas = serializers.BooleanField(default=False, help_text="Adds the model's words as it writes them.")


class PromptQuery(Serializer):
    at = serializers.IntegerField(min_value=1, max_value=2**31 - 1, required=False, help_text="A completion's `seq`.")


class StreamedEvent(serializers.Serializer[Any]):
    id = serializers.CharField(required=False, help_text="The entry's `seq`.")
    event = serializers.CharField(required=False, help_text="`state`, `delta` or `reset`, or absent for an entry.")
    data = serializers.CharField(help_text="As JSON: the entry, or the thread's `state` and `waiting_on`.")  # type: ignore[assignment]


class HistoryQuery(EventsQuery):
    wait = serializers.IntegerField(min_value=0, default=0, help_text=f"Seconds to wait for one, up to {MAX_WAIT_S}.")
    limit = serializers.IntegerField(
        min_value=1, max_value=2**31 - 1, required=False, help_text="At most so many entries. Default: all."
    )

    def validate_wait(self, seconds: int) -> int:
        return min(seconds, MAX_WAIT_S)


class Wait(serializers.Serializer[Any]):
    kind = serializers.ChoiceField(WAITS)
    since = serializers.CharField()
    item = serializers.CharField(required=False)
    tool = serializers.CharField(required=False)
    call = serializers.CharField(required=False)
    thread = serializers.CharField(required=False)
    subscription = serializers.CharField(required=False)
    reason = serializers.CharField(required=False)
    until = serializers.CharField(required=False, help_text="When a sleep ends, or the model is next tried.")
    title = serializers.CharField(required=False, help_text="The child's.")
    cause = serializers.CharField(required=False, help_text="Why the model is tried again, or the tree has stopped.")


class EntrySerializer(serializers.Serializer[HistoryRow]):
    """One entry of a history. Each kind adds fields of its own."""

    seq = serializers.IntegerField()
    at = serializers.DateTimeField()
    kind = serializers.ChoiceField(["words", "completion", "result", "event", "decision", "compaction", "note"])
    by = serializers.CharField()
    text = serializers.CharField(required=False)


class ThreadSerializer(serializers.Serializer[store.Summary]):
    # The fields are for the OpenAPI document. Building them would take longer than the rest of a request.
    id = serializers.CharField()
    state = StateField()
    title = serializers.CharField()
    owner = serializers.CharField()
    parent = serializers.CharField(allow_null=True)  # type: ignore[assignment]
    children = serializers.ListField(child=serializers.CharField())
    graph = serializers.CharField(allow_null=True)
    agent = serializers.CharField(allow_null=True)
    model = serializers.CharField(help_text="The model that last answered, or else the first of `models`.")
    models = serializers.ListField(child=serializers.CharField())
    reply = serializers.CharField(allow_null=True)
    result = serializers.DictField(allow_null=True, help_text="The latest, valid by its `output_schema`.")
    answered = serializers.BooleanField(help_text="It has replied to all its words, and has no call out.")
    waiting_on = Wait(many=True)
    subscriptions = serializers.ListField(child=serializers.CharField())
    spent = Amounts()
    budget = Amounts()
    metadata = serializers.DictField()
    created_at = serializers.DateTimeField()
    ended_at = serializers.DateTimeField(allow_null=True)
    expires_at = serializers.DateTimeField(allow_null=True, help_text="When it is erased if nothing moves, or null.")

    def to_representation(self, thread: store.Summary) -> dict[str, Any]:
        sources, spent = thread.saved_state.get("sources", ()), thread.spent
        times = {"created_at": thread.created_at, "ended_at": thread.ended_at, "expires_at": thread.expires_at}
        return {
            "id": thread.id,
            "state": thread.state,
            "title": thread.title,
            "owner": thread.owner,
            "parent": thread.parent,
            "children": store.children_of(thread.id),
            "graph": thread.subject,
            "agent": thread.agent,
            "model": thread.saved_state.get("model", thread.models[0]),
            "models": thread.models,
            "result": store.result_of(thread),
            "reply": store.reply_of(thread.id, thread.saved_state) or None,
            "answered": store.is_answered(thread),
            "waiting_on": waiting.described(thread.id, thread.waits),
            "subscriptions": [each["name"] for each in sources if each["kind"] == "subscription"],
            "spent": spent if spent["tokens"] or have_prices(thread.models) else spent | {"usd_micros": None},
            "budget": thread.budget,
            "metadata": thread.metadata,
            **{name: moment and clock.iso(moment) for name, moment in times.items()},
        }


class ThreadWithHistory(ThreadSerializer):
    history = EntrySerializer(many=True)
    next = serializers.URLField(required=False, allow_null=True, help_text="With `limit`: the next page, or null.")

    def to_representation(self, thread: store.Summary) -> dict[str, Any]:
        # One entry beyond the limit tells `paged` that there is a next page.
        history = store.history_of(thread, self.context.get("after", 0), self.context.get("limit", 2**31) + 1)
        return super().to_representation(thread) | {"history": history}


def paged(thread: dict[str, Any], query: dict[str, Any], request: Request) -> dict[str, Any]:
    """Cut a thread's `history` at the query's `limit`, if it has one, and add the address of the rest as `next`."""
    if "limit" not in query:
        return thread
    page, address = thread["history"][: query["limit"]], remove_query_param(request.build_absolute_uri(), "wait")
    rest = replace_query_param(address, "after", page[-1]["seq"]) if len(page) < len(thread["history"]) else None
    return thread | {"history": page, "next": rest}
