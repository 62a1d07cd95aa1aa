"""Clients and their tokens.

Each change is one function, which commits it with its audit entry. Call them outside any transaction.
"""

import re
import secrets
from dataclasses import asdict

from audit.models import Entry
from flowrs.core import clock
from flowrs.core.actors import CLIENT_PREFIX, Actor
from flowrs.core.config import token_digest
from flowrs.core.errors import ApiError
from flowrs.core.text import digest
from review import wired
from review.models import AgentToken, Binding
from review.rights_log import Rights, changes_between, changing_rights

TOKEN_PREFIX = "flowrs_"


def issue_token(
    name: str, *, binding: Binding | None = None, replace: bool = False, secret: str | None = None, actor: Actor
) -> str:
    """Make a client's token, of which only a digest is stored.

    With `replace`, the earlier one stops at once, and the client keeps the binding that it has. Giving the live token's
    `secret` again changes nothing, so that a form may be sent twice.
    """
    assert not (replace and binding), "only `bind_token` changes a binding"
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name):
        raise ApiError(400, "A client's name has 1 to 64 of a-z, 0-9, - and _, and starts with a letter or a digit.")
    token = TOKEN_PREFIX + (secret or secrets.token_urlsafe(32))
    with changing_rights() as log:
        if AgentToken.objects.filter(name=name, digest=token_digest(token)).exists():
            return token
        if not replace and AgentToken.objects.filter(name=name).exists():
            advice = f"Choose another name, or replace its token with `flowrs token rotate {name}`."
            raise ApiError(409, f"There is a client named {name}. {advice}")
        client = get_client(name) if replace else AgentToken(name, bound_to=binding and asdict(binding))
        client.digest, client.issued_by, client.issued_at = token_digest(token), actor.name, clock.now()
        client.save(force_insert=not replace)
        if replace:
            end_tickets_of(CLIENT_PREFIX + name)
        rights = _token_rights(client.binding) if client.binding else {}
        log.record("token.issued", CLIENT_PREFIX + name, actor, grants=True, **rights)
    return token


def bind_token(name: str, binding: Binding | None, *, shown_digest: str | None = None, actor: Actor) -> None:
    """Replace a client's binding, or with None remove it. `shown_digest` is of the one that a page showed."""
    with changing_rights() as log:
        client = get_client(name)
        before, after = _token_rights(client.binding), _token_rights(binding)
        if not (changes := changes_between(before, after)):
            return
        if shown_digest not in (None, digest(client.bound_to)):
            raise ApiError(409, f"The binding of {name} was changed after you opened its page, so nothing was done.")
        client.bound_to = binding and asdict(binding)
        client.save()
        grants = before["bound"] and (not binding or any(change.get("added") for change in changes.values()))
        log.record("token.changed", CLIENT_PREFIX + name, actor, grants=grants, changes=changes, **after)


def _token_rights(binding: Binding | None) -> Rights:
    """What an audit entry says of a binding."""
    lists = binding or Binding()
    return {"bound": binding is not None, "agents": sorted(lists.agents), "tools": sorted(lists.tools)}


def revoke_token(name: str, *, actor: Actor) -> None:
    """Disable a client's token and tickets; its work goes on. Stopping something never needs the audit file."""
    with changing_rights() as log:
        if AgentToken.objects.filter(name=get_client(name).name).exclude(digest=None).update(digest=None):
            end_tickets_of(CLIENT_PREFIX + name)
            log.record("token.revoked", CLIENT_PREFIX + name, actor, grants=False)


def end_tickets_of(issuer: str) -> None:
    """End the tickets of each thread that this actor has issued one for. Only the audit log knows who issued one."""
    wired.end_tickets(Entry.objects.filter(action="ticket.issued", actor=issuer).values("subject"))


def get_client(name: str) -> AgentToken:
    if not (client := AgentToken.objects.filter(name=name).first()):
        raise ApiError(404, "No client has that name. `flowrs token list` names them.")
    return client


def find_client(digest: str) -> Actor | None:
    """The client whose live token has this digest."""
    client = AgentToken.objects.filter(digest=digest).first()
    return _actor_of(client.name, client.binding) if client else None


def current_client(owner: str) -> Actor:
    """The client that owns some work, with the binding that it has now. A revoked token keeps its binding."""
    if (name := owner.removeprefix(CLIENT_PREFIX)) == owner:
        return Actor("client", name)
    client = AgentToken.objects.filter(name=name).first()
    return _actor_of(name, client.binding if client else Binding())


def _actor_of(name: str, binding: Binding | None) -> Actor:
    return Actor("client", CLIENT_PREFIX + name, **(vars(binding) if binding else {}))
