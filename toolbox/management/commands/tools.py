import json
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from flowrs.core.database import migrate
from toolbox import calls, summary
from toolbox.remote import catalogue, connector, file


class Command(BaseCommand):
    help = "List each tool's source, its gate and whether it is safe to repeat, and any tool server's problems."
    requires_system_checks = ["flowrs_tools"]  # not those of agents, whose mistakes are fixed with this list

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--json", action="store_true", dest="as_json", help="print the list as JSON")

    def handle(self, *arguments: Any, as_json: bool, **options: Any) -> None:
        if servers := list(file.current().servers.values()):
            migrate()
            catalogue.refresh_all(servers, connector.LIST_S + 10)
        rows = [summary.of_tool(tool) for tool in calls.all_tools().values()]
        notes = catalogue.problems() if servers else file.current().notes
        if as_json:
            self.stdout.write(json.dumps({"tools": rows, "notes": notes}, indent=2))
            return
        table = [["TOOL", "SOURCE", "ASKS A PERSON", "SAFE TO REPEAT"]]
        for row in rows:
            table.append([row["name"], row["source"], summary.gate_in_words(row), "yes" if row["repeatable"] else "no"])
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for line in table:
            self.stdout.write("  ".join(map(str.ljust, line, widths)).rstrip())
        for note in notes:
            self.stdout.write("\n" + summary.printable(note))
