"""Read-only admin pages for invocations and subscriptions. They show no arguments, results or callback URLs."""

from functools import cache
from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest

from flowrs.core.actors import CLIENT, CLIENT_PREFIX, PERSON
from flowrs.core.admin import EMPTY, ReviewerAdmin, as_written, badge, choice_filter, column, link, time_column
from flowrs.core.web.markup import line
from journal.admin import ERASED, ResumableAdmin, StateFilter
from journal.outbox.admin import deliveries_link
from rap.accepting import call_digest, group_digest
from rap.models import Invocation, Subscription
from review.models import AgentToken

MAX_SCANNED = 20_000  # the newest calls, among which an `id` is looked for without its `group_id`


def _clients() -> list[str]:
    named = AgentToken.objects.order_by("name").values_list("name", flat=True)
    return [CLIENT.name, PERSON.name, *(CLIENT_PREFIX + name for name in named)]


def _named_by_a_runtime(text: str) -> QuerySet[Invocation]:
    """The calls with this `group_id`, this `id`, or both with a space between. Only digests of those outlast a call."""
    clients, (group_id, _, id) = _clients(), text.rpartition(" ")
    keys = [call_digest(group_digest(client, group_id), id) for client in clients]
    newest = Invocation.objects.exclude(key=None).order_by("-task__created_at").values_list("group", "key")
    key_in = cache(lambda group: call_digest(group, text))
    keys += [key for group, key in newest[:MAX_SCANNED] if key and key == key_in(group)]
    return Invocation.objects.filter(Q(group__in=[group_digest(client, text) for client in clients]) | Q(key__in=keys))


class RuntimeAdmin(ReviewerAdmin):
    """A page whose rows have an invocation's id, and can be found by the runtime's own names for it."""

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Any], search_term: str
    ) -> tuple[QuerySet[Any], bool]:
        found, may_repeat = super().get_search_results(request, queryset, search_term)
        if text := search_term.strip():
            found |= queryset.filter(pk__in=_named_by_a_runtime(text).values("pk"))
        return found, may_repeat

    def links(self, request: HttpRequest, obj: Any) -> list[str | None]:
        return [
            link(request, "Task", "admin:journal_task_change", obj.pk),
            link(request, "Review items", "admin:review_item_changelist", task=obj.pk),
            deliveries_link(request, obj.pk),
        ]


@admin.register(Invocation)
class InvocationAdmin(RuntimeAdmin, ResumableAdmin):
    to_task = "task__"
    list_display: Any = [column("ID", "task_id"), "protocol", "tool", "state_badge", column("client", "task__owner")]
    list_display += [time_column("accepted", "task__created_at")]
    list_filter = [StateFilter, "protocol", choice_filter("client", "task__owner", _clients, label=str)]
    list_select_related = ["task"]
    search_fields = ["task__id__exact", "operation"]
    search_help_text = "An invocation's id, the runtime's id or group_id, or part of a tool's name."
    ordering = ["-task__created_at"]
    fields = [*list_display, "waits_in_full", "runtime_names"]

    @admin.display(ordering="operation")
    def tool(self, invocation: Invocation) -> str:
        return line(invocation.operation or EMPTY)

    @admin.display(description="the runtime's ids")
    def runtime_names(self, invocation: Invocation) -> str:
        names = {name: value for name, value in (invocation.names or {}).items() if value is not None}
        return ERASED if invocation.task.is_erased else as_written(names)


class LiveFilter(admin.SimpleListFilter):
    title = parameter_name = "state"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("live", "Live"), ("ended", "Ended")]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(is_live=self.value() == "live") if self.value() else queryset


@admin.register(Subscription)
class SubscriptionAdmin(RuntimeAdmin):
    list_display: Any = [column("ID", "invocation_id"), column("tool", "invocation__operation")]
    list_display += [column("watches", "subject"), "state", column("events", "seq"), "dropped"]
    list_display += [time_column("ends", "ends_at")]
    list_filter = [LiveFilter]
    list_select_related = ["invocation"]
    search_fields = ["invocation__task__id__exact", "subject__exact"]
    search_help_text = "A subscription's id, the id of what it watches, or the runtime's id or group_id."
    ordering = ["-is_live", "-ends_at"]
    fields = list_display

    @admin.display(ordering="is_live")
    def state(self, subscription: Subscription) -> str:
        return badge("live" if subscription.is_live else "ended")

    def links(self, request: HttpRequest, obj: Subscription) -> list[str | None]:
        watched = link(request, "What it watches", "admin:journal_task_change", obj.subject) if obj.subject else None
        return [*super().links(request, obj), watched]
