import django.db.models.deletion
from django.db import migrations, models

import flowrs.clock
import flowrs.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("journal", "0001_initial"),
        ("review", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Bench",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("settings", flowrs.fields.VerbatimJSON()),
                ("lease", models.CharField(blank=True, max_length=64)),
                ("holder", models.CharField(blank=True, max_length=200)),
                ("leased_until", models.DateTimeField(null=True)),
            ],
            options={
                "default_permissions": [],
            },
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                (
                    "task",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="job",
                        serialize=False,
                        to="journal.task",
                    ),
                ),
                ("tool", models.CharField(max_length=64)),
                ("thread", models.CharField(blank=True, max_length=256)),
                ("graph", models.CharField(blank=True, db_index=True, max_length=64)),
                ("document", models.CharField(blank=True, max_length=64)),
                ("asked", flowrs.fields.VerbatimJSON(default=dict)),
                ("request", flowrs.fields.VerbatimJSON(null=True)),
                ("is_neural", models.BooleanField(default=False)),
                ("told", flowrs.fields.VerbatimJSON(default=dict)),
                ("lane", models.CharField(blank=True, db_index=True, max_length=16)),
                ("is_running", models.BooleanField(default=False)),
                ("result", models.TextField(null=True)),
                ("answer", models.TextField(null=True)),
                ("evidence", flowrs.fields.VerbatimJSON(default=dict)),
            ],
            options={
                "default_permissions": [],
            },
        ),
        migrations.CreateModel(
            name="Graph",
            fields=[
                ("id", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("owner", models.CharField(max_length=200)),
                ("version", models.IntegerField(default=1)),
                ("document", flowrs.fields.VerbatimJSON()),
                ("neural", flowrs.fields.VerbatimJSON(default=list)),
                ("created_at", models.DateTimeField(db_index=True, default=flowrs.clock.now)),
                ("shared_with", models.ManyToManyField(related_name="graphs", to="review.agenttoken")),
            ],
            options={
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="Recording",
            fields=[
                ("id", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("owner", models.CharField(max_length=200)),
                ("values", flowrs.fields.VerbatimJSON()),
                ("created_at", models.DateTimeField(default=flowrs.clock.now)),
                ("graphs", models.ManyToManyField(related_name="recordings", to="lab.graph")),
            ],
            options={
                "default_permissions": [],
            },
        ),
        migrations.CreateModel(
            name="Workspace",
            fields=[
                ("id", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("owner", models.CharField(max_length=200)),
                ("is_scratch", models.BooleanField(default=False)),
                ("opened_by", models.CharField(db_index=True, max_length=64)),
                ("lease", models.CharField(blank=True, max_length=64)),
                ("instruments", flowrs.fields.VerbatimJSON(default=list)),
                ("used_at", models.DateTimeField(db_index=True, default=flowrs.clock.now)),
                (
                    "graph",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="workspaces", to="lab.graph"
                    ),
                ),
            ],
            options={
                "default_permissions": [],
            },
        ),
        migrations.CreateModel(
            name="Version",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.IntegerField()),
                ("document", flowrs.fields.VerbatimJSON()),
                ("by", models.CharField(max_length=200)),
                ("item", models.CharField(blank=True, max_length=64)),
                ("created_at", models.DateTimeField(default=flowrs.clock.now)),
                (
                    "graph",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="versions",
                        to="lab.graph",
                    ),
                ),
            ],
            options={
                "default_permissions": ["view"],
                "constraints": [models.UniqueConstraint(fields=("graph", "number"), name="one_document_for_a_version")],
            },
        ),
    ]
