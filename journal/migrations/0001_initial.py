import django.db.models.deletion
from django.db import migrations, models

import flowrs.clock
import flowrs.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Delivery",
            fields=[
                ("id", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("position", models.IntegerField()),
                ("label", models.CharField(max_length=64)),
                ("origin", models.CharField(max_length=300)),
                ("droppable", models.BooleanField(default=False)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("sending", "Sending"),
                            ("retrying", "Retrying"),
                            ("delivered", "Delivered"),
                            ("given_up", "Given up"),
                            ("dropped", "Dropped"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="queued",
                        max_length=16,
                    ),
                ),
                ("size", models.IntegerField()),
                ("sha256", models.CharField(max_length=64)),
                ("body", models.BinaryField(null=True)),
                ("url", models.TextField(blank=True)),
                ("tries", models.IntegerField(default=0)),
                ("failures", models.IntegerField(default=0)),
                ("cut_offs", models.IntegerField(default=0)),
                ("status", models.IntegerField(null=True)),
                (
                    "error",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("status", "The receiver did not answer 2xx"),
                            ("dns", "The name did not resolve"),
                            ("connect", "No connection could be made"),
                            ("tls", "The TLS handshake or the certificate failed"),
                            ("timeout", "No answer came in time"),
                            ("broken", "The connection broke, or the answer was not HTTP"),
                            ("unlisted", "The origin is no longer allowed"),
                            ("address", "The name resolved to an address that is not allowed"),
                            ("cut_off", "It was cut off on this side, and may have arrived"),
                            ("audit", "The audit log cannot be written, so nothing was sent"),
                        ],
                        max_length=16,
                    ),
                ),
                ("created_at", models.DateTimeField(default=flowrs.clock.now)),
                ("tried_at", models.DateTimeField(null=True)),
                ("settled_at", models.DateTimeField(null=True)),
                ("erase_at", models.DateTimeField(null=True)),
            ],
            options={
                "verbose_name_plural": "deliveries",
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="Task",
            fields=[
                ("id", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("kind", models.CharField(max_length=32)),
                ("owner", models.CharField(max_length=200)),
                ("call_key", models.CharField(blank=True, max_length=64)),
                ("share", models.CharField(max_length=300)),
                ("build", models.CharField(blank=True, max_length=64)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("ready", "Ready"),
                            ("running", "Running"),
                            ("waiting", "Waiting"),
                            ("idle", "Idle"),
                            ("closed", "Closed"),
                        ],
                        default="ready",
                        max_length=16,
                    ),
                ),
                ("phase", models.CharField(blank=True, max_length=32)),
                ("waits", flowrs.fields.VerbatimJSON(default=list)),
                ("memory", flowrs.fields.VerbatimJSON(null=True)),
                ("format", models.IntegerField()),
                ("run_at", models.DateTimeField(null=True)),
                ("leased_until", models.DateTimeField(null=True)),
                ("claim", models.BigIntegerField(default=0)),
                ("attempts", models.IntegerField(default=0)),
                ("parked", models.BooleanField(default=False)),
                ("told", models.CharField(blank=True, max_length=64)),
                ("created_at", models.DateTimeField(default=flowrs.clock.now)),
                ("saved_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                ("erase_at", models.DateTimeField(null=True)),
                ("erased_at", models.DateTimeField(null=True)),
                (
                    "caller",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="errands",
                        to="journal.task",
                    ),
                ),
                (
                    "parent",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="children",
                        to="journal.task",
                    ),
                ),
            ],
            options={
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="Mission",
            fields=[
                ("id", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("owner", models.CharField(max_length=200)),
                ("first_tokens", models.BigIntegerField(default=0)),
                ("first_usd_micros", models.BigIntegerField(null=True)),
                ("budget_tokens", models.BigIntegerField(default=0)),
                ("budget_usd_micros", models.BigIntegerField(null=True)),
                ("spent_tokens", models.BigIntegerField(default=0)),
                ("spent_usd_micros", models.BigIntegerField(default=0, null=True)),
                ("reserved_tokens", models.BigIntegerField(default=0)),
                ("reserved_usd_micros", models.BigIntegerField(default=0)),
                ("day", models.IntegerField(default=0)),
                ("day_tokens", models.BigIntegerField(default=0)),
                ("halted_by", models.CharField(blank=True, max_length=64)),
                ("moved_at", models.DateTimeField(db_index=True, null=True)),
            ],
            options={
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="Worker",
            fields=[
                ("id", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("build", models.CharField(max_length=64)),
                ("url", models.TextField(blank=True)),
                ("leased_until", models.DateTimeField()),
                ("timings", flowrs.fields.VerbatimJSON(null=True)),
            ],
            options={
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="Attempt",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
                ("status", models.IntegerField(null=True)),
                ("duration_ms", models.IntegerField(null=True)),
                (
                    "error",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("status", "The receiver did not answer 2xx"),
                            ("dns", "The name did not resolve"),
                            ("connect", "No connection could be made"),
                            ("tls", "The TLS handshake or the certificate failed"),
                            ("timeout", "No answer came in time"),
                            ("broken", "The connection broke, or the answer was not HTTP"),
                            ("unlisted", "The origin is no longer allowed"),
                            ("address", "The name resolved to an address that is not allowed"),
                            ("cut_off", "It was cut off on this side, and may have arrived"),
                            ("audit", "The audit log cannot be written, so nothing was sent"),
                        ],
                        max_length=16,
                    ),
                ),
                (
                    "delivery",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="attempts", to="journal.delivery"
                    ),
                ),
            ],
            options={
                "default_permissions": [],
            },
        ),
        migrations.CreateModel(
            name="Lane",
            fields=[
                (
                    "task",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="lane",
                        serialize=False,
                        to="journal.task",
                    ),
                ),
                ("channel", models.CharField(max_length=32)),
                ("about", models.CharField(db_index=True, max_length=64)),
                ("guard", models.CharField(max_length=64)),
                ("origin", models.CharField(max_length=300)),
                ("url", models.TextField(blank=True)),
                ("length", models.IntegerField(default=0)),
                ("sealed", models.BooleanField(default=False)),
                ("is_resend", models.BooleanField(default=False)),
                ("retry_at", models.DateTimeField(null=True)),
                ("in_line_since", models.DateTimeField(null=True)),
            ],
            options={
                "default_permissions": [],
            },
        ),
        migrations.CreateModel(
            name="Input",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=32)),
                ("body", flowrs.fields.VerbatimJSON(null=True)),
                ("key", models.CharField(max_length=300, null=True)),
                ("digest", models.CharField(blank=True, max_length=64)),
                ("due_at", models.DateTimeField()),
                (
                    "task",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="inputs",
                        to="journal.task",
                    ),
                ),
            ],
            options={
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="Flight",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "task", "key", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("key", models.CharField(max_length=64)),
                ("worker", models.CharField(max_length=64)),
                ("deadline", models.DateTimeField()),
                (
                    "task",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="flights",
                        to="journal.task",
                    ),
                ),
            ],
            options={
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="Artefact",
            fields=[
                ("id", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=100)),
                ("media_type", models.CharField(max_length=100)),
                ("data", models.BinaryField()),
                (
                    "task",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="artefacts", to="journal.task"
                    ),
                ),
            ],
            options={
                "default_permissions": [],
            },
        ),
        migrations.AddField(
            model_name="task",
            name="mission",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="tasks", to="journal.mission"
            ),
        ),
        migrations.AddIndex(
            model_name="mission",
            index=models.Index(fields=["day"], name="mission_day"),
        ),
        migrations.AddIndex(
            model_name="lane",
            index=models.Index(
                condition=models.Q(("in_line_since__isnull", False)),
                fields=["origin", "in_line_since"],
                name="lane_in_line",
            ),
        ),
        migrations.AddField(
            model_name="delivery",
            name="lane",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="deliveries",
                to="journal.lane",
            ),
        ),
        migrations.AddIndex(
            model_name="input",
            index=models.Index(condition=models.Q(("body__isnull", False)), fields=["task", "id"], name="input_queued"),
        ),
        migrations.AddConstraint(
            model_name="input",
            constraint=models.UniqueConstraint(fields=("task", "key"), name="one_input_for_a_key"),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("run_at__isnull", False)), fields=["build", "run_at"], name="task_due"
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(condition=models.Q(("ended_at", None)), fields=["build"], name="task_live"),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("erase_at__isnull", False)), fields=["erase_at"], name="task_to_erase"
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(condition=models.Q(("phase", ""), _negated=True), fields=["phase"], name="task_phase"),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(fields=["created_at"], name="task_newest"),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(condition=models.Q(("caller__isnull", False)), fields=["caller"], name="task_errands"),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(fields=["lane", "settled_at", "position"], name="delivery_next"),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(fields=["state", "origin"], name="delivery_state"),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(fields=["created_at"], name="delivery_newest"),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("settled_at__isnull", False)), fields=["settled_at"], name="delivery_to_prune"
            ),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("erase_at__isnull", False)), fields=["erase_at"], name="delivery_to_erase"
            ),
        ),
    ]
