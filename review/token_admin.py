"""The admin pages for clients' tokens."""

from typing import Any

from django.contrib import admin, messages
from django.contrib.admin.utils import quote
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path, reverse
from django.views.decorators.http import require_POST

from flowrs.core.actors import CLIENT_PREFIX, Actor
from flowrs.core.admin import ReadOnlyAdmin, badge, column, link, time_column
from flowrs.core.auth import DECIDE, actor_of_user, require_factor
from flowrs.core.config import token_digest
from flowrs.core.errors import ApiError
from flowrs.core.text import digest
from flowrs.core.web import shown_once
from review import bindings, tokens
from review.models import AgentToken, Binding

LIST = "admin:review_agenttoken_changelist"


@admin.register(AgentToken)
class AgentTokenAdmin(ReadOnlyAdmin):
    """Issues, binds, rotates and revokes tokens."""

    ordering = ["name"]
    list_display: Any = [column("client", "name"), "state", "bound", "issued_by", time_column("issued", "issued_at")]
    fields = list_display
    search_fields = ["name"]
    search_help_text = "Part of a client's name."
    actions = ["revoke"]

    def has_issue_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perms(["review.change_agenttoken", DECIDE])

    @admin.display(description="token")
    def state(self, client: AgentToken) -> str:
        return badge("live" if client.digest else "revoked")

    @admin.display(description="bound to")
    def bound(self, client: AgentToken) -> str:
        return str(client.binding or "unbound")

    def links(self, request: HttpRequest, obj: AgentToken) -> list[str | None]:
        name = CLIENT_PREFIX + obj.name
        return [
            link(request, "Its tasks", "admin:journal_task_changelist", owner=name),
            link(request, "Its invocations", "admin:rap_invocation_changelist", client=name),
            link(request, "What it did", "admin:audit_entry_changelist", actor=name),
            link(request, "Changes to its token", "admin:audit_entry_changelist", subject=name),
        ]

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        return super().changelist_view(request, self._for_forms(request))

    def change_view(self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None) -> Any:
        return super().change_view(request, object_id, form_url, self._for_forms(request))

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        client: AgentToken = context["original"]
        context.update(seen=digest(client.bound_to), warnings=bindings.warnings(client.binding))
        return super().render_change_form(request, context, *args, **kwargs)

    def _for_forms(self, request: HttpRequest) -> dict[str, Any]:
        return {"may_issue": self.has_issue_permission(request), "nonce": shown_once.new_nonce()}

    def get_urls(self) -> list[URLPattern]:
        ours = [
            path(f"{action}/", self.admin_site.admin_view(require_POST(view)), name=f"review_agenttoken_{action}")
            for action, view in (("issue", self.issue_view), ("bind", self.bind_view))
        ]
        return [*ours, *super().get_urls()]

    def issue_view(self, request: HttpRequest) -> HttpResponse:
        """Make a new client's token. With `replaces`, the time of the one that the page showed, rotate that one."""
        name, replaces = request.POST.get("name", "").strip(), request.POST.get("replaces")
        try:
            actor, binding = self._actor(request), None if replaces else _binding_in(request)
            # A form that is sent again with another binding must not be answered with the earlier token.
            secret, warnings = shown_once.secret_for(request, name, str(binding)), bindings.warnings(binding)
            if replaces:
                _check_not_replaced(tokens.get_client(name), replaces, secret)
            token = tokens.issue_token(name, binding=binding, replace=bool(replaces), secret=secret, actor=actor)
        except ApiError as refusal:
            messages.error(request, refusal.detail)
            return redirect(LIST)
        for warning in warnings:
            messages.warning(request, warning)
        reach = "It is bound." if tokens.get_client(name).binding else "It is not bound to any agents or tools."
        advice = f"The client sends it in the header Authorization, after the word Bearer. {reach}"
        return shown_once.show(request, token, title=f"The token of {name}", advice=advice, back=reverse(LIST))

    def bind_view(self, request: HttpRequest) -> HttpResponse:
        """Replace a client's binding. Only the button `unbind` removes it, and never a form that was left empty."""
        name, unbinds, page = request.POST.get("name", ""), "unbind" in request.POST, reverse(LIST)
        try:
            actor = self._actor(request)
            page = reverse("admin:review_agenttoken_change", args=[quote(tokens.get_client(name).name)])
            if not (binding := None if unbinds else _binding_in(request)) and not unbinds:
                raise ApiError(400, "Nothing was done. Name at least one agent or tool, or else revoke the token.")
            tokens.bind_token(name, binding, shown_digest=request.POST.get("seen", ""), actor=actor)
            messages.success(request, f"The token of {name} is {'bound' if binding else 'unbound'}.")
        except ApiError as refusal:
            messages.error(request, refusal.detail)
        return redirect(page)

    @admin.action(description="Revoke their tokens", permissions=["issue"])
    def revoke(self, request: HttpRequest, queryset: QuerySet[AgentToken]) -> None:
        try:
            for client in queryset:
                tokens.revoke_token(client.name, actor=self._actor(request))
                messages.success(request, f"The token of {client} is revoked.")
        except ApiError as refusal:
            messages.error(request, refusal.detail)

    def _actor(self, request: HttpRequest) -> Actor:
        if not (self.has_issue_permission(request) and (actor := actor_of_user(request.user))):
            raise PermissionDenied
        require_factor(actor)
        return actor


def _binding_in(request: HttpRequest) -> Binding | None:
    return bindings.parse(request.POST.get("agents") or None, request.POST.get("tools") or None)


def _check_not_replaced(client: AgentToken, seen: str, secret: str) -> None:
    """Refuse to rotate a token that is newer than the page, unless this very form made it."""
    if client.issued_at.isoformat() != seen and client.digest != token_digest(tokens.TOKEN_PREFIX + secret):
        raise ApiError(409, f"The token of {client} was replaced after you opened its page, so nothing was done.")
