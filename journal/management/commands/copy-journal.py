from itertools import islice
from typing import Any

from django.apps import apps
from django.core.management import call_command
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.core.management.color import no_style
from django.db import DatabaseError, connection, connections, transaction

from flowrs import storage
from flowrs.config import BadSetting, config
from flowrs.migrating import migrate
from journal.models import Worker

TARGET = "target"
ROWS_AT_ONCE = 200


class Command(BaseCommand):
    help = "Copy the SQLite journal, whole, into an empty PostgreSQL database. Stop the server first."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("url", help="postgres://…")

    def handle(self, *arguments: Any, url: str, **options: Any) -> None:
        if config().on_postgres or not url.startswith(("postgres://", "postgresql://")):
            raise CommandError("FLOWRS_JOURNAL must be the SQLite file to copy, and the argument a postgres:// URL.")
        if not connection.introspection.table_names():
            raise CommandError(f"FLOWRS_JOURNAL: {config().journal} holds no journal. Check its path.")
        try:
            target = storage.postgres(url)
        except BadSetting as error:
            raise CommandError(str(error).replace("FLOWRS_JOURNAL", "url")) from None
        migrate()
        if Worker.objects.alive().exists():
            raise CommandError("A worker is using this journal. Stop every flowRS process, and wait 8 s after a kill.")
        connections.settings[TARGET] = connections.configure_settings({"default": target})["default"]
        try:
            with transaction.atomic(), transaction.atomic(TARGET):  # the first shuts every writer out
                rows = _copy()
        except DatabaseError as error:
            raise CommandError(f"Nothing was copied: {error}") from None
        self.stdout.write(
            f"Copied {rows:,} rows. Set FLOWRS_JOURNAL to that URL, and FLOWRS_SECRET_KEY if it is unset.\n"
            "Never serve the SQLite file again: both would carry out the same approved calls."
        )


def _copy() -> int:
    target = connections[TARGET]
    if target.introspection.table_names():
        raise CommandError("That database has tables already. Create an empty one.")
    with target.cursor() as cursor:
        cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
    call_command("migrate", database=TARGET, verbosity=0, interactive=False, skip_checks=True)
    models, total = apps.get_models(include_auto_created=True), 0
    # Migrating made permissions of its own, under ids that the users' rows would not match.
    target.check_constraints()
    target.ops.execute_sql_flush(target.ops.sql_flush(no_style(), [model._meta.db_table for model in models]))
    for model in models:
        rows = model._base_manager.iterator(ROWS_AT_ONCE)
        while batch := list(islice(rows, ROWS_AT_ONCE)):
            model._base_manager.using(TARGET).bulk_create(batch)
            total += len(batch)
    target.ops.execute_sql_flush(target.ops.sequence_reset_sql(no_style(), models))
    return total
