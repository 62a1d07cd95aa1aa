"""Users, with their roles, groups and sign-in links.

Each change is one function, which commits it with its audit entry. Call them outside any transaction.
"""

import secrets
from collections.abc import Collection
from datetime import timedelta
from typing import cast

from django.contrib.auth.models import Group, Permission, User
from django.core.exceptions import ObjectDoesNotExist, ValidationError
from django.db.models import Field, Q, QuerySet
from django.urls import reverse

from flowrs.core import clock
from flowrs.core.actors import RESERVED_NAMES, Actor
from flowrs.core.auth import name_of
from flowrs.core.config import config, token_digest
from flowrs.core.errors import ApiError
from journal.models import Worker
from review.models import SignInLink
from review.rights_log import Rights, RightsLog, changes_between, changing_rights
from review.tokens import end_tickets_of

_FLAGS = ("active", "staff", "superuser")
LINK_LIFETIME = timedelta(days=1)
ROLES = {
    "reviewer": Q(content_type__app_label="review", codename="decide"),
    "auditor": Q(content_type__app_label="audit")
    | Q(content_type__app_label="journal", codename="view_delivery")
    | Q(content_type__app_label="review", codename="view_decisionrecord"),
    "admin": Q(pk__in=[]),  # a superuser needs no list
}


def role_of(user: User) -> str:
    """The user's role, or "" if they have none. Each role has a group of its name, which holds its permissions."""
    names = {group.name for group in user.groups.all()} - {"admin"}
    return "admin" if user.is_superuser else next((role for role in ROLES if role in names), "")


def approver_groups() -> QuerySet[Group]:
    """Every group but those of the roles."""
    return Group.objects.exclude(name__in=ROLES).order_by("name")


def add(name: str, role: str | None, *, groups: Collection[str] = (), email: str | None = None, actor: Actor) -> User:
    """Create the user, or find them. An existing one keeps their groups, and their role and address unless given."""
    _check_username(name)
    user = User.objects.filter(username=name).first()
    if user and not (role or groups or email is not None):
        return user
    with changing_rights() as log:
        if user := User.objects.filter(username=name).first():
            _require_active(user)
        before = _rights(user)
        user, role = (user, role) if user else (User.objects.create_user(name), role or "reviewer")
        _apply(user, role, email, [*user.groups.exclude(name__in=ROLES).values_list("name", flat=True), *groups])
        _log_user(log, "given_role" if role else "changed", user, before, actor)
    return user


def invite(name: str, role: str, *, groups: Collection[str], email: str, staff: bool, token: str, actor: Actor) -> str:
    """Create a user whose name is free, and return their sign-in link. Giving its `token` again changes nothing."""
    _check_username(name)
    with changing_rights() as log:
        if not (user := User.objects.filter(username__iexact=name).first()):
            _apply(user := User.objects.create_user(name), role, email, groups, staff)
            _log_user(log, "added", user, _rights(None), actor)
            _store_link(user, token, log, actor)
        elif not _has_link(user, token):
            raise ApiError(409, f"There is a user named {user} already.")
    return _link_url(token)


def change(
    user: User,
    *,
    role: str | None = None,
    groups: Collection[str] | None = None,
    email: str | None = None,
    staff: bool | None = None,
    actor: Actor,
) -> None:
    """Set what is given of a user's role, approver groups and address. `staff` lets a reviewer open admin."""
    with changing_rights() as log:
        before = _current_rights(user)
        _apply(user, role, email, groups, staff)
        _log_user(log, "changed", user, before, actor)


def restrict(user: User, ceiling: Rights, *, actor: Actor) -> None:
    """Take away the user's rights that go beyond `ceiling`, which has an audit entry's form. This never adds one."""
    role = ceiling.get("role")
    if ceiling.get("superuser") or role == "admin":
        # An admin has every role's rights, so only the approver groups can be too many.
        ceiling = {"groups": [*ceiling["groups"], *ROLES]} if "groups" in ceiling else {}
    elif role and "groups" not in ceiling:  # 0.1.0 logged a new role alone
        ceiling = ceiling | {
            "groups": [role, *approver_groups().values_list("name", flat=True)],
            "staff": role != "reviewer",
        }
    with changing_rights() as log:
        before = _current_rights(user)
        if user.is_superuser and ceiling.get("role"):
            _apply(user, role, None, None)
        user.is_staff &= ceiling.get("staff", True)
        user.is_superuser &= ceiling.get("superuser", True)
        user.groups.remove(*user.groups.exclude(name__in=(_rights(user) | ceiling)["groups"]))
        for each in user.user_permissions.all() if "permissions" in ceiling else ():
            if f"{each.content_type.app_label}.{each.codename}" not in ceiling["permissions"]:
                user.user_permissions.remove(each)
        user.save()
        if changes := changes_between(before, after := _rights(user)):
            log.record("user.changed", user.username, actor, grants=False, changes=changes, id=user.pk, **after)


