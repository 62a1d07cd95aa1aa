"""The admin pages of deliveries."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

from django.contrib import admin, messages
from django.contrib.humanize.templatetags.humanize import naturaltime
from django.core.exceptions import PermissionDenied
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html
from django.views.decorators.http import require_POST

from flowrs.core.admin import (
    EMPTY,
    DateFilter,
    ReadOnlyAdmin,
    badge,
    choice_filter,
    column,
    link,
    page_url,
    time_column,
)
from flowrs.core.auth import actor_of_user
from flowrs.core.errors import ApiError
from journal import wired
from journal.models import Task
from journal.outbox import actions
from journal.outbox.attempts import PER_ORIGIN
from journal.outbox.models import Attempt, Delivery, DeliveryQueue, Error

UNANSWERED = (Error.TIMEOUT, Error.BROKEN, Error.CUT_OFF)  # the receiver may have the message all the same
DELIVERY_LIST = "admin:journal_delivery_changelist"
DELIVERY_PAGE = "admin:journal_delivery_change"

ChannelFilter = choice_filter("channel", "queue__channel", lambda: sorted(wired.delivery_policies), label=str)


def deliveries_of(task: str) -> Q:
    """Matches what was sent for a task: about itself, its subtasks or its review items, or from it as a queue."""
    subtasks, items = Task.objects.filter(caller=task).values("id"), Task.objects.filter(id=task).values("items__id")
    queues = DeliveryQueue.objects.filter(Q(pk=task) | Q(about=task) | Q(about__in=subtasks) | Q(about__in=items))
    return Q(queue__in=queues)


def deliveries_link(request: HttpRequest, task: str) -> str | None:
    """A link to the task's deliveries that counts them, or None if it has none."""
    count = Delivery.objects.filter(deliveries_of(task)).count()
    return link(request, f"Deliveries ({count:,})", DELIVERY_LIST, q=task) if count else None


@admin.register(Delivery)
class DeliveryAdmin(ReadOnlyAdmin):
    list_display = [
        column("ID", "id"),
        "shown_state",
        column("message", "label"),
        column("to", "origin"),
        "about",
        "last_result",
        time_column("queued", "created_at"),
    ]
    list_filter = ["state", ChannelFilter, "error", ("created_at", DateFilter)]
    search_fields = ["id__exact", "queue__about__exact", "origin", "label"]
    search_help_text = "The id of a delivery, queue, task or review item, or part of a message's name or where it goes."
    ordering = ["-created_at"]
    actions = None

    def get_queryset(self, request: HttpRequest) -> QuerySet[Delivery]:
        """The deliveries without their bodies and URLs, which may hold content or a secret."""
        attempts = Attempt.objects.filter(delivery=OuterRef("id"))
        arrived, unanswered = attempts.filter(error=""), attempts.filter(error__in=UNANSWERED)
        deliveries = Delivery.objects.annotate(has_arrived=Exists(arrived), may_have_arrived=Exists(unanswered))
        return deliveries.select_related("queue").defer("body", "url", "queue__url")

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Delivery], search_term: str
    ) -> tuple[QuerySet[Delivery], bool]:
        if Task.objects.filter(id=(id := search_term.strip())).exists():
            return queryset.filter(deliveries_of(id)), False
        return super().get_search_results(request, queryset, search_term)

    @admin.display(description="state", ordering="state")
    def shown_state(self, delivery: Any) -> str:
        """Its state. "Given up" alone would read as "never arrived", so it is kept for those that did not."""
        if delivery.state == Delivery.State.GIVEN_UP and delivery.has_arrived:
            return badge("delivered", "arrived earlier")
        if delivery.state == Delivery.State.GIVEN_UP and delivery.may_have_arrived:
            return badge("unconfirmed", "may have arrived")
        return badge(delivery.state, delivery.get_state_display().lower())

    @admin.display(description="about")
    def about(self, delivery: Delivery) -> str:
        about = delivery.queue.about
        return format_html('<a href="{0}?q={1}">{1}</a>', reverse(DELIVERY_LIST), about) if about else EMPTY

    @admin.display(description="last result")
    def last_result(self, delivery: Delivery) -> str:
        result = str(delivery.status or delivery.error.replace("_", " ") or EMPTY)
        return f"{result}, attempt {delivery.tries}" if delivery.tries > 1 else result

    def get_urls(self) -> list[URLPattern]:
        def button(route: str, view: Callable[..., HttpResponse]) -> URLPattern:
            return path(route, self.admin_site.admin_view(require_POST(view)), name=f"journal_delivery_{view.__name__}")

        retry, resend = button("<id:id>/retry/", self.retry_now), button("<id:id>/resend/", self.resend)
        return [button("test/", self.send_test), retry, resend, *super().get_urls()]

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        return super().changelist_view(request, {"may_act": actor_of_user(request.user), "disabled": _disabled()})

    def change_view(self, request: HttpRequest, object_id: str, *_: Any, **__: Any) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        delivery = get_object_or_404(self.get_queryset(request), id=object_id)
        context = {
            **self.admin_site.each_context(request),
            "title": f"{delivery.label} to {delivery.origin}",
            "opts": self.opts,
            "delivery": delivery,
            "badge": self.shown_state(delivery),
            "attempts": delivery.attempts.order_by("-id"),
            "arrival": _did_it_arrive(delivery),
            "next": _what_is_next(delivery),
            "about_url": self._page_of(request, delivery.queue.about),
            "queue_url": self._page_of(request, delivery.queue_id),
            "may_act": actor_of_user(request.user),
            "disabled": wired.delivery_policies[delivery.queue.channel].why_disabled(),
        }
        return TemplateResponse(request, "admin/journal/delivery/delivery.html", context)

    def retry_now(self, request: HttpRequest, id: str) -> HttpResponse:
        self._act(request, partial(actions.retry_now, id), "It is being tried again.")
        return redirect(DELIVERY_PAGE, id)

    def resend(self, request: HttpRequest, id: str) -> HttpResponse:
        self._act(request, partial(actions.resend, id), "It is being sent again, with the same id.")
        return redirect(DELIVERY_PAGE, id)

    def send_test(self, request: HttpRequest) -> HttpResponse:
        delivery = self._act(request, actions.send_test, "A test notice is queued.")
        return redirect(DELIVERY_PAGE, delivery.id) if delivery else redirect(DELIVERY_LIST)

    def _act(self, request: HttpRequest, act: Callable[..., Delivery | None], done: str) -> Delivery | None:
        """Run an action as the signed-in person, and show them `done` or why it was refused."""
        if not (actor := actor_of_user(request.user)) or not self.has_view_permission(request):
            raise PermissionDenied
        try:
            result = act(actor=actor)
        except ApiError as error:
            messages.error(request, error.detail)
            return None
        messages.success(request, done)
        return result

    def _page_of(self, request: HttpRequest, id: str) -> str | None:
        """The admin page of the task or item with this id, if the user may see it."""
        is_a_task = Task.objects.filter(id=id).exists()
        page = "admin:journal_task_change" if is_a_task else "admin:review_item_change"
        return page_url(request, page, id) if id and ":" not in id else None  # "user:1" is a notice's recipient


