"""Keeping each server's listing fresh, and making tools of it."""

import logging
import re
import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import partial

from django.db import connection

from flowrs.core import clock
from flowrs.core.config import config
from flowrs.core.text import digest, excerpt, sanitised, to_json
from toolbox import wired
from toolbox.definition import Tool
from toolbox.hosts import tools as hosted
from toolbox.mcp import sign_in_items
from toolbox.models import Listing
from toolbox.remote import file, schemas
from toolbox.remote.connector import LIST_S, SignInNeeded, Unreachable
from toolbox.remote.servers import Server

FRESH_S, RETRY_S = 600, 15
STARTUP_WAIT_S = 15  # how long start-up waits for a server that has never answered
MAX_TOOLS, MAX_BYTES = 500, 2**20
MAX_NAME = 64  # what providers take
MAX_OFFERED = 128  # the tools that OpenAI and Groq take in one request
GRACE_S = 5  # lets the connector's own deadline pass first, since it knows whether the call was sent

log = logging.getLogger(__name__)
_cache: dict[str, tuple[Server, str, dict[str, Tool]]] = {}  # by server name: its settings, digest and tools


def tools() -> dict[str, Tool]:
    servers, found = file.current().servers, dict[str, Tool]()
    for name, listed in Listing.objects.order_by("server").values_list("server", "digest") if servers else ():
        found |= _tools_of(servers[name], listed) if name in servers else {}
    return found


def _tools_of(server: Server, listed: str) -> dict[str, Tool]:
    if (cached := _cache.get(server.name)) and cached[0] is server and cached[1] == listed:
        return cached[2]
    connector, found = wired.connectors[server.protocol], {}
    for each in Listing.objects.get(server=server.name).tools:
        operation, name = each["name"], name_of(server, each["name"])
        if name in wired.reserved_names or not server.offers(operation):
            continue
        signature, covers = schemas.Declared(each["inputSchema"]), partial(server.covers, operation=operation)
        found[name] = Tool(
            name,
            each["description"] or operation,
            signature,
            partial(connector.call, server, operation),
            approval=server.approval.gate(covers, signature.resolve),
            repeatable=server.is_repeatable(operation),
            timeout_s=server.call_timeout_s + GRACE_S,
            terms=server.approval.as_terms(),
            rules=server.approval.rules_for(covers, signature.resolve),
            is_subtask=connector.is_subtask,
            version=digest([server.command, server.args, server.url, server.approval.model_dump()]),
        )
    _cache[server.name] = (server, listed, found)
    return found


def name_of(server: Server, operation: str) -> str:
    """Our name for a server's tool. A name that has to be altered ends in a digest, so that it cannot collide."""
    plain = re.sub(r"[^a-zA-Z0-9_-]", "_", whole := f"{server.name}__{operation}")
    return whole if plain == whole and len(whole) <= MAX_NAME else f"{plain[: MAX_NAME - 9]}_{digest(operation)[:8]}"


def refresh(server: Server) -> None:
    """Ask a server for its tools, and store them or the reason why it could not be asked."""
    try:
        listed = wired.connectors[server.protocol].tools(server)
        if len(listed.tools) > MAX_TOOLS or len(to_json(listed.tools).encode()) > MAX_BYTES:
            raise Unreachable(f"it lists more than {MAX_TOOLS} tools, or more than {MAX_BYTES} bytes of them")
    except SignInNeeded:  # no fault: its item in the inbox says so
        Listing(server.name, due_at=clock.after(RETRY_S)).upsert("fault", "due_at")
        return
    except Unreachable as error:
        fault = f"cannot be reached: {excerpt(sanitised(server.redact(str(error))), 1000)}"
        Listing(server.name, fault=fault, due_at=clock.after(RETRY_S)).upsert("fault", "due_at")
        return
    fault = excerpt(" ".join(listed.faults), 1000)
    listing = Listing(server.name, listed.tools, digest(listed.tools), listed.endpoint, fault, clock.after(FRESH_S))
    listing.upsert("tools", "digest", "endpoint", "fault", "due_at")


def _refresh_and_log(server: Server) -> None:
    """Refresh a server and log a new fault, since nobody is waiting for the result."""
    fault = Listing.objects.filter(server=server.name).values_list("fault", flat=True)
    before = fault.first()
    refresh(server)
    if (after := fault.first()) and after != before:
        log.warning("The tool server %s: %s", server.name, after)


def refresh_all(servers: list[Server], wait_s: float, refresh_one: Callable[[Server], None] = refresh) -> None:
    """Refresh the servers in parallel, and wait up to `wait_s`. Those that take longer go on in the background."""

    def work(server: Server) -> None:
        try:
            refresh_one(server)
        finally:
            connection.close()

    threads = [threading.Thread(target=work, args=[server], name="listing", daemon=True) for server in servers]
    deadline = time.monotonic() + wait_s
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))


def refresh_what_is_due() -> None:
    """Claim each listing that is due, so that only one process refreshes it, and refresh it in the background."""
    if not (servers := file.current().servers):
        return
    due = dict(Listing.objects.filter(server__in=servers).values_list("server", "due_at"))
    for name in servers.keys() - due.keys():
        Listing.objects.get_or_create(server=name, defaults={"due_at": clock.EPOCH})
    for name, server in servers.items():
        unclaimed = Listing.objects.filter(server=name, due_at__lte=clock.now())
        if due.get(name, clock.EPOCH) <= clock.now() and unclaimed.update(due_at=clock.after(LIST_S + RETRY_S)):
            refresh_all([server], 0, _refresh_and_log)


def prepare() -> None:
    """As this server starts, list new servers' tools for the first threads."""
    servers = file.current().servers
    known = Listing.objects.filter(server__in=servers).exclude(digest="")
    known.update(due_at=clock.EPOCH, fault="")
    new = servers.keys() - set(known.values_list("server", flat=True))
    refresh_all([servers[name] for name in new], STARTUP_WAIT_S)


def problems() -> list[str]:
    """What the operator should know of the file and its servers, a line each."""
    lines, listings = list(file.current().notes), Listing.objects.in_bulk()
    sign_ins = sign_in_items.waiting()
    for name, server in file.current().servers.items():
        if item := sign_ins.get(name):
            lines.append(f"{name}: waits for a person to sign in, at {config().public_url or ''}/review/{item.id}")
        if not (listing := listings.get(name)) or not (listing.digest or listing.fault):
            if not item:
                lines.append(f"{name}: has not answered yet. Threads that start once it has will get its tools.")
            continue
        if listing.fault:
            lines.append(f"{name}: {listing.fault}")
        if listing.digest and (globs := server.unmatched_globs([each["name"] for each in listing.tools])):
            lines.append(f"{name}: has no tool that matches {', '.join(globs)}.")
    return lines + _too_many_tools()


def _too_many_tools() -> list[str]:
    remote = tools()
    # The other reserved names are a thread's own tools, such as sleep. One with __ only keeps a server from taking it.
    others = set(wired.reserved_names) - {*wired.tools, *wired.event_sources, *wired.unavailable}
    threads_own = [name for name in others if "__" not in name]
    count = len(remote) + len(threads_own) + sum(tool.for_threads for tool in wired.tools.values())
    count += len(hosted.tools())
    if count <= MAX_OFFERED or not remote:
        return []
    by_server = Counter(name.partition("__")[0] for name in remote).most_common()
    return [
        f"A thread may get up to {count} tools ({', '.join(f'{number} from {name}' for name, number in by_server)}), "
        f'and OpenAI and Groq refuse more than {MAX_OFFERED}. List those to offer in a server\'s entry: "tools": […].'
    ]