def set_active(user: User, active: bool, *, actor: Actor) -> None:
    """Activate or deactivate a user. Deactivating ends their sessions, link, password and tickets for good."""
    with changing_rights() as log:
        before = _current_rights(user)
        user.is_active = active
        if not active:
            user.set_unusable_password()  # a session is valid only with the password hash that it began under
            SignInLink.objects.filter(user=user).delete()
            end_tickets_of(name_of(user))
        user.save()
        _log_user(log, "changed", user, before, actor)


def delete(user: User, *, actor: Actor) -> None:
    with changing_rights() as log:
        before, id = _current_rights(user), user.pk
        user.delete()
        end_tickets_of(name_of(user))
        _keep_an_admin(before, actor)
        log.record("user.deleted", user.username, actor, grants=False, id=id, **before)


def create_group(name: str, members: Collection[User] = (), *, actor: Actor) -> Group:
    with changing_rights() as log:
        _check_group_name_is_free(name)
        group = Group.objects.create(name=name)
        group.user_set.set(members)
        _log_group(log, "added", group, {"name": None, "members": []}, actor)
    return group


def change_group(group: Group, name: str, members: Collection[User], *, actor: Actor) -> None:
    """Set an approver group's name and members."""
    with changing_rights() as log:
        before = _current_group(group)
        if name != group.name:
            _check_group_name_is_free(name)
            group.name = name
            group.save()
        group.user_set.set(members)
        _log_group(log, "changed", group, before, actor)


def delete_group(group: Group, *, actor: Actor) -> None:
    with changing_rights() as log:
        members, id = _current_group(group)["members"], group.pk
        group.delete()
        log.record("group.deleted", group.name, actor, grants=False, id=id, members=members)


def _apply(
    user: User, role: str | None, email: str | None, groups: Collection[str] | None, staff: bool | None = None
) -> None:
    """Store those of a user's rights that are not None. A group is created if need be."""
    if role is not None:
        if role not in ROLES:
            raise ApiError(400, f"There is no role named {role!r}. The roles are {', '.join(ROLES)}.")
        if role != role_of(user):
            user.user_permissions.clear()  # or one that was granted by itself would outlast a demotion
        user.is_staff, user.is_superuser = role != "reviewer", role == "admin"
        group, _ = Group.objects.get_or_create(name=role)
        group.permissions.add(*Permission.objects.filter(ROLES[role]))
        user.groups.remove(*Group.objects.filter(name__in=ROLES))
        user.groups.add(group)
    if staff is not None and role_of(user) not in ("admin", "auditor"):
        user.is_staff = staff
    if email is not None:
        _check_field(User, "email", email, "The e-mail address")
        user.email = email
    if groups is not None:
        for name in groups:
            _check_group_name(name)
        user.groups.remove(*approver_groups().exclude(name__in=groups))
        user.groups.add(*(Group.objects.get_or_create(name=name)[0] for name in groups))
    user.save()


def _check_field(model: type[User | Group], field: str, value: str, label: str) -> None:
    try:
        cast("Field[str, str]", model._meta.get_field(field)).clean(value, None)
    except ValidationError as error:
        raise ApiError(400, f"{label} {value!r} is refused. {' '.join(error.messages)}") from None


def _check_username(name: str) -> None:
    if name in RESERVED_NAMES:
        raise ApiError(400, f"The name {name!r} stands for something else in histories. Choose another.")
    _check_field(User, "username", name, "The name")


def _check_group_name(name: str) -> None:
    if name in ROLES:
        raise ApiError(400, f"{name} is a role, and cannot be an approver group. Give the user that role instead.")
    if name != name.strip() or not name.isprintable():
        raise ApiError(400, f"The group name {name!r} has white space at an end, or a character that cannot be seen.")
    _check_field(Group, "name", name, "The group name")


def _check_group_name_is_free(name: str) -> None:
    _check_group_name(name)
    if Group.objects.filter(name=name).exists():
        raise ApiError(409, f"There is a group named {name} already.")


def _require_active(user: User) -> None:
    if not user.is_active:
        advice = f"Activate the account in admin, or run: flowrs user add {user} --activate"
        raise ApiError(409, f"{user} is deactivated, and cannot sign in. {advice}")