def _disabled() -> list[str]:
    return [cause for policy in wired.delivery_policies.values() if (cause := policy.why_disabled())]


def _did_it_arrive(delivery: Delivery) -> str:
    attempts = delivery.attempts.order_by("-id")
    if success := attempts.filter(error="").first():
        return f"Yes. The receiver answered {success.status} at {_moment(success.at)}."
    if attempts.filter(error__in=UNANSWERED).exists():
        answer = "Perhaps: an attempt ended with no answer"
    else:
        answer = "No" if delivery.settled_at else "Not yet"
    if delivery.status:
        return f"{answer}. The receiver last answered {delivery.status}."
    return f"{answer}. {delivery.get_error_display()}." if delivery.error else f"{answer}."


def _what_is_next(delivery: Delivery) -> str:
    queue = delivery.queue
    if delivery.settled_at and delivery.is_kept:
        return f"Nothing. {_why_settled(delivery)} It can be resent until {delivery.erase_at:%Y-%m-%d %H:%M} UTC."
    if delivery.settled_at:
        return f"Nothing. {_why_settled(delivery)} Its body has been erased, so it cannot be resent."
    if delivery.state == Delivery.State.SENDING:
        return "An attempt is under way. Reload to see how it ends."
    if ahead := queue.deliveries.filter(settled_at=None, position__lt=delivery.position).count():
        return f"It goes in order, behind {ahead} more in its queue."
    if queue.task.quarantined:
        return "Its queue keeps failing on this server, and waits for a person in the review inbox."
    if queue.retry_at:
        left = max(wired.delivery_policies[queue.channel].attempts - delivery.failures, 1)
        return f"The next attempt is at {_moment(queue.retry_at)}. Attempts left before it is given up on: {left}."
    if queue.task.waiting_for:
        return f"It waits its turn: at most {PER_ORIGIN} attempts go to one origin at a time."
    return "It goes as soon as a worker takes it. Reload to see how it ends."


def _why_settled(delivery: Delivery) -> str:
    if delivery.state == Delivery.State.GIVEN_UP:
        spent = delivery.failures >= wired.delivery_policies[delivery.queue.channel].attempts
        return "It ran out of attempts." if spent else "A failure of this kind is not retried."
    if delivery.state == Delivery.State.DROPPED:
        if not delivery.droppable:
            return "It was dropped, since nothing in it still waited for its recipient."
        return "It was dropped to make room for newer messages."
    return "Its queue was cancelled." if delivery.state == Delivery.State.CANCELLED else "It is done."


def _moment(at: datetime) -> str:
    return f"{at:%Y-%m-%d %H:%M:%S} UTC ({naturaltime(at)})"
