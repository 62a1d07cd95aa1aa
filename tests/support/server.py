"""The real `flowrs serve`, in a folder of its own, on loopback."""

import os
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from tests.support import tools
from tests.support.api import Api

ROOT = Path(__file__).parents[2]
AGENT_TOKEN = "agent-token-for-a-real-server"
PERSON_TOKEN = "person-token-for-a-real-server"


def eventually(look, seconds=30):
    """What `look` returns, once that is true."""
    deadline = time.monotonic() + seconds
    while True:
        with suppress(httpx.TransportError):
            if found := look():
                return found
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.05)


def clean_environment(**settings):
    inherited = {k: v for k, v in os.environ.items() if not k.upper().startswith(("FLOWRS_", "ANTHROPIC_", "DJANGO_"))}
    return (
        inherited | {"PYTHONPATH": str(ROOT)} | {name: value for name, value in settings.items() if value is not None}
    )


def flowrs(*arguments, cwd, **settings):
    command = [sys.executable, "-P", "-m", "flowrs", *arguments]
    return subprocess.run(
        command, cwd=cwd, env=clean_environment(**settings), capture_output=True, text=True, timeout=90
    )


@contextmanager
def journal_in(folder):
    """A SQLite path, or a new database on the server in TEST_JOURNAL."""
    if not (url := os.environ.get("TEST_JOURNAL")):
        yield str(folder / "journal.db")
        return
    import psycopg

    name = f"served_{os.urandom(6).hex()}"
    with psycopg.connect(url, autocommit=True) as database:
        database.execute(f"CREATE DATABASE {name}")
    try:
        yield f"{url.rpartition('/')[0]}/{name}"
    finally:
        with psycopg.connect(url, autocommit=True) as database:  # a new one, since the storm restarts the server
            database.execute(f"DROP DATABASE {name} WITH (FORCE)")


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def descendants(process, word=None):
    def has_word(each):
        with suppress(psutil.Error, ProcessLookupError):
            if word == "cluster":  # forks of the server, in a session of their own
                return each.cmdline() == process.cmdline() and os.getsid(each.pid) != os.getsid(process.pid)
            return word in each.cmdline()

    return [each for each in process.children(recursive=True) if not word or has_word(each)]


class Remote(Api):
    def __init__(self, client, token):
        super().__init__(token)
        self.client = client

    def send(self, method, path, content):
        return self.client.request(method, path, content=content, headers=self.headers)

    def until(self, id, holds, seconds=30):
        """The thread, once it is in that state or satisfies that function."""
        test = holds if callable(holds) else lambda thread: thread["state"] == holds
        return eventually(lambda: test(thread := self.thread(id)) and thread, seconds)


class Server:
    program = (sys.executable, "-P", "-m", "flowrs")

    def __init__(self, folder, journal, **settings):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.folder, self.url = folder, f"http://127.0.0.1:{self.port}"
        self._temporary = tempfile.TemporaryDirectory()
        self.settings = {
            "FLOWRS_AGENT_TOKEN": AGENT_TOKEN,
            "FLOWRS_PERSON_TOKEN": PERSON_TOKEN,
            "FLOWRS_JOURNAL": journal,
            "FLOWRS_AUDIT_LOG": str(folder / "audit.jsonl"),
            "FLOWRS_SECRET_KEY": "a secret key that only the tests use",
            "FLOWRS_BUILD": "first",
            "FLOWRS_TOOLS": "tests.support.tools",
            "TMPDIR": self._temporary.name,  # a killed server leaves its notification sockets behind
            "TOOL_RUNS": str(folder / "runs.jsonl"),
        } | settings
        limits = httpx.Limits(max_connections=None)
        self.client = httpx.Client(base_url=self.url, timeout=70, trust_env=False, limits=limits)
        self.api_client, self.person = Remote(self.client, AGENT_TOKEN), Remote(self.client, PERSON_TOKEN)
        self.process = None

    def spawn(self, *arguments):
        with open(self.folder / "server.log", "a") as log:
            command = [*self.program, *arguments]
            environment = clean_environment(**self.settings)
            return psutil.Popen(command, cwd=self.folder, env=environment, stdout=log, stderr=log)

    def start(self, *flags, command="serve", healthy=True):
        self.process = self.spawn(command, "--port", str(self.port), *flags)

        def is_up():
            assert self.process.poll() is None, self.log
            return self.client.get("/healthz").status_code == 200 or not healthy

        eventually(is_up, 60)
        return self

    def members(self, word=None):
        """The server's descendants, or those of its `cluster`, or those with that word in their command."""
        return descendants(self.process, word)

    def stop(self, how=signal.SIGKILL):
        """Signal the server alone, and see that nothing of it is left."""
        if self.process and self.process.poll() is None:
            members = self.members()
            self.process.send_signal(how)
            self.process.wait(60)
            eventually(lambda: all(map(is_gone, members)), 10)

    def restart(self, **settings):
        self.stop()
        self.settings |= settings
        self.start(healthy=False)

    def run(self, *arguments):
        return flowrs(*arguments, cwd=self.folder, **self.settings)

    @contextmanager
    def journal_to_itself(self):
        """No process of the server's is writing to a SQLite journal meanwhile."""
        if "://" in (journal := self.settings["FLOWRS_JOURNAL"]):
            yield
            return
        with closing(sqlite3.connect(journal, timeout=20, isolation_level=None)) as database:
            database.execute("BEGIN IMMEDIATE")
            yield

    def runs(self):
        return tools.runs(self.settings["TOOL_RUNS"])

    @property
    def log(self):
        return (self.folder / "server.log").read_text()
