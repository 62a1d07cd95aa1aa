"""Copying every row of the journal into another database."""

from itertools import islice
from typing import Any

from django.apps import apps
from django.core.management import call_command
from django.core.management.base import CommandError
from django.core.management.color import no_style
from django.db import connections

from journal.models import Worker

TARGET = "target"
ROWS_PER_BATCH = 200


def require_no_worker() -> None:
    if Worker.objects.alive().exists():
        raise CommandError("A worker is using this journal. Stop every flowRS process, and wait 8 s after a kill.")


def set_target(database: dict[str, Any]) -> None:
    """Make the connection alias `TARGET` lead to the database with these Django settings."""
    connections.settings[TARGET] = connections.configure_settings({"default": database})["default"]


def make_tables() -> None:
    call_command("migrate", database=TARGET, verbosity=0, interactive=False, skip_checks=True)


def copy_rows() -> int:
    """Replace the target's rows with the journal's, and return how many. Needs a transaction on each side."""
    target, models, total = connections[TARGET], apps.get_models(include_auto_created=True), 0
    # Migrating made permissions of its own, under ids that the users' rows would not match.
    target.check_constraints()
    target.ops.execute_sql_flush(target.ops.sql_flush(no_style(), [model._meta.db_table for model in models]))
    for model in models:
        rows = model._base_manager.iterator(ROWS_PER_BATCH)
        while batch := list(islice(rows, ROWS_PER_BATCH)):
            model._base_manager.using(TARGET).bulk_create(batch)
            total += len(batch)
    target.ops.execute_sql_flush(target.ops.sequence_reset_sql(no_style(), models))
    return total
