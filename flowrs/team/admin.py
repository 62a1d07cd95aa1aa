"""The admin pages for users and approver groups, in place of Django's own."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import django.contrib.auth.admin  # noqa: F401 (registers its pages, so that they can be replaced below)
from django.contrib import admin, messages
from django.contrib.auth.models import Group, Permission, User
from django.core.exceptions import PermissionDenied
from django.db.models import Model, Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.views.decorators.http import require_POST

from flowrs.core.actors import Actor
from flowrs.core.admin import EMPTY, ReadOnlyAdmin, badge, column, link, time_column
from flowrs.core.auth import actor_of_user, name_of, require_factor
from flowrs.core.config import config
from flowrs.core.errors import ApiError
from flowrs.core.web import shown_once
from flowrs.team.forms import GroupForm, UserForm, as_member
from review import accounts
from review.signin.admin import USER_ACTIONS
from toolbox.approvals import missing_approvers, tools_by_group

AUDIT_LOG = "admin:audit_entry_changelist"

admin.site.unregister([User, Group])


class AccountAdmin(ReadOnlyAdmin):
    """Pages for admins alone. Django's views would save in a transaction, where the audit file cannot be synced."""

    account_form: Callable[[Any, Any], UserForm | GroupForm]
    delete_account: Callable[..., None]

    def has_view_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return request.user.is_superuser  # whoever may change accounts can make an admin

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    has_add_permission = has_change_permission = has_view_permission

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        return super().changelist_view(request, {"unstaffed": _unstaffed_groups()})

    def changeform_view(self, request: HttpRequest, object_id: str | None = None, *_: Any, **__: Any) -> HttpResponse:
        actor, account = self.actor(request), self.find(request, object_id) if object_id else None
        form = self.account_form(request.POST if request.method == "POST" else None, account)
        if "name" in form.fields and not account:
            form.initial["name"] = request.GET.get("name", "")
        title, status = str(account or f"Add a {self.opts.verbose_name}"), 400 if form.is_bound else 200
        try:
            if form.is_valid():
                return self.save(request, form, actor)
        except ApiError as refusal:
            form.add_error(None, refusal.detail)
            account, status = object_id and self.find(request, object_id), refusal.status
        return self.render(request, "form", account, status, title=title, form=form)

    def save(self, request: HttpRequest, form: Any, actor: Actor) -> HttpResponse:
        messages.success(request, f"The {self.opts.verbose_name} {form.save(actor)} is saved.")
        return self.to_the_list(request)

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        actor, account = self.actor(request), self.find(request, object_id)
        if request.method != "POST":
            return self.render(request, "delete", account, 200, title=f"Delete {account}?")
        try:
            self.delete_account(account, actor=actor)
            messages.success(request, f"The {self.opts.verbose_name} {account} is deleted.")
        except ApiError as refusal:
            messages.error(request, refusal.detail)
        return self.to_the_list(request)

    def actor(self, request: HttpRequest, *, needs_factor: bool = True) -> Actor:
        if not (self.has_view_permission(request) and (actor := actor_of_user(request.user))):
            raise PermissionDenied
        if request.method == "POST" and needs_factor:  # or an admin's password alone could make an approver
            require_factor(actor)
        return actor

    def find(self, request: HttpRequest, id: str) -> Any:
        if not (account := self.get_object(request, id)):
            raise Http404
        return account

    def facts(self, account: Any) -> dict[str, Any]:
        """What an account's page shows beside its form."""
        return {}

    def render(self, request: HttpRequest, page: str, account: Any, status: int, **more: Any) -> HttpResponse:
        context = self.admin_site.each_context(request) | {"opts": self.opts, "nonce": shown_once.new_nonce(), **more}
        if account:
            context |= {"account": account, "links": self.links(request, account), **self.facts(account)}
        return TemplateResponse(request, f"admin/team/{page}.html", context, status=status)

    def to_the_list(self, request: HttpRequest) -> HttpResponse:
        """Go back to the list, or to the front page if the admin has just given up their own role."""
        is_still_admin = User.objects.filter(username=request.user.get_username(), is_superuser=True).exists()
        return redirect(f"admin:auth_{self.opts.model_name}_changelist" if is_still_admin else "home")


class RoleFilter(admin.SimpleListFilter):
    title = parameter_name = "role"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(role, role.capitalize()) for role in accounts.ROLES]

    def queryset(self, request: HttpRequest, queryset: QuerySet[User]) -> QuerySet[User]:
        role = self.value()
        chosen = Q(is_superuser=True) if role == "admin" else Q(is_superuser=False, groups__name=role)
        return queryset.filter(chosen) if role else queryset


class GroupFilter(admin.SimpleListFilter):
    title, parameter_name = "approver group", "group"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return list(accounts.approver_groups().values_list("name", "name"))

    def queryset(self, request: HttpRequest, queryset: QuerySet[User]) -> QuerySet[User]:
        return queryset.filter(groups__name=self.value()) if self.value() else queryset


