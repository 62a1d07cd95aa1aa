"""Tickets: short-lived credentials, each good for one root thread. Only a digest of one is stored."""

import secrets
from datetime import datetime
from typing import Any

from django.db import transaction
from django.http import HttpRequest

from audit import log as audit
from flowrs.core import clock, rates
from flowrs.core.actors import CLIENT, PERSON, Actor
from flowrs.core.auth import TICKET_PREFIX, ticket_in
from flowrs.core.config import config, token_digest
from flowrs.core.errors import ApiError
from journal import actions as task_actions
from review.models import Item
from threads import actions, admission
from threads.models import Ticket

MAX_LIVE = 100  # for one thread
MAX_OPEN_ITEMS = 3  # in a tree that a customer can write to


@transaction.atomic
def issue(thread: str, ttl_s: int, *, actor: Actor) -> tuple[str, datetime]:
    task_actions.locked(thread, "thread")
    summary = actions.get(thread, actor=actor)
    admission.require_in_reach(summary.agent, actor)
    if summary.parent:
        raise ApiError(409, f"A ticket is for a root thread, and this is a child of {summary.parent}.")
    issued = Ticket.objects.filter(thread=thread)
    if issued.count() >= MAX_LIVE:
        issued.filter(expires_at__lte=clock.now()).delete()
    if issued.count() >= MAX_LIVE:
        raise ApiError(
            409, f"This thread has {MAX_LIVE} live tickets, which is the limit. Revoke them, or use one again."
        )
    issuer = f"{actor.name}_" if actor in (CLIENT, PERSON) else ""
    ticket, expires_at = TICKET_PREFIX + issuer + secrets.token_urlsafe(32), clock.after(ttl_s)
    Ticket.objects.create(digest=_digest(ticket), thread_id=thread, expires_at=expires_at)
    audit.record("ticket.issued", thread, actor=actor, expires_at=clock.iso(expires_at))
    return ticket, expires_at


@transaction.atomic
def revoke_all(thread: str, *, actor: Actor) -> None:
    task_actions.locked(thread, "thread")
    if count := end_all_of([actions.get(thread, actor=actor).id]):
        audit.record("ticket.revoked", thread, actor=actor, tickets=count)


def end_all_of(threads: Any) -> int:
    """End the live tickets of these threads, and count them."""
    return Ticket.objects.filter(thread__in=threads, expires_at__gt=clock.now()).update(expires_at=clock.now())


def is_at_open_item_limit(mission: str) -> bool:
    """Whether a tree with a ticket may file no more items. Its words are still taken, since they may say "stop"."""
    if not Ticket.objects.filter(thread__task__mission=mission).exists():
        return False
    return Item.objects.filter(task__mission=mission, state=Item.State.OPEN).count() >= MAX_OPEN_ITEMS


def digest_in(request: HttpRequest) -> str:
    return _digest(ticket_in(request.headers) or "")


def _digest(ticket: str) -> str:
    """A token in the settings is changed and never revoked, so the digest of a ticket that it issued covers it too."""
    tokens = {CLIENT.name: config().agent_token, PERSON.name: config().person_token}
    return token_digest(ticket + (tokens.get(ticket.removeprefix(TICKET_PREFIX).partition("_")[0]) or ""))


def live_among(digests: set[str]) -> set[str]:
    return set(Ticket.objects.filter(digest__in=digests, expires_at__gt=clock.now()).values_list("digest", flat=True))


def thread_of(request: HttpRequest) -> str:
    """The thread that the request's ticket is for. Raises ApiError unless the ticket is live."""
    if not (ticket := Ticket.objects.filter(digest=digest_in(request)).first()):
        raise rates.WrongCredential(
            401, "That ticket is not one of this server's, or its thread has been erased. Ask for a new one."
        )
    if ticket.expires_at <= clock.now():
        # Not counted by address, or others behind the same proxy could keep its page from learning that it must renew.
        rates.require_room({("expired", ticket.digest): rates.WRONG_CREDENTIALS}, "That ticket has expired.")
        raise ApiError(401, "That ticket has expired, or was revoked. Ask for a new one.")
    return str(ticket.thread_id)


def require_listed_origin(request: HttpRequest) -> None:
    """Refuse a page that is neither ours nor listed. A request with no Origin comes from no page, or from ours."""
    origin, public = request.headers.get("Origin", "").lower(), "/".join((config().public_url or "").split("/")[:3])
    if origin and origin not in (*config().chat_origins, public.lower(), f"{request.scheme}://{request.get_host()}"):
        raise ApiError(403, f"A page at {origin[:200]} may not use a ticket. Add its origin to FLOWRS_CHAT_ORIGINS.")
