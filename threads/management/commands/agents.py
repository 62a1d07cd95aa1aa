import json
import textwrap
from collections.abc import Iterator
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from django.core.management.base import BaseCommand, CommandError, CommandParser

from flowrs.core.config import config, wrong_folder_hint
from flowrs.core.database import migrate
from flowrs.core.text import title_for
from threads.agents import catalogue, checking, overview
from toolbox.remote import catalogue as listings, connector, file
from toolbox.summary import printable


class Command(BaseCommand):
    help = "List each agent with its models, tools, gates and next run, and any mistakes in the agents' files."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--json", action="store_true", dest="as_json", help="print the list as JSON")

    def handle(self, *arguments: Any, as_json: bool, **options: Any) -> None:
        agents = catalogue.folder().agents
        if agents and (servers := list(file.current().servers.values())):
            migrate()
            listings.refresh_all(servers, connector.LIST_S + 10)
        checker = checking.Checker()
        found = checker.check_folder()
        rows = [overview.describe(agent, checker) for agent in agents.values() if not checker.check(agent).mistakes]
        if as_json:
            self.stdout.write(json.dumps({"agents": rows, **vars(found)}, indent=2))
        else:
            blocks = ["\n".join(_lines(row)) for row in rows]
            for label, lines in (("Note", found.notes), ("Warning", found.warnings), ("Mistake", found.mistakes)):
                blocks.append("\n".join(f"{label}: {line}" for line in lines))
            if not (rows or found.mistakes):
                where = config().agents or "a folder, and name that folder in FLOWRS_AGENTS"
                hint = "" if config().agents else wrong_folder_hint()
                blocks.append(f"There are no agents. Write one as NAME.md in {where}.{hint}")
            encoding = getattr(self.stdout, "encoding", None) or "utf-8"  # which may lack a description's letters
            self.stdout.write("\n\n".join(filter(None, blocks)).encode(encoding, "replace").decode(encoding))
        if found.mistakes:
            raise CommandError("The server cannot start until each mistake is fixed.")


def _lines(row: dict[str, Any]) -> Iterator[str]:
    yield printable(f"{row['name']}  {title_for(row['description'])}").rstrip()
    next_run = row["next_run"] and datetime.fromisoformat(row["next_run"])
    facts = {
        "Models": [", then ".join(row["models"])],
        "Tools": textwrap.wrap(", ".join(row["tools"]) or "none", 100, break_on_hyphens=False),
        "Gates": [f"{tool}: {gate}" for tool, gate in row["gates"].items()] or ["none"],
        "Note": [f"{tool} {note}" for tool, note in row["tool_notes"].items()],
        "Schedule": [row["schedule"]["in_words"]] if next_run else [],
        "Next run": [f"{next_run.astimezone(ZoneInfo(row['schedule']['timezone'])):%F %R %Z}"] if next_run else [],
    }
    for label, lines in facts.items():
        yield from (printable(f"  {'' if at else label:10}{line}") for at, line in enumerate(lines))
