"""The inbox item that asks a person to sign in to an MCP server. Each server has at most one that is open."""

from collections.abc import Sequence
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from audit.models import Entry
from flowrs.core import database
from flowrs.core.actors import Actor
from flowrs.core.errors import ApiError
from flowrs.core.text import excerpt, sanitised
from review import items
from review.kinds import Decision, ItemKind
from review.models import Item
from toolbox.models import OAuthRecord
from toolbox.remote import file
from toolbox.remote.servers import Server


class SignInKind(ItemKind):
    """Only a sign-in approves it. One that a call asked for can be rejected; any other would be filed again at once."""

    def heading(self, item: Item) -> str:
        return f"Sign in to {item.shown['server']}"

    def check(self, item: Item, decision: Decision) -> None:
        if decision.approves:
            raise ApiError(409, f"Approving signs nobody in. Open /review/{item.id} in a browser, and sign in there.")
        if not item.shown["for_a_call"]:
            raise ApiError(409, "This stays open until someone signs in, or the server's entry is disabled or removed.")

    def carry_out(self, item: Item, decision: Decision, actor: Actor) -> Item.State:
        return Item.State.REJECTED

    def evidence(self, item: Item) -> dict[str, Any]:
        return {"has_tokens": OAuthRecord.objects.filter(server=item.shown["server"], kind="tokens").exists()}


def _dedupe_key(name: str) -> str:
    return f"sign_in:{name}"


def _open() -> QuerySet[Item]:
    return Item.objects.filter(state=Item.State.OPEN, kind=Item.Kind.SIGN_IN)


def _locked(name: str) -> Item | None:
    database.lock(_dedupe_key(name))
    return _open().filter(dedupe_key=_dedupe_key(name)).first()


def waiting() -> dict[str, Item]:
    """The open items, by their server's name."""
    return {item.shown["server"]: item for item in _open()}


def server_of(item: Item) -> Server | None:
    """The entry that an item is about, unless it has since been removed, moved or given a key."""
    server = file.current().servers.get(item.shown["server"])
    return server if server and server.uses_oauth and server.origin == item.shown["origin"] else None


@transaction.atomic
def ask(server: Server, *, for_a_call: bool = False, scopes: Sequence[str] = ()) -> None:
    """File the item, unless it is open. With `for_a_call`, the server lists its tools, and refused only a call."""
    if _locked(server.name):
        return
    shown = {"server": server.name, "origin": server.origin, "for_a_call": for_a_call}
    shown["scopes"] = excerpt(sanitised(" ".join(scopes)), 500)
    blocked = "runs some of its tools" if for_a_call else "can be used"
    detail = f"The tool server {server.name} {blocked} only after a person has signed in to it."
    items.file(Item.Kind.SIGN_IN, _dedupe_key(server.name), detail=detail, shown=shown)


@transaction.atomic
def settle(name: str, *, actor: Actor) -> None:
    """End a server's item as approved by the person who has signed in."""
    if item := _locked(name):
        items.void_decision(item)
        item.decided_by, item.votes = actor.name, [{"by": actor.name, "digest": "", "text": ""}]
        items.settle(item, Item.State.APPROVED)


def withdraw_after_listing(server: Server) -> None:
    """Withdraw an item that was filed because the server would not list its tools, now that it has."""
    if (item := waiting().get(server.name)) and not item.shown["for_a_call"]:
        _withdraw(item)


def sign_out_again(lost: Entry) -> None:
    """Delete the tokens that a restore has brought back after a sign-out."""
    OAuthRecord.objects.filter(server=lost.subject).delete()


def withdraw_outdated() -> None:
    """Withdraw the items whose entries have been removed or changed."""
    for item in _open():
        if not server_of(item):
            _withdraw(item)


@transaction.atomic
def _withdraw(item: Item) -> None:
    database.lock(item.dedupe_key)
    items.end_undecided([items.get(item.id)], Item.State.WITHDRAWN)
