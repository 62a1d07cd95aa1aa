"""Stored graphs and their versions. Only a person changes one."""

from typing import Any

from django.db import transaction

from audit import log as audit
from audit.models import Entry
from flowrs.core import ids, notify
from flowrs.core.actors import CLIENT_PREFIX, Actor
from flowrs.core.errors import ApiError, not_found, require_person
from flowrs.core.text import digest, to_json
from lab import recordings
from lab.graph import answers, neural
from lab.graph.check import problems
from lab.jobs.withholding import stand_in
from lab.models import Graph, Recording, Version
from rap.models import Invocation
from review import tokens
from review.items import INBOX
from threads.models import Thread


def get(id: str, viewer: str, *, locked: bool = False) -> Graph:
    found = Graph.objects.seen_by(viewer).filter(id=id)
    if not (graph := (found.select_for_update() if locked else found).first()):
        raise not_found("graph")
    return graph


def as_a_model_reads(graph: Graph) -> dict[str, Any]:
    return answers.read(graph.id, graph.version, as_a_client_reads(graph))


def as_a_client_reads(graph: Graph) -> Any:
    return neural.hidden(graph.document, graph.neural, stand_in)


def create(document: Any, *, actor: Actor) -> Graph:
    """Store a graph by itself. `workspace_open` does the same, so a bound token needs that tool."""
    if not actor.may_call("workspace_open"):
        raise ApiError(403, "This token is bound, and not to workspace_open. Give the graph as you start an agent.")
    return store(document, actor=actor)


@transaction.atomic
def store(document: Any, *, actor: Actor) -> Graph:
    if not actor.is_person and neural.handles(document):
        raise ApiError(403, recordings.NEEDS_APPROVAL)
    _require_valid(document)
    marked = sorted(neural.marked(document))
    graph = Graph.objects.create(id=ids.new("gr"), owner=actor.name, document=document, neural=marked)
    _store_version(graph, actor)
    return graph


def replace(id: str, document: Any, version: int, *, actor: Actor) -> Graph:
    """Store a person's edit as a new version, if the graph is still at `version` and the edit changes it."""
    require_person(actor)
    _require_version(graph := get(id, actor.name), version)
    if to_json(document) == to_json(graph.document):  # a new version would make its open proposals stale
        return graph
    _require_valid(document)
    audit.record_and_sync("graph.edited", id, actor=actor, version=version, document_sha256=digest(document))
    with transaction.atomic():
        _require_version(graph := get(id, actor.name, locked=True), version)
        add_version(graph, document, actor=actor)
    return graph


def add_version(graph: Graph, document: Any, *, actor: Actor, item: str = "") -> None:
    """Store the document as the next version of a graph that the caller has locked."""
    require_person(actor)
    graph.document, graph.version = document, graph.version + 1
    graph.neural = sorted({*graph.neural, *neural.marked(document)})
    graph.save()
    _store_version(graph, actor, item)
    notify.changed(graph.id)
    notify.changed(INBOX)  # its other proposals are now stale


def delete(id: str, version: int | None, *, actor: Actor) -> None:
    require_person(actor)
    _require_deletable(get(id, actor.name), version)
    audit.record_and_sync("graph.deleted", id, actor=actor)
    with transaction.atomic():
        _require_deletable(graph := get(id, actor.name, locked=True), version)
        remove(graph)


def remove(graph: Graph) -> None:
    """Delete a locked graph that is not in use. No foreign key clears it from ended threads, so this does."""
    Thread.objects.filter(subject=graph.id).update(subject=None)
    graph.delete()


def share(id: str, name: str, shared: bool, *, actor: Actor) -> Graph:
    """Share the graph with a named client, or stop, which also shuts that client's threads and workspaces out."""
    require_person(actor)
    graph, client = get(id, actor.name), tokens.get_client(name)
    audit.record_and_sync("graph.shared" if shared else "graph.unshared", id, actor=actor, agent=CLIENT_PREFIX + name)
    (graph.shared_with.add if shared else graph.shared_with.remove)(client)
    return graph


def unshare_again(lost: Entry) -> None:
    """Repeat an unsharing that a restore has undone."""
    for graph in Graph.objects.filter(id=lost.subject):
        graph.shared_with.remove(lost.data["agent"].removeprefix(CLIENT_PREFIX))


def in_use(graph: Graph) -> bool:
    """Whether a live thread works on the graph, or a runtime's proposal on it waits."""
    threads = Thread.objects.filter(subject=graph.id, task__ended_at=None)
    return threads.exists() or Invocation.objects.filter(is_live=True, subject=graph.id).exists()


def _store_version(graph: Graph, actor: Actor, item: str = "") -> None:
    graph.recordings.add(*Recording.objects.filter(id__in=neural.handles(graph.document)).only("id"))
    Version.objects.create(graph=graph, number=graph.version, document=graph.document, by=actor.name, item=item)


def _require_valid(document: Any) -> None:
    if found := problems(document, recordings.known(document)):
        raise ApiError(400, f"The graph does not pass its check. {' '.join(found)}")


def _require_version(graph: Graph, version: int) -> None:
    if version != graph.version:
        cause = f"The graph is at version {graph.version}, not {version}."
        raise ApiError(409, f"{cause} Read it again and redo the change.")


def _require_deletable(graph: Graph, version: int | None) -> None:
    _require_version(graph, version or graph.version)
    if in_use(graph):
        raise ApiError(409, "The graph is in use. Close the threads that work on it, and decide its proposals, first.")
