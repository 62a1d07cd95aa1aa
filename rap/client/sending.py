"""What leaves for a RAP server: an invocation, sent by its own flight, and notices and choices, sent by the outbox."""

from typing import Any

from flowrs import sql
from flowrs.text import to_json
from journal import queue
from journal.models import Flight
from journal.outbox import lanes, sender, urls
from journal.outbox.addresses import Address
from journal.outbox.channels import Channel, channels
from journal.outbox.models import Delivery, Error
from rap.client import toolsets
from rap.models import RemoteCall
from toolbox.call import Call, ToolError
from toolbox.models import Listing
from toolbox.remote import connector, file
from toolbox.remote.servers import Server

NOTICES, CHOICES = "rap-notice", "rap-choice"


def server_of(remote: RemoteCall) -> Server | None:
    server = file.current().servers.get(remote.server)
    return server if server and server.protocol == "rap" else None


def invoke(remote: RemoteCall, server: Server, key: str) -> tuple[str, dict[str, Any]]:
    """The outbox would send again what a crash cut off, which an unsafe call cannot allow."""
    body = remote.request["body"]
    try:
        endpoint = toolsets.require_its_own(server, Listing.objects.get(server=server.name).endpoint, "its endpoint")
        connector.announce(server, remote.operation, body["arguments"], Call(**remote.request["call"]))
    except (ValueError, ToolError) as error:
        return "sent", {"fate": "refused", "cause": str(error).rstrip(".")}
    if not Flight.objects.filter(task=remote.pk, key=key).exists():
        return "sent", {"fate": "unsent"}  # cancelled since the commit
    sql.let_go()
    outcome = sender.post(urls.parse(endpoint), channels[NOTICES], to_json(body).encode(), server.headers)
    if not outcome.error:
        return "sent", {"fate": "accepted"}
    if outcome.error in (Error.DNS, Error.CONNECT, Error.TLS):
        return "sent", {"fate": "unsent"}
    if outcome.status and outcome.status < 500:
        return "sent", {"fate": "refused", "cause": f"it answered {outcome.status}"}
    return "sent", {"fate": "unknown"}


def notify(remote: RemoteCall, route: str, **body: str) -> None:
    if server := server_of(remote):
        message = to_json({"thread_id": remote.group, **body})
        lanes.send(
            NOTICES, toolsets.route(server, route), message, about=remote.pk, owner=remote.task.owner, label=route
        )


def close_group(group: str) -> None:
    """Tell each server that the thread has called."""
    if any(server.protocol == "rap" for server in file.current().servers.values()):
        for remote in {each.server: each for each in RemoteCall.objects.filter(group=group).defer("request")}.values():
            notify(remote, "close_thread")


class Notices(Channel):
    attempts = 1  # the protocol forbids a retry

    def headers(self, delivery: Delivery) -> dict[str, str]:
        server = server_of(RemoteCall.objects.get(pk=delivery.lane.about))
        return server.headers if server and server.origin == delivery.origin else {}

    def refusal(self, origin: str) -> str | None:
        listed = (server.origin for server in file.current().servers.values() if server.protocol == "rap")
        return None if origin in listed else f"{origin} is no longer in FLOWRS_TOOL_SERVERS"

    def may_dial(self, origin: str, address: Address) -> bool:
        return True  # the operator named it


class Choices(Notices):
    attempts = 4

    def given_up(self, about: str, delivery: Delivery) -> None:
        queue.post(about, "choice_lost", {})
