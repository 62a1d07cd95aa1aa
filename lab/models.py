from django.db import models

from flowrs import clock
from flowrs.fields import VerbatimJSON


class Graph(models.Model):
    id = models.CharField(primary_key=True, max_length=64)
    owner = models.CharField(max_length=200)
    version = models.IntegerField(default=1)
    document = VerbatimJSON()  # a copy of the latest version's
    created_at = models.DateTimeField(default=clock.now, db_index=True)

    class Meta:
        default_permissions = ["view"]

    def __str__(self) -> str:
        return self.document.get("name") or self.id


class Version(models.Model):
    graph = models.ForeignKey(Graph, models.CASCADE, related_name="versions", db_index=False)
    number = models.IntegerField()
    document = VerbatimJSON()
    by = models.CharField(max_length=200)  # who stored it, or approved its proposal
    item = models.CharField(max_length=64, blank=True)  # that proposal
    created_at = models.DateTimeField(default=clock.now)

    class Meta:
        default_permissions = ["view"]
        constraints = [models.UniqueConstraint(fields=["graph", "number"], name="one_document_for_a_version")]

    def __str__(self) -> str:
        return f"{self.graph_id} version {self.number}"


class Workspace(models.Model):
    id = models.CharField(primary_key=True, max_length=64)
    owner = models.CharField(max_length=200)
    graph = models.ForeignKey(Graph, models.CASCADE, related_name="workspaces")
    is_scratch = models.BooleanField(default=False)  # its graph was made empty for it
    opened_by = models.CharField(max_length=64, db_index=True)  # a task's id
    used_at = models.DateTimeField(default=clock.now, db_index=True)

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return self.id
