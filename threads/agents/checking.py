"""Checking the agents against this server's models and tools."""

from dataclasses import dataclass, field
from difflib import get_close_matches
from fnmatch import filter as matching

from django.db import DatabaseError

from flowrs.core import clock
from flowrs.core.config import BadSetting, config
from threads.agents import catalogue, claude_code
from threads.agents.definition import Agent
from threads.machine import own_tools
from threads.machine.state import DEFAULT_MODEL
from threads.providers import choice, settings
from toolbox import calls, wired
from toolbox.hosts import tools as hosted
from toolbox.models import Listing
from toolbox.remote import catalogue as listings, connector, file as tool_servers
from toolbox.summary import printable

NOTES_AT_START = 5


@dataclass
class Findings:
    mistakes: list[str] = field(default_factory=list)  # each stops the start
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # on what is ignored

    def add(self, other: "Findings", prefix: str = "") -> None:
        for kind, lines in vars(other).items():
            getattr(self, kind).extend(printable(prefix + line) for line in lines)


class Checker:
    """Checks agents against the tools as they are when it is made."""

    def __init__(self) -> None:
        self._servers = tool_servers.current().servers
        self._listed, self._answering = set[str](), set[str]()
        self.tools = {**wired.tools, **hosted.tools()}
        if self._servers and config().journal:
            try:
                self.tools = calls.all_tools()
                stored = Listing.objects.filter(server__in=self._servers).exclude(digest="")
                self._listed = set(stored.values_list("server", flat=True))
                # Only a server that has just answered is not due again soon.
                soon = clock.after(connector.LIST_S + listings.RETRY_S)
                self._answering = set(stored.filter(due_at__gt=soon).values_list("server", flat=True))
            except DatabaseError:  # a journal that is not set up yet has no listings
                pass
        self.offered = [*(name for name, tool in self.tools.items() if tool.for_threads), *own_tools.TOOLS]

    def check(self, agent: Agent) -> Findings:
        found = Findings(_mistakes_in_models(agent), notes=list(agent.notes))
        for key, glob in self._unmatched(agent):
            if silent := [name for name in self._servers_of(glob) if name not in self._answering]:
                wait = " The agent cannot start until it has." if key == "tools" else ""
                found.warnings.append(
                    f"{key}: {glob} is not checked, since {silent[0]} has not listed its tools.{wait}"
                )
            elif key == "disallowedTools" and "*" in glob:  # it may be meant for tools to come
                found.warnings.append(f"{key}: {glob} matches no tool.")
            else:
                found.mistakes.append(f"{key}: {self._why_unmatched(glob)}")
        return found

    def check_folder(self) -> Findings:
        """What is found in every file, each line with the file's path."""
        folder, found = catalogue.folder(), Findings()
        found.add(Findings(folder.mistakes, notes=folder.notes))
        for name, agent in folder.agents.items():
            found.add(self.check(agent), f"{folder.paths[name]}: ")
        return found

    def servers_in_doubt(self, agent: Agent) -> set[str]:
        """The servers whose stored listing lacks a tool that the agent names."""
        return {name for _, glob in self._unmatched(agent) for name in self._servers_of(glob)} & self._listed

    def _unmatched(self, agent: Agent) -> list[tuple[str, str]]:
        known = [*self.tools, *wired.reserved_names, *claude_code.tools_among(agent.disallowed_tools, self._servers)]
        return [("tools", glob) for glob in agent.tools if not matching(self.offered, glob)] + [
            ("disallowedTools", glob) for glob in agent.disallowed_tools if not (glob in known or matching(known, glob))
        ]

    def _servers_of(self, glob: str) -> list[str]:
        """The tool servers whose tools a name or a glob could match."""
        if calls.is_remote(glob):
            return matching(self._servers, glob.partition("__")[0])
        return matching(self._servers, f"{glob.partition('*')[0]}*") if "*" in glob else []

    def _why_unmatched(self, glob: str) -> str:
        if unavailable := matching(wired.unavailable, glob):
            return f"{glob} is not offered. {wired.unavailable[unavailable[0]]}"
        if matching([*self.tools, *wired.event_sources], glob):
            return f"{glob} is offered only over RAP and MCP, and not to threads. Remove it."
        if glob in self._servers:
            return f"{glob} is a tool server. For all its tools, write {glob}__*."
        if close := get_close_matches(glob, self.offered, 1, 0.75):
            return f"No tool matches {glob!r}. Did you mean {close[0]}? `flowrs tools` lists them."
        setting = "FLOWRS_TOOL_SERVERS" if calls.is_remote(glob) else "FLOWRS_TOOLS"
        return f"No tool matches {glob!r}. Add it to {setting}, or remove it. `flowrs tools` lists the tools."


def _mistakes_in_models(agent: Agent) -> list[str]:
    mistakes = []
    for name in agent.models:
        if name != DEFAULT_MODEL and name not in settings.all_models():  # threads wait for a default that is not set
            mistakes.append(f"model: {settings.why_unknown(name)}")
        elif "usd_micros" in agent.budget and not choice.have_prices([name]):
            advice = settings.with_settings_of(name, "Set FLOWRS_THREADS_PRICE, or give tokens.")
            mistakes.append(f"budget: usd_micros: The price of the model {name} is unknown. {advice}")
    return mistakes


def check_all() -> Findings:
    """Check every file. A tool server is asked again before its stored listing counts against an agent."""
    if not config().agents:
        return Findings()
    checker, servers = Checker(), tool_servers.current().servers
    if doubted := set[str]().union(*map(checker.servers_in_doubt, catalogue.folder().agents.values())):
        listings.refresh_all([servers[name] for name in doubted], listings.STARTUP_WAIT_S)
        checker = Checker()
    return checker.check_folder()


def require_no_mistakes() -> list[str]:
    """Return the lines that a start prints, or raise BadSetting with every mistake."""
    if (found := check_all()).mistakes:
        raise BadSetting("\n".join(found.mistakes))
    more = ["More of FLOWRS_AGENTS is ignored. `flowrs agents` lists it all."] if found.notes[NOTES_AT_START:] else []
    return [*found.warnings, *found.notes[:NOTES_AT_START], *more]
