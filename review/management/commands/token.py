from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from flowrs.core.actors import SYSTEM
from flowrs.core.database import migrate, require_a_journal
from flowrs.core.errors import ApiError
from review import bindings, restoring, tokens
from review.models import AgentToken

ACTIONS = {
    "add": "Add a client and print its token. With neither flag, it may start any thread and call any tool.",
    "bind": "Replace the client's whole binding. A flag that you leave out allows nothing.",
    "unbind": "Remove the client's binding, so that it may start any thread and call any tool.",
    "rotate": "Print a new token for the client. The old one stops working.",
    "revoke": "Stop the client's token from working. Work that it has started goes on.",
}
FLAGS = {
    "agents": ("NAMES", "the agents that the client may start, separated by commas"),
    "tools": ("GLOBS", "the tools that it may call over RAP and MCP, separated by commas"),
}


class Command(BaseCommand):
    help = "Manage the tokens of named clients. A new token is printed only once, alone on standard output."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        for action, summary in ACTIONS.items():
            command = actions.add_parser(action, help=summary)
            command.add_argument("name", metavar="NAME", help="the name of the client")
            for flag, (metavar, help) in FLAGS.items() if action in ("add", "bind") else ():
                command.add_argument(f"--{flag}", action="append", metavar=metavar, help=help)
        actions.add_parser("list", help="Print each client, `live` or `revoked`, its token's date and its binding.")

    def handle(self, *arguments: Any, action: str, name: str = "", **options: Any) -> None:
        binding = bindings.parse(*(",".join(given) if (given := options.get(flag)) else None for flag in FLAGS))
        if action == "bind" and not binding:
            raise ApiError(400, "Give --agents, --tools or both. `flowrs token unbind` removes a binding.")
        if action != "add":
            require_a_journal()
        migrate()
        restoring.before_changing_rights()
        warnings = bindings.warnings(binding)  # first, so that tools that cannot load leave nothing half done
        if action == "list":
            for each in AgentToken.objects.order_by("name"):
                state = "live" if each.digest else "revoked"
                self.stdout.write(f"{each}\t{state}\t{each.issued_at:%F %R} UTC\t{each.binding or 'unbound'}")
        elif action == "revoke":
            tokens.revoke_token(name, actor=SYSTEM)
        elif action in ("bind", "unbind"):
            tokens.bind_token(name, binding, actor=SYSTEM)
        else:
            self.stdout.write(tokens.issue_token(name, binding=binding, replace=action == "rotate", actor=SYSTEM))
        for warning in warnings:
            self.stderr.write(f"Warning: {warning}", self.style.WARNING)
