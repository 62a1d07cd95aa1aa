import json
from typing import Any

from django.db import models

from flowrs import sql
from flowrs.fields import VerbatimJSON
from journal.models import Task
from lab.models import Graph


class Setup(models.Model):
    """A system prompt and tools, frozen for each thread that starts with them. It holds nothing that a user wrote."""

    digest = models.CharField(primary_key=True, max_length=64)
    system = models.TextField()
    tools = VerbatimJSON()

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return self.digest[:12]


class Thread(models.Model):
    """What a thread was started with. Where it has got to is its task's memory."""

    task = models.OneToOneField(Task, models.PROTECT, primary_key=True, related_name="thread")
    setup = models.ForeignKey(Setup, models.PROTECT, db_index=False)
    graph = models.ForeignKey(Graph, models.SET_NULL, null=True, related_name="threads")
    instructions = models.TextField(blank=True)
    title = models.TextField(blank=True)
    metadata = VerbatimJSON(default=dict)
    key = models.CharField(max_length=64, null=True, unique=True)  # a digest of the owner and their idempotency key
    asked = models.CharField(max_length=64, blank=True)  # a digest of the request that came with that key

    class Meta:
        default_permissions = ["view"]

    def __str__(self) -> str:
        return self.title or self.pk


def reply_of(thread: str, memory: dict[str, Any]) -> str:
    found = sql.rows("SELECT body FROM threads_entry WHERE thread_id = %s AND seq = %s", thread, memory.get("said", 0))
    return str(json.loads(found[0][0])["text"]) if found else ""


def waits_of(task: Task) -> list[dict[str, str]]:
    """Its own, and those of its calls to other servers that have come to wait for a person."""
    if not any(wait["kind"] == "tool" for wait in task.waits):
        return list(task.waits)
    of_errands = task.errands.filter(ended_at=None).values_list("waits", flat=True)
    return [*task.waits, *(wait for waits in of_errands for wait in waits if wait["kind"] == "person")]


class Entry(models.Model):
    """One line of a thread's history. Rows are only ever added, until the thread is erased."""

    pk = models.CompositePrimaryKey("thread", "seq")
    thread = models.ForeignKey(Thread, models.DO_NOTHING, related_name="entries", db_index=False)
    seq = models.IntegerField()
    at = models.DateTimeField()
    kind = models.CharField(max_length=16)
    by = models.CharField(max_length=200)
    body = VerbatimJSON()

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return f"{self.thread_id} {self.seq}"