def _keep_an_admin(before: Rights, actor: Actor) -> None:
    """Refuse a change that has left no admin. Whoever has the server's shell may make one, and is not refused."""
    was_an_admin = before["superuser"] and before["active"]
    if was_an_admin and actor.is_person and not User.objects.filter(is_superuser=True, is_active=True).exists():
        raise ApiError(409, "This is the only active admin. Make someone else an admin first.")


def _rights(user: User | None) -> Rights:
    """What an audit entry says of a user. With None, what holds before a user exists."""
    if not user:
        return {"role": "", "email": "", "groups": [], "permissions": []} | dict.fromkeys(_FLAGS, False)
    return {
        "role": role_of(user),
        "email": user.email,
        "groups": sorted(user.groups.values_list("name", flat=True)),
        "permissions": _names_of(user.user_permissions.all()),
        **{flag: getattr(user, f"is_{flag}") for flag in _FLAGS},
    }


def _current_rights(user: User) -> Rights:
    _reload(user)
    return _rights(user)


def _current_group(group: Group) -> Rights:
    _reload(group)
    if group.name in ROLES:
        raise ApiError(400, f"The group {group} holds a role. Change the role of its users instead.")
    return {"name": group.name, "members": sorted(group.user_set.values_list("username", flat=True))}


def _reload(account: User | Group) -> None:
    try:
        account.refresh_from_db()
    except ObjectDoesNotExist:
        raise ApiError(404, f"{account} has been deleted.") from None


def _names_of(permissions: QuerySet[Permission]) -> list[str]:
    return sorted(map(".".join, permissions.values_list("content_type__app_label", "codename")))


def _log_user(log: RightsLog, verb: str, user: User, before: Rights, actor: Actor) -> None:
    _keep_an_admin(before, actor)
    after = _rights(user)
    if (changes := changes_between(before, after)) or verb == "given_role":
        is_demoted = before["superuser"] and not after["superuser"]
        gained = {name for name, change in changes.items() if change.get("to") or change.get("added")}
        if is_demoted and set(changes.get("groups", {}).get("added", ())) <= set(ROLES):
            gained -= {"role", "groups"}
        facts = {"changes": changes, "id": user.pk, "fields": list(changes), **after}
        log.record(f"user.{verb}", user.username, actor, grants=bool(gained), **facts)


def _log_group(log: RightsLog, verb: str, group: Group, before: Rights, actor: Actor) -> None:
    if changes := changes_between(before, _current_group(group)):
        grants = "name" in changes or bool(changes["members"]["added"])
        facts = {"changes": changes, "id": group.pk, "fields": list(changes)}
        facts["permissions"] = _names_of(group.permissions.all())
        log.record(f"group.{verb}", group.name, actor, grants=grants, **facts)


def new_link(user: User, *, actor: Actor, token: str | None = None) -> str:
    """Make a one-time sign-in link in place of the user's earlier one. Giving its `token` again changes nothing."""
    token = token or secrets.token_urlsafe(32)
    with changing_rights() as log:
        _reload(user)
        _require_active(user)
        if not _has_link(user, token):
            _store_link(user, token, log, actor)
    return _link_url(token)


def _store_link(user: User, token: str, log: RightsLog, actor: Actor) -> None:
    SignInLink.objects.filter(user=user).delete()
    SignInLink.objects.create(digest=token_digest(token), user=user, expires_at=clock.now() + LINK_LIFETIME)
    log.record("user.given_link", user.username, actor, grants=True)


def known_url() -> str | None:
    """The server's address. A process that was not given it takes that of a running server, if there is one."""
    return config().public_url or Worker.objects.alive().exclude(url="").values_list("url", flat=True).first()


def base_url() -> str:
    return known_url() or "http://127.0.0.1:8000"


def _link_url(token: str) -> str:
    return base_url() + reverse("sign-in-link", args=[token])


def _has_link(user: User, token: str) -> bool:
    return SignInLink.objects.filter(user=user, digest=token_digest(token), expires_at__gt=clock.now()).exists()


def find_link(token: str) -> SignInLink:
    live = SignInLink.objects.filter(expires_at__gt=clock.now(), user__is_active=True).select_related("user")
    if not (link := live.filter(digest=token_digest(token)).first()):
        raise ApiError(410, "This sign-in link has been used or has expired. `flowrs user add NAME` prints a new one.")
    return link


def redeem_link(token: str) -> User:
    link = find_link(token)
    if not SignInLink.objects.filter(digest=link.digest).delete()[0]:
        return redeem_link(token)  # another request deleted it first, so `find_link` now refuses
    return link.user