@admin.register(User)
class UserAdmin(AccountAdmin):
    account_form = UserForm
    actions = USER_ACTIONS
    delete_account = staticmethod(accounts.delete)
    ordering = ["username"]
    list_display = [
        *(column("name", "username"), "role", "approver_groups", column("e-mail address", "email"), "state"),
        time_column("last sign-in", "last_login"),
    ]
    list_filter = [RoleFilter, GroupFilter, "is_active"]
    search_fields = ["username", "email"]
    search_help_text = "Part of a name or an e-mail address."
    change_list_template = "admin/team/list.html"

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        return super().get_queryset(request).prefetch_related("groups")

    def role(self, user: User) -> str:
        return accounts.role_of(user).capitalize() or EMPTY

    def approver_groups(self, user: User) -> str:
        return ", ".join(sorted(group.name for group in user.groups.all() if group.name not in accounts.ROLES)) or EMPTY

    @admin.display(ordering="is_active")
    def state(self, user: User) -> str:
        return badge("active" if user.is_active else "deactivated")

    def links(self, request: HttpRequest, obj: User) -> list[str | None]:
        return [
            link(request, "What they did", AUDIT_LOG, actor=name_of(obj)),
            link(request, "Changes to this account", AUDIT_LOG, subject=obj.username),
        ]

    def facts(self, account: User) -> dict[str, Any]:
        beside_the_role = Q(user=account) | Q(group__in=accounts.approver_groups().filter(user=account))
        return {"permissions": Permission.objects.filter(beside_the_role).distinct()}

    def save(self, request: HttpRequest, form: UserForm, actor: Actor) -> HttpResponse:
        if form.user:
            return super().save(request, form, actor)
        name = form.cleaned_data["username"]
        return _show_link(request, name, form.invite(shown_once.secret_for(request, name), actor))

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(require_POST(self.access_view))
        return [path("<int:id>/access/", view, name="auth_user_access"), *super().get_urls()]

    def access_view(self, request: HttpRequest, id: int) -> HttpResponse:
        """The buttons on a user's page: make a sign-in link, deactivate and activate."""
        button = request.POST.get("do")
        actor = self.actor(request, needs_factor=button != "deactivate")  # shutting someone out must never wait
        user = self.find(request, str(id))
        if button not in ("link", "activate", "deactivate"):
            raise ApiError(400, "do: Must be link, activate or deactivate.")
        try:
            if button == "link":
                # A sign-in or a deactivation changes the token, so that sending the form again revives no link.
                token = shown_once.secret_for(request, user.username, str(user.last_login), user.password)
                return _show_link(request, user.username, accounts.new_link(user, token=token, actor=actor))
            accounts.set_active(user, button == "activate", actor=actor)
            advice = " A new sign-in link lets them in again." if user.is_active else ""
            messages.success(request, f"{user} is {button}d.{advice}")
        except ApiError as refusal:
            messages.error(request, refusal.detail)
        return redirect("admin:auth_user_change", id)


def _show_link(request: HttpRequest, name: str, url: str) -> HttpResponse:
    if not config().public_url:
        url = request.build_absolute_uri(urlsplit(url).path)  # the address that works for the admin
    advice = f"Send it to {name} alone. It signs in whoever opens it, once, within a day. An earlier link has stopped."
    back = reverse("admin:auth_user_changelist")
    return shown_once.show(request, url, title=f"The sign-in link of {name}", advice=advice, back=back)


@admin.register(Group)
class GroupAdmin(AccountAdmin):
    account_form = GroupForm
    delete_account = staticmethod(accounts.delete_group)
    ordering = ["name"]
    list_display = [column("name", "name"), "members", "tools"]
    search_fields = ["name"]
    search_help_text = "Part of a group's name."
    change_list_template = "admin/team/list.html"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Group]:
        return accounts.approver_groups().prefetch_related("user_set__groups")

    def members(self, group: Group) -> str:
        return ", ".join(sorted(map(as_member, group.user_set.all()))) or EMPTY

    @admin.display(description="tools that name it")
    def tools(self, group: Group) -> str:
        return ", ".join(tools_by_group().get(group.name, ())) or EMPTY

    def links(self, request: HttpRequest, obj: Group) -> list[str | None]:
        return [
            link(request, "Its members", "admin:auth_user_changelist", group=obj.name),
            link(request, "Chat webhooks", "admin:review_groupwebhook_changelist"),
            link(request, "Changes to this group", AUDIT_LOG, subject=obj.name),
        ]

    def facts(self, account: Group) -> dict[str, Any]:
        return {"tools": tools_by_group().get(account.name), "permissions": account.permissions.all()}


def _unstaffed_groups() -> list[dict[str, Any]]:
    """The gates that would wait in vain, each with its group's row if there is one."""
    groups = accounts.approver_groups()
    return [
        {"name": name, "problem": problem, "tools": tools, "group": groups.filter(name=name).first()}
        | {"is_a_role": name in accounts.ROLES}
        for problem, tools, name in missing_approvers()
    ]
