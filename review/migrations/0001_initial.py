import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import flowrs.clock
import flowrs.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("journal", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="AgentToken",
            fields=[
                ("name", models.SlugField(max_length=64, primary_key=True, serialize=False)),
                ("digest", models.CharField(max_length=80, null=True, unique=True)),
                ("issued_by", models.CharField(max_length=200)),
                ("issued_at", models.DateTimeField()),
            ],
            options={
                "default_permissions": ["view", "change"],
            },
        ),
        migrations.CreateModel(
            name="SignInAttempt",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=64)),
                ("address", models.CharField(max_length=64)),
                ("at", models.DateTimeField(default=flowrs.clock.now)),
            ],
            options={
                "default_permissions": [],
            },
        ),
        migrations.CreateModel(
            name="SignInLink",
            fields=[
                ("digest", models.CharField(max_length=80, primary_key=True, serialize=False)),
                ("expires_at", models.DateTimeField()),
                ("user", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL)),
            ],
            options={
                "default_permissions": [],
            },
        ),
        migrations.CreateModel(
            name="Item",
            fields=[
                ("id", models.CharField(max_length=64, primary_key=True, serialize=False)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("approval", "Approval"),
                            ("question", "Question"),
                            ("budget", "Budget"),
                            ("upgrade", "Upgrade"),
                            ("trouble", "Trouble"),
                        ],
                        max_length=16,
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("open", "Open"),
                            ("approved", "Approved"),
                            ("rejected", "Rejected"),
                            ("answered", "Answered"),
                            ("stale", "Stale"),
                            ("withdrawn", "Withdrawn"),
                            ("expired", "Expired"),
                        ],
                        default="open",
                        max_length=16,
                    ),
                ),
                ("slot", models.CharField(max_length=150)),
                ("thread", models.CharField(blank=True, max_length=64)),
                ("tool", models.CharField(blank=True, max_length=128)),
                ("arguments", flowrs.fields.VerbatimJSON(null=True)),
                ("detail", models.TextField(blank=True)),
                ("shown", flowrs.fields.VerbatimJSON(null=True)),
                ("context", flowrs.fields.VerbatimJSON(null=True)),
                ("required", models.IntegerField(default=1)),
                ("votes", flowrs.fields.VerbatimJSON(default=list)),
                ("edit", flowrs.fields.VerbatimJSON(null=True)),
                ("revision", models.IntegerField(default=0)),
                ("deadline", models.DateTimeField(null=True)),
                ("created_at", models.DateTimeField(default=flowrs.clock.now)),
                ("decision", flowrs.fields.VerbatimJSON(null=True)),
                ("decision_digest", models.CharField(blank=True, max_length=64)),
                ("decided_by", models.CharField(blank=True, max_length=200)),
                ("audit_seq", models.BigIntegerField(null=True)),
                ("settled_at", models.DateTimeField(null=True)),
                (
                    "task",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="items", to="journal.task"
                    ),
                ),
            ],
            options={
                "permissions": [("decide", "Can decide what waits for a person")],
                "default_permissions": ["view"],
                "indexes": [
                    models.Index(fields=["state", "created_at"], name="item_newest"),
                    models.Index(fields=["settled_at"], name="item_last_settled"),
                    models.Index(fields=["state", "audit_seq"], name="item_being_decided"),
                    models.Index(fields=["state", "deadline"], name="item_to_expire"),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("state", "open")), fields=("slot",), name="one_open_item_a_slot"
                    )
                ],
            },
        ),
    ]
