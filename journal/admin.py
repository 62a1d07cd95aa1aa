"""The admin pages of tasks, and what the pages of threads share with those of tasks."""

from collections import Counter
from typing import Any

from django.contrib import admin, messages
from django.db.models import Case, F, Q, QuerySet, Value, When
from django.http import HttpRequest

from flowrs.core import build
from flowrs.core.admin import (
    EMPTY,
    MAX_BULK_ROWS,
    DateFilter,
    ReviewerAdmin,
    as_written,
    badge,
    choice_filter,
    column,
    in_words,
    link,
    time_column,
)
from flowrs.core.auth import actor_of_user
from flowrs.core.errors import ApiError
from journal import actions, wired
from journal.models import Task, Worker
from journal.outbox.admin import deliveries_link

ERASED = "Erased with its task."

_id = column("ID", "id")
_created = time_column("created", "created_at")
_RUNNING = [column("state format", "format"), column("attempts at this slice", "attempts")]
_to_be_erased = time_column("to be erased", "expires_at")
_LIFE = [time_column("ended", "ended_at"), _to_be_erased, time_column("erased", "erased_at")]


StateFilter = choice_filter("state", "state_shown", lambda: [*Task.State.values, "held"])
KindFilter = choice_filter("kind", "kind", lambda: sorted(wired.task_kinds))


class ResumableAdmin(ReviewerAdmin):
    """The columns for state and waits, and the Resume action, for a model whose primary key is a task's id."""

    to_task = ""  # the prefix of a lookup that reaches the task
    actions = ["resume"]
    change_form_template = "admin/resumable_form.html"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        to = self.to_task
        held = Q(**{f"{to}ended_at": None}) & ~Q(**{f"{to}build__in": Worker.objects.builds()})
        state = Case(When(held, then=Value("held")), default=F(f"{to}state"))
        rows: QuerySet[Any] = super().get_queryset(request).annotate(state_shown=state)
        return rows.defer(f"{to}saved_state")

    def change_view(self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None) -> Any:
        return super().change_view(request, object_id, form_url, {"build": build.current()})

    @admin.display(description="state", ordering="state_shown")
    def state_badge(self, row: Any) -> str:
        return badge(row.state_shown)

    @admin.display(description="waiting on")
    def waits_in_brief(self, row: Any) -> str:
        task = row.task if self.to_task else row
        kinds = Counter(wait["kind"] for wait in task.waits if not task.is_erased)
        return ", ".join(kind if count == 1 else f"{kind} ({count})" for kind, count in kinds.items()) or EMPTY

    @admin.display(description="waiting on")
    def waits_in_full(self, row: Any) -> str:
        task = row.task if self.to_task else row
        return EMPTY if task.is_erased else as_written(task.waits)

    @admin.action(description="Resume under this build, with their state as it is", permissions=["decide"])
    def resume(self, request: HttpRequest, queryset: QuerySet[Any]) -> None:
        actor = actor_of_user(request.user)
        assert actor
        chosen = list(queryset.values_list("pk", "state_shown")[: MAX_BULK_ROWS + 1])
        if len(chosen) > MAX_BULK_ROWS:
            advice = "Approving the upgrade item resumes every held task."
            messages.error(request, f"Nothing was resumed: choose {MAX_BULK_ROWS} at most. {advice}")
            return
        for id, state in chosen:
            if state != "held":
                messages.warning(request, f"Task {id} is {state}, not held, so it was left alone.")
                continue
            try:
                actions.resume(id, migrate=True, actor=actor)
                messages.success(request, f"Task {id} was resumed under build {build.current()}.")
            except ApiError as error:
                messages.error(request, f"Task {id} was not resumed. {error.detail}")


@admin.register(Task)
class TaskAdmin(ResumableAdmin):
    ordering = ["-created_at"]
    list_display = [_id, "kind_in_words", "state_badge", "waits_in_brief", "owner", "build", _created]
    list_filter = [StateFilter, KindFilter, "quarantined", ("created_at", DateFilter)]
    search_fields = ["id", "owner__exact", "build__exact"]
    search_help_text = "Part of an id, or a whole owner or build."
    linked_by = ("mission", "owner")
    fieldsets = [
        (None, {"fields": [_id, "kind_in_words", "state_badge", "phase", "waits_in_full", "owner"]}),
        (
            "Running",
            {"fields": ["build", *_RUNNING, column("quarantined", "quarantined"), time_column("next run", "run_at")]},
        ),
        ("Life", {"fields": [_created, *_LIFE]}),
    ]

    @admin.display(description="kind", ordering="kind")
    def kind_in_words(self, task: Task) -> str:
        return in_words(task.kind)

    def links(self, request: HttpRequest, obj: Task) -> list[str | None]:
        has_thread = obj.kind == "thread" and not obj.is_erased
        is_a_call = obj.kind in ("invocation", "subscription")
        return [
            link(request, "Invocation", "admin:rap_invocation_change", obj.id) if is_a_call else None,
            link(request, "Caller", "admin:journal_task_change", obj.caller_id) if obj.caller_id else None,
            link(request, "Timeline", "thread", obj.id) if has_thread else None,
            link(request, "Thread", "admin:threads_thread_change", obj.id) if has_thread else None,
            link(request, "Parent", "admin:journal_task_change", obj.parent_id) if obj.parent_id else None,
            link(request, "Whole tree", "admin:journal_task_changelist", mission=obj.mission_id),
            link(request, "Review items", "admin:review_item_changelist", task=obj.id),
            deliveries_link(request, obj.id),
            link(request, "Audit entries", "admin:audit_entry_changelist", q=obj.id),
        ]
