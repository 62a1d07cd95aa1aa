"""The admin page of groups' webhooks, with its test buttons.

The model has no permissions to give, so only an admin, who has them all, sees it. It shows no stored URL.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html
from django.views.decorators.http import require_POST

from flowrs.core.actors import Actor
from flowrs.core.auth import actor_of_user, require_factor
from flowrs.core.errors import ApiError
from journal.outbox import smtp
from journal.outbox.admin import DELIVERY_PAGE
from journal.outbox.models import Delivery
from review.notices import actions
from review.notices.models import GroupWebhook


class WebhookForm(forms.ModelForm):  # type: ignore[type-arg]
    new_url = forms.CharField(
        label="URL",
        required=False,
        widget=forms.PasswordInput({"autocomplete": "new-password", "class": "vTextField"}),
        help_text="The incoming webhook's URL. It is a secret, and is never shown again. Empty keeps the present one.",
    )

    class Meta:
        model = GroupWebhook
        fields = ["group", "service"]

    def clean_new_url(self) -> str:
        if not (url := self.cleaned_data["new_url"] or self.instance.url):
            raise forms.ValidationError("Paste the URL that the chat service gave you.")
        try:
            actions.check_url(url)
        except ValueError as error:
            raise forms.ValidationError(f"The URL {error}.") from None
        self.instance.url = url
        return str(url)


@admin.display(description="posts to")
def posts_to(webhook: GroupWebhook) -> str:
    return f"{webhook.origin}/…" if webhook.pk else "-"


@admin.register(GroupWebhook)
class GroupWebhookAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    form = WebhookForm
    list_display = ["group", "service", posts_to, "test_button"]
    ordering = ["group__name"]
    actions = None

    def get_fields(self, request: HttpRequest, obj: GroupWebhook | None = None) -> Any:
        return ["group", "service", *([posts_to] if obj else []), "new_url"]

    def get_readonly_fields(self, request: HttpRequest, obj: GroupWebhook | None = None) -> Any:
        return ["group", posts_to] if obj else []

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest) -> bool:
        return False  # a filter on the URL could spell it out

    def save_model(self, request: HttpRequest, obj: GroupWebhook, form: Any, change: bool) -> None:
        actions.save_webhook(obj, actor=_actor(request))

    def delete_model(self, request: HttpRequest, obj: GroupWebhook) -> None:
        actions.remove_webhook(obj, actor=_actor(request))

    @admin.display(description="test")
    def test_button(self, webhook: GroupWebhook) -> str:
        url = reverse("admin:review_groupwebhook_test_post", args=[webhook.group_id])
        return format_html('<input type="submit" formaction="{}" value="Send a test post">', url)

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        server = smtp.server()
        return super().changelist_view(request, {"title": "Group webhooks", "mail_origin": server and server.origin})

    def get_urls(self) -> list[URLPattern]:
        def button(route: str, view: Callable[..., HttpResponse]) -> URLPattern:
            name = f"review_groupwebhook_{view.__name__}"
            return path(route, self.admin_site.admin_view(require_POST(view)), name=name)

        own = [button("test-mail/", self.test_mail), button("test-post/<int:group>/", self.test_post)]
        return [*own, *super().get_urls()]

    def test_mail(self, request: Any) -> HttpResponse:
        return self._test(request, partial(actions.send_test_mail, request.user))

    def test_post(self, request: HttpRequest, group: int) -> HttpResponse:
        return self._test(request, partial(actions.send_test_post, group))

    def _test(self, request: HttpRequest, send: Callable[..., Delivery]) -> HttpResponse:
        """Queue a test, and go to the page that says whether it arrived."""
        if not self.has_change_permission(request):
            raise PermissionDenied
        try:
            delivery = send(actor=_actor(request))
        except ApiError as error:
            messages.error(request, error.detail)
            return redirect("admin:review_groupwebhook_changelist")
        messages.success(request, "A test is queued.")
        return redirect(DELIVERY_PAGE, delivery.id)


def _actor(request: HttpRequest) -> Actor:
    if not (actor := actor_of_user(request.user)):
        raise PermissionDenied
    require_factor(actor)
    return actor
