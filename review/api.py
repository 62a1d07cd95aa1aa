from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from flowrs.api.parsing import Body, Budget, Count, Text
from flowrs.api.views import Route
from flowrs.refusals import not_found
from review.deciding import decide
from review.kinds import ENDS, Decision, stale_among
from review.models import Item

MAX_TEXT = 100_000


class BlankAsNull(serializers.CharField):
    def __init__(self) -> None:
        super().__init__(allow_null=True)

    def to_representation(self, value: str) -> Any:
        return value or None


class ItemShape(serializers.Serializer[Item]):
    id = serializers.CharField()
    kind = serializers.ChoiceField(Item.Kind.values)
    state = serializers.ChoiceField(Item.State.values)
    task = serializers.CharField(source="task_id", allow_null=True)
    thread = BlankAsNull()
    tool = BlankAsNull()
    arguments = serializers.JSONField(allow_null=True)
    detail = BlankAsNull()
    shown = serializers.JSONField(allow_null=True)
    stale = serializers.SerializerMethodField(help_text="Approving it would end it as stale.")
    required = serializers.IntegerField()  # type: ignore[assignment]
    approvals = serializers.ListField(child=serializers.CharField())
    edit = serializers.JSONField(allow_null=True, help_text="The arguments as one of several people changed them.")
    revision = serializers.IntegerField(help_text="How often that has happened.")
    decided_by = serializers.SerializerMethodField()
    decision = serializers.JSONField(allow_null=True)
    created_at = serializers.DateTimeField()
    settled_at = serializers.DateTimeField(allow_null=True)
    expires_at = serializers.DateTimeField(allow_null=True)
    warning = serializers.CharField(allow_null=True)

    class Meta:
        ref_name = "Item"

    def get_stale(self, item: Item) -> bool:
        return item.state == Item.State.STALE or bool(stale_among([item]))

    def get_decided_by(self, item: Item) -> str | None:
        return None if item.is_open else item.decided_by or None


class DecisionBody(Body):
    decision = serializers.ChoiceField(
        list(ENDS), error_messages={"invalid_choice": f"Must be one of: {', '.join(ENDS)}."}
    )
    text = Text(required=False, allow_blank=True, max_length=MAX_TEXT, help_text="Words that the model reads.")
    arguments = serializers.DictField(required=False, help_text="With an approval: all the arguments, as edited.")
    budget = Budget(required=False, help_text="With an approval of a budget item: the new total.")
    revision = Count(required=False, min_value=0, help_text="The item's, as read. A later edit refuses an approval.")

    class Meta:
        ref_name = "Decision"


class ItemQuery(serializers.Serializer[Any]):
    state = serializers.ChoiceField([*Item.State.values, "all"], default=Item.State.OPEN.value)


class ItemRoute(Route):
    serializer_class = ItemShape
    for_persons = ("GET", "POST")


class Items(ItemRoute):
    @extend_schema(operation_id="review_list", parameters=[ItemQuery], responses=ItemShape(many=True))
    def get(self, request: Request) -> Response:
        state, items = self.query(ItemQuery)["state"], Item.objects.select_related("task__mission")
        return self.page(items if state == "all" else items.filter(state=state))


class OneItem(ItemRoute):
    def get(self, request: Request, id: str) -> Response:
        if not (item := Item.objects.filter(id=id).first()):
            raise not_found("review item")
        return self.show(item)


class DecideItem(ItemRoute):
    @extend_schema(request=DecisionBody)
    def post(self, request: Request, id: str) -> Response:
        return self.show(decide(id, Decision(**self.body(DecisionBody)), actor=self.actor))
