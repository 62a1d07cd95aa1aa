"""Which `group_id` a client may use. A tool reads it as `call.thread`, so it must not name another owner's thread."""

from typing import Any

from flowrs.core.actors import sees_all
from journal.models import Task
from rap.models import RemoteCall

NOT_YOURS = "group_id: This token may not use it. Use a name of your own."


def may_invoke(client: str, operation: str, arguments: Any, names: dict[str, Any], callback_url: str) -> bool:
    """Whether to accept an invocation under its `group_id`.

    A server that lists itself in `rapServers` sends any owner's thread id under one token. That is accepted only for
    the very request that it is sending, since other servers learn the ids of the calls that they get.
    """
    if not _is_anothers(names["group_id"], client):
        return True
    if not ((remote := _sent_from_here(names)) and remote.request):
        return False
    sent = remote.request["body"]
    return (sent["operation"], sent["arguments"], sent["callback_url"]) == (operation, arguments, callback_url)


def may_run(client: str, names: dict[str, Any]) -> bool:
    """Whether an accepted call may still run.

    A child's id can be worked out before the child exists, and 0.1.0 stored any `group_id`.
    """
    return not _is_anothers(names["group_id"], client) or _sent_from_here(names) is not None


def _is_anothers(group_id: str, client: str) -> bool:
    """Whether this is the id of a task that the client may not see. An erased task keeps its row and its owner."""
    return not sees_all(client) and Task.objects.filter(id=group_id).exclude(owner=client).exists()


def _sent_from_here(names: dict[str, Any]) -> RemoteCall | None:
    return RemoteCall.objects.filter(pk=names["id"], group=names["group_id"]).first()
