import django.db.models.deletion
from django.db import migrations, models

import flowrs.clock
import flowrs.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("journal", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Ending",
            fields=[
                ("digest", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("at", models.DateTimeField(default=flowrs.clock.now)),
            ],
            options={
                "default_permissions": [],
            },
        ),
        migrations.CreateModel(
            name="Invocation",
            fields=[
                (
                    "task",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="invocation",
                        serialize=False,
                        to="journal.task",
                    ),
                ),
                ("door", models.CharField(choices=[("rap", "RAP"), ("mcp", "MCP")], max_length=8)),
                ("key", models.CharField(max_length=64, null=True, unique=True)),
                ("group", models.CharField(blank=True, db_index=True, max_length=64)),
                ("asked", models.CharField(blank=True, max_length=64)),
                ("operation", models.CharField(max_length=256)),
                ("arguments", flowrs.fields.VerbatimJSON(null=True)),
                ("names", flowrs.fields.VerbatimJSON(null=True)),
                ("callback_url", models.TextField(blank=True)),
                ("graph", models.CharField(blank=True, max_length=64)),
                ("result", models.TextField(null=True)),
                ("display", flowrs.fields.VerbatimJSON(null=True)),
                ("is_live", models.BooleanField(default=True)),
            ],
            options={
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="RemoteCall",
            fields=[
                (
                    "task",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="remote_call",
                        serialize=False,
                        to="journal.task",
                    ),
                ),
                ("server", models.CharField(max_length=64)),
                ("tool", models.CharField(max_length=64)),
                ("operation", models.CharField(max_length=128)),
                ("group", models.CharField(db_index=True, max_length=64)),
                ("address", models.CharField(max_length=80, unique=True)),
                ("request", flowrs.fields.VerbatimJSON(null=True)),
            ],
            options={
                "default_permissions": [],
            },
        ),
        migrations.CreateModel(
            name="Subscription",
            fields=[
                (
                    "invocation",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="subscription",
                        serialize=False,
                        to="rap.invocation",
                    ),
                ),
                ("lane", models.CharField(max_length=64)),
                ("subject", models.CharField(max_length=64)),
                ("seq", models.BigIntegerField(default=0)),
                ("dropped", models.BigIntegerField(default=0)),
                ("ends_at", models.DateTimeField()),
                ("is_live", models.BooleanField(default=True)),
            ],
            options={
                "default_permissions": ["view"],
            },
        ),
        migrations.AddIndex(
            model_name="invocation",
            index=models.Index(condition=models.Q(("is_live", True)), fields=["graph"], name="invocation_live"),
        ),
        migrations.AddIndex(
            model_name="subscription",
            index=models.Index(condition=models.Q(("is_live", True)), fields=["subject"], name="subscription_live"),
        ),
    ]
