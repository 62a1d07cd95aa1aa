"""The second half of `flowrs init`. `flowrs/cli.py` writes .env first, since Django reads settings before this."""

from typing import Any

from django.core.management.base import BaseCommand

from flowrs.core.config import config
from flowrs.core.database import migrate


class Command(BaseCommand):
    help = "Add any missing tokens and paths to .env, and create the journal and audit log. It overwrites nothing."
    requires_system_checks = []

    def handle(self, *arguments: Any, **options: Any) -> None:
        migrate()
        if log := config().audit_log:
            log.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            log.touch(mode=0o600)
        self.stdout.write("Next, run `flowrs serve`, and then `flowrs user add NAME` in another terminal.")
