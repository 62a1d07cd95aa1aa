"""Taking away again the rights that were taken away after a restored journal's backup.

Only removals are repeated. So a right that was removed and later granted again has to be granted once more.
"""

from collections.abc import Callable
from typing import Any

from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.contrib.auth.models import User
from django.db import transaction

from audit import log as audit
from audit.models import Entry
from flowrs.core import database
from flowrs.core.actors import CLIENT_PREFIX, SYSTEM
from review import accounts, tokens, wired
from review.models import AgentToken, Binding
from review.notices import actions as notices
from review.notices.models import GroupWebhook
from review.signin import factors, identities


def actions() -> dict[str, Callable[[Entry], None]]:
    """What repeats each audit action that can take a right away.

    Repeating one twice changes nothing. Call them outside any transaction.
    """
    return {
        **dict.fromkeys(("token.issued", "token.changed", "token.revoked"), _restrict_token),
        "ticket.revoked": _end_tickets,
        **dict.fromkeys(("group.changed", "group.deleted"), _restrict_group),
        **dict.fromkeys(("group.webhook_set", "group.webhook_removed"), _remove_webhook),
        **dict.fromkeys(("user.changed", "user.given_role", "user.deleted", "user.groups_claimed"), _restrict_user),
        **dict.fromkeys(("user.factor_added", "user.factor_removed", "user.factors_reset"), _restrict_user),
        **wired.revocations,
    }


def _restrict_token(entry: Entry) -> None:
    if not (client := AgentToken.objects.filter(name=entry.subject.removeprefix(CLIENT_PREFIX)).first()):
        return
    if entry.action != "token.changed":
        if client.issued_at <= entry.at:  # a token that was issued since the restore stays
            tokens.revoke_token(client.name, actor=SYSTEM)
    elif entry.data["bound"]:
        agents, tools = entry.data["agents"], entry.data["tools"]
        had = client.binding or Binding(agents, tools)
        in_both = Binding(tuple(a for a in had.agents if a in agents), tuple(t for t in had.tools if t in tools))
        tokens.bind_token(client.name, in_both, actor=SYSTEM)


@transaction.atomic
def _end_tickets(entry: Entry) -> None:
    wired.end_tickets([entry.subject])
    audit.record(entry.action, entry.subject, actor=SYSTEM)


def _restrict_group(entry: Entry) -> None:
    changes = entry.data.get("changes", {})
    name = changes.get("name", {}).get("from", entry.subject)
    # By its name too, since a group that was made since the restore may have the id of a lost one.
    if not (group := accounts.approver_groups().filter(id=entry.data["id"], name=name).first()):
        return
    if entry.action == "group.deleted":
        accounts.delete_group(group, actor=SYSTEM)
    elif "name" in changes:  # its members lost what the old name may decide, and the new name would be a grant
        accounts.change_group(group, name, [], actor=SYSTEM)
    elif removed := changes.get("members", {}).get("removed"):
        accounts.change_group(group, name, list(group.user_set.exclude(username__in=removed)), actor=SYSTEM)


def _remove_webhook(entry: Entry) -> None:
    """Stop posting to a URL that was removed or replaced. The audit log does not have the new one."""
    if entry.data.get("url_changed", True) and not _recorded_since(entry, "group.webhook_set"):
        for webhook in GroupWebhook.objects.filter(group__name=entry.subject):
            notices.remove_webhook(webhook, actor=SYSTEM)


def _recorded_since(entry: Entry, action: str) -> list[dict[str, Any]]:
    """The data of the journal's own later entries about the same subject, which were made since the restore."""
    return list(
        Entry.objects.filter(action=action, subject=entry.subject, at__gt=entry.at).values_list("data", flat=True)
    )


def _restrict_user(entry: Entry) -> None:
    if not (user := User.objects.filter(username=entry.subject, date_joined__lte=entry.at).first()):
        return
    if entry.action == "user.deleted":
        accounts.delete(user, actor=SYSTEM)
    elif entry.action == "user.groups_claimed":
        kept = user.groups.exclude(name__in=entry.data["removed"]).values_list("name", flat=True)
        accounts.restrict(user, {"groups": list(kept)}, actor=SYSTEM)
    elif entry.action.startswith("user.factor"):
        _remove_factors(user, entry)
    else:
        if entry.data.get("active") is False:
            accounts.set_active(user, False, actor=SYSTEM)
        accounts.restrict(user, entry.data, actor=SYSTEM)
        if "password" in entry.data.get("fields", ()):
            _end_password(user, entry)


@transaction.atomic
def _remove_factors(user: User, entry: Entry) -> None:
    """Remove every older factor of the kind that went, since an entry does not say which one it was.

    A factor that was added is lost too. If none is left, the password goes, or it would now be enough by itself.
    """
    database.lock(factors.LOCK)
    if entry.action != "user.factor_added":
        kind = entry.data.get("factor")  # a reset names none
        if kind == "sso":
            identities.withdraw_groups(user)
            SocialAccount.objects.filter(user=user).delete()
        types = [type for type, method in factors.METHODS.items() if kind in (None, method)]
        Authenticator.objects.filter(user=user, type__in=types, created_at__lte=entry.at).delete()
        audit.record(entry.action, user.username, actor=SYSTEM, **entry.data)
    if not Authenticator.objects.filter(user=user).exists():
        _end_password(user, entry)


@transaction.atomic
def _end_password(user: User, entry: Entry) -> None:
    is_newer = any("password" in data.get("fields", ()) for data in _recorded_since(entry, "user.changed"))
    if user.has_usable_password() and not is_newer:
        user.set_unusable_password()
        user.save(update_fields=["password"])
        audit.record("user.changed", user.username, actor=SYSTEM, id=user.pk, fields=["password"])
