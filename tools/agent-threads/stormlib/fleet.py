"""The processes under test: one `flowrs serve`, or several web and worker processes on one journal."""

import random
from pathlib import Path

import psutil

from stormlib import trap
from tests.support.server import Remote, Server

WEBS, WORKERS = 2, 3


class Host(Server):
    """A `flowrs serve` with its own workers."""

    members_at_work = 3  # the sentinel and two workers

    def spawn(self, *arguments: str) -> psutil.Popen:
        self.settings[trap.SERVER] = str(self.port)
        return super().spawn(*arguments)

    def launch(self) -> None:
        self.start(healthy=False)


class Web(Host):
    """A `flowrs serve --no-workers`."""

    members_at_work = 0

    def launch(self) -> None:
        self.start("--no-workers", healthy=False)


class Worker(Host):
    """A `flowrs worker`."""

    members_at_work = 2

    def launch(self) -> None:
        self.settings["FLOWRS_WORKERS"] = "1"
        self.process = self.spawn("worker")


class Fleet:
    """All the hosts. Each request goes to a random web host."""

    def __init__(self, folder: Path, journal: str, several_hosts: bool, **settings: str) -> None:
        kinds = [Web] * WEBS + [Worker] * WORKERS if several_hosts else [Host]
        self.hosts = [kind(folder, journal, **settings) for kind in kinds]
        self.webs = [host for host in self.hosts if not isinstance(host, Worker)]
        self.workers = [host for host in self.hosts if not isinstance(host, Web)]

    @property
    def agent(self) -> Remote:
        return random.choice(self.webs).api_client

    @property
    def person(self) -> Remote:
        return random.choice(self.webs).person
