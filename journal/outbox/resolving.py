"""From a URL's host to the addresses that may be dialled."""

import socket
import threading
from contextlib import suppress
from ipaddress import ip_address

from journal.outbox import addresses
from journal.outbox.addresses import Address
from journal.outbox.channels import Channel
from journal.outbox.urls import Target

LOOKUP_S = 5.0


def vet(target: Target, channel: Channel) -> str | None:
    """Why the target is refused. A name that does not resolve is not refused, since it may by the first attempt.

    It may wait for `LOOKUP_S`, so call it outside a transaction.
    """
    return channel.refusal(target.origin) or forbidden(target, channel, resolve(target))


def resolve(target: Target) -> list[Address]:
    """Empty if the lookup fails or is late. It gets a thread because `getaddrinfo` takes no timeout."""
    if target.is_literal:
        return [ip_address(target.host)]
    found: list[str] = []
    lookup = threading.Thread(target=lambda: found.extend(look_up(target.host)), name="lookup", daemon=True)
    lookup.start()
    lookup.join(LOOKUP_S)
    return [ip_address(address) for address in dict.fromkeys(found)]


def look_up(name: str) -> list[str]:
    with suppress(OSError):
        return [str(entry[4][0]) for entry in socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)]
    return []


def forbidden(target: Target, channel: Channel, found: list[Address]) -> str | None:
    """One bad address refuses the name. The cause leaves the address out, as it is news of the operator's network."""
    for address in found:
        if (reason := addresses.reason(address)) and not channel.may_dial(target.origin, address):
            return f"{target.origin} leads to an address that is not public ({reason})"
    return None
