import django.db.models.deletion
from django.db import migrations, models

import flowrs.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("journal", "0001_initial"),
        ("lab", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Setup",
            fields=[
                ("digest", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("system", models.TextField()),
                ("tools", flowrs.fields.VerbatimJSON()),
            ],
            options={
                "default_permissions": [],
            },
        ),
        migrations.CreateModel(
            name="Thread",
            fields=[
                (
                    "task",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="thread",
                        serialize=False,
                        to="journal.task",
                    ),
                ),
                ("instructions", models.TextField(blank=True)),
                ("title", models.TextField(blank=True)),
                ("metadata", flowrs.fields.VerbatimJSON(default=dict)),
                ("key", models.CharField(max_length=64, null=True, unique=True)),
                ("asked", models.CharField(blank=True, max_length=64)),
                (
                    "graph",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="threads", to="lab.graph"
                    ),
                ),
                (
                    "setup",
                    models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, to="threads.setup"),
                ),
            ],
            options={
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="Entry",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "thread", "seq", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("seq", models.IntegerField()),
                ("at", models.DateTimeField()),
                ("kind", models.CharField(max_length=16)),
                ("by", models.CharField(max_length=200)),
                ("body", flowrs.fields.VerbatimJSON()),
                (
                    "thread",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="entries",
                        to="threads.thread",
                    ),
                ),
            ],
            options={
                "default_permissions": [],
            },
        ),
    ]
