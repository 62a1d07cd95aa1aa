"""This server's agents: the files of FLOWRS_AGENTS, read once in each process, or after each edit under --reload."""

import logging
import os
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from pathlib import Path

from flowrs.core import clock
from flowrs.core.config import config
from threads.agents import file
from threads.agents.definition import Agent
from toolbox.summary import printable

_RELOADS = "_FLOWRS_RELOADS_AGENTS"  # in the environment, which is how the workers learn it

log = logging.getLogger(__name__)


@dataclass
class Folder:
    """What the folder held when it was read."""

    agents: dict[str, Agent] = field(default_factory=dict)
    paths: dict[str, Path] = field(default_factory=dict)  # of the agents' files
    mistakes: list[str] = field(default_factory=list)  # each names its file
    notes: list[str] = field(default_factory=list)  # on what else the folder holds
    reloaded_at: datetime = clock.EPOCH  # under --reload, when it was read


class _Reader:
    def __init__(self) -> None:
        self._lock, self._stamp = threading.Lock(), _stamp()
        self._folder, self._is_logged = _read({}), False

    def current(self, *, logs: bool) -> Folder:
        with self._lock:
            if _RELOADS in os.environ and (stamp := _stamp()) != self._stamp:
                self._stamp, self._folder, self._is_logged = stamp, _read(self._folder.agents), False
            if logs and not self._is_logged:
                self._is_logged = True
                for line in self._folder.mistakes:
                    log.error("An agent's file is not loaded. %s", printable(line))
            return self._folder


reader = cache(_Reader)


def all_agents() -> dict[str, Agent]:
    """Every agent by its name.

    A file with a mistake is logged and left out, so that one which breaks after the start stops no other agent.
    """
    return reader().current(logs=True).agents


def folder() -> Folder:
    """The agents with the mistakes, for a caller that reports those itself."""
    return reader().current(logs=False)


def reload_after_edits() -> None:
    """Have this process, and those that it starts, read the folder again whenever a file in it has changed."""
    os.environ[_RELOADS] = "1"


def _read(earlier: dict[str, Agent]) -> Folder:
    """Read every file. One that an edit has broken keeps its earlier agent."""
    found = Folder(reloaded_at=clock.now() if _RELOADS in os.environ else clock.EPOCH)
    try:
        paths = _entries()
    except OSError as error:
        advice = "Name a folder of NAME.md files."
        found.mistakes.append(f"FLOWRS_AGENTS: {config().agents} cannot be read: {error.strerror}. {advice}")
        return found
    for path in paths:
        if path.suffix.lower() != ".md":
            found.notes.append(f"{path}: Is ignored. An agent is a file NAME.md, directly in FLOWRS_AGENTS.")
        elif other := found.paths.get(path.stem):
            found.mistakes.append(f"{path}: Has the same name as {other.name}. Rename one.")
        else:
            found.paths[path.stem] = path
            try:
                found.agents[path.stem] = file.read(path)
            except file.BadFile as error:
                found.mistakes += (f"{path}: {mistake}" for mistake in error.args)
                if path.stem in earlier:
                    found.agents[path.stem] = earlier[path.stem]
    return found


def _entries() -> list[Path]:
    """What the folder holds, less its README and what editors and file managers leave behind."""
    paths = sorted(given.iterdir(), key=lambda path: (path.stem, path.name)) if (given := config().agents) else []
    skipped = (".", "#", "~", "readme.")
    return [path for path in paths if not (path.name.lower().startswith(skipped) or path.name.endswith("~"))]


def _stamp() -> dict[Path, tuple[int, int, int] | None]:
    """A value that changes whenever a file is saved, added or removed."""
    stamp: dict[Path, tuple[int, int, int] | None] = {}
    with suppress(OSError):
        for path in _entries():
            stamp[path] = None
            with suppress(OSError):
                status = path.stat()
                stamp[path] = status.st_ino, status.st_size, status.st_ctime_ns
    return stamp
