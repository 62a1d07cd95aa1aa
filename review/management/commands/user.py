from typing import Any

from django.contrib.auth.models import User
from django.core.management.base import BaseCommand, CommandParser

from flowrs.core.actors import SYSTEM
from flowrs.core.database import migrate
from review import accounts, restoring


class Command(BaseCommand):
    help = "Add a user, or change an existing one, and print a link that signs them in once."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action", choices=["add"])
        parser.add_argument("name", metavar="NAME", help="the name of the user")
        parser.add_argument(
            "--role",
            choices=list(accounts.ROLES),
            help="if left out, a new user is a reviewer and an existing one keeps their role",
        )
        parser.add_argument(
            "--group",
            action="append",
            default=[],
            help="an approver group to join, which is created if it does not exist",
        )
        parser.add_argument("--email", help="the address that notices go to; if left out, it does not change")
        parser.add_argument(
            "--activate", action="store_true", help="reactivate a deactivated user, who is otherwise refused"
        )

    def handle(self, *arguments: Any, name: str, role: str | None, group: list[str], **options: Any) -> None:
        migrate()
        restoring.before_changing_rights()
        if options["activate"] and (user := User.objects.filter(username=name).first()):
            accounts.set_active(user, True, actor=SYSTEM)
        user = accounts.add(name, role, groups=group, email=options["email"], actor=SYSTEM)
        if not accounts.known_url():
            self.stderr.write("No server is running yet. If yours will not use port 8000, change the port in the link.")
        self.stdout.write(f"This link signs {name} in, once, within a day:\n{accounts.new_link(user, actor=SYSTEM)}")
