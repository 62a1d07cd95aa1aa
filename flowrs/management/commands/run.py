"""`flowrs run`: a client of a running server. `flowrs/terminal.py` does its printing."""

import io
import os
import re
import stat
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from functools import partial
from typing import Any, TypeVar

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import DatabaseError, connection
from pydantic import TypeAdapter, ValidationError

from flowrs.core import ids
from flowrs.core.config import Url, config, variables
from flowrs.terminal import Printer, visible
from flowrs_sdk.api import Api, ApiError, Json, Unreachable, attachment
from journal.models import Worker
from threads.attachments import MAX_THREAD_BYTES

RETRY_S = 0.5
T = TypeVar("T")


class Exit(IntEnum):
    REFUSED = 1
    USAGE = 2
    CLOSED = 3
    UNREACHABLE = 4
    INTERRUPTED = 130
    BROKEN_PIPE = 141


class Command(BaseCommand):
    help = "Send a message to an agent on a running server, and print what it does until it has answered."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("agent", metavar="AGENT", help="the name of the agent")
        parser.add_argument(
            "words", metavar="MESSAGE", nargs="?", help="the message, or `-` to read it from standard input"
        )
        parser.add_argument(
            "--thread", metavar="ID", help="continue an earlier thread, or just follow it if there is no message"
        )
        parser.add_argument(
            "--attach",
            metavar="FILE",
            action="append",
            default=[],
            help="send an image, a PDF or a text file with the message",
        )
        parser.add_argument(
            "--url",
            help="the server (default: FLOWRS_URL, then FLOWRS_PUBLIC_URL, then the one on this folder's journal)",
        )
        parser.add_argument(
            "--reconnect",
            metavar="SECONDS",
            type=float,
            default=300,
            help="how long to keep trying a server that has gone away (default: %(default)s)",
        )

    def handle(self, *arguments: Any, agent: str, words: str | None, thread: str | None, **options: Any) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        words, files = sys.stdin.read() if words == "-" else words, [_read(path) for path in options["attach"]]
        if not thread and not (words or "").strip():
            raise CommandError('Give the words to start with: flowrs run AGENT "words"', returncode=Exit.USAGE)
        with Api(_url(options["url"]), _token()) as api:
            run = Run(api, Printer(api.url, sys.stdout, sys.stderr), options["reconnect"])
            try:
                if thread:
                    run.resume(thread, agent, words, files)
                else:
                    run.start(agent, words or "", files)
                if not run.follow():
                    raise CommandError("The thread was closed before it had answered.", returncode=Exit.CLOSED)
            except ApiError as error:
                raise CommandError(visible(error.detail), returncode=Exit.REFUSED) from None
            except Unreachable as error:
                advice = run.how_to_return(agent) or "Start it with `flowrs serve`, or give another --url."
                raise CommandError(visible(f"{error}. {advice}"), returncode=Exit.UNREACHABLE) from None
            except KeyboardInterrupt:
                run.printer.status(f"Interrupted. {run.how_to_return(agent)}")
                sys.exit(Exit.INTERRUPTED)
            except BrokenPipeError:
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush fails too
                sys.exit(Exit.BROKEN_PIPE)


class Run:
    """One turn of a thread: sending words, and following it until it has answered them."""

    def __init__(self, api: Api, printer: Printer, reconnect_s: float) -> None:
        self.api, self.printer, self.reconnect_s = api, printer, reconnect_s
        self.thread = ""
        self._last: Json = {"seq": 0}  # the latest entry that has been dealt with
        self._unread: str | None = None  # the id of our words, until the history has them
        self._unread_report = 0  # the seq of a child's latest report, until the model has replied to it
        self._lost_at: float | None = None

    def start(self, agent: str, words: str, files: list[Json]) -> None:
        start = partial(self.api.start, agent=agent, request=words, attachments=files, key=ids.new("run"))
        self._join(self._retrying(start)["id"])

    def resume(self, id: str, agent: str, words: str | None, files: list[Json]) -> None:
        """Go on with a thread. With nothing to send, what followed its latest words is printed again."""
        thread = self._retrying(partial(self.api.thread, id))
        if thread["agent"] != agent:
            whose = f"the agent {thread['agent']}" if thread["agent"] else "no agent"
            raise CommandError(visible(f"{id} is a thread of {whose}, and not of {agent}."), returncode=Exit.USAGE)
        self._join(id)
        if words is None and not files:
            self._last = next((each for each in reversed(thread["history"]) if each["kind"] == "words"), self._last)
        else:
            self._last, self._unread = thread["history"][-1], ids.new("in")
            self._retrying(partial(self.api.send, id, text=words or "", attachments=files, id=self._unread))

    def follow(self) -> bool:
        """Print the thread as it goes. Returns False if someone closed it first."""
        try:
            return self._retrying(self._read_events)
        finally:
            self.printer.end_line()

    def how_to_return(self, agent: str) -> str:
        return self.thread and f"The thread goes on. To follow it: flowrs run {agent} --thread {self.thread}"

    def _join(self, thread: str) -> None:
        self.thread = thread
        self.printer.status(f"Thread {thread}: {self.api.url}/threads/{thread}")

    def _read_events(self) -> bool:
        state, waits, answered = "", list[Json](), False
        self.printer.connecting()
        for event in self.api.events(self.thread, self._last["seq"], deltas=self.printer.shows_drafts):
            self._lost_at = None
            self.printer.event(event)
            if event.name == "entry":
                self._take(event.data)
            elif event.name == "state":
                state, waits, answered = event.data["state"], event.data["waiting_on"], event.data["answered"]
            # Only these say that no entry is still to come. A state that is as it was before is not sent again.
            if event.name in ("state", "keep-alive"):
                if state == "closed" or self._is_done(state, waits, answered):
                    break
                of_children = [wait for child in self.api.descendants(waits) for wait in child["waiting_on"]]
                self.printer.waits(waits + of_children)
        else:
            raise Unreachable(f"{self.api.url} ended the stream", was_sent=True)
        return state != "closed" or (self._last["by"] == "model" and not self._unread)

    def _take(self, entry: Json) -> None:
        self._last = entry
        if entry["kind"] == "words" and entry.get("id") == self._unread:
            self._unread = None
        elif entry["kind"] == "event" and "child" in entry:
            self._unread_report = entry["seq"]
        elif entry["kind"] == "completion" and entry["saw"] >= self._unread_report:
            self._unread_report = 0

    def _is_done(self, state: str, waits: list[Json], answered: bool) -> bool:
        """Whether our words have their answer. `answered` leaves children out, and their work is part of it."""
        awaits_child = self._unread_report or any(wait["kind"] == "child" for wait in waits)
        return not self._unread and (state == "idle" or (answered and not awaits_child))

    def _retrying(self, attempt: Callable[[], T]) -> T:
        """Repeat a request while the server is away. Each one that writes has a key, so it takes effect once."""
        while True:
            try:
                answer = attempt()
            except Unreachable as error:
                if not (error.was_sent or self.thread or self._lost_at):
                    raise  # it was never there
                self._pause(str(error))
            except ApiError as error:
                if not (error.status in (502, 503, 504) and (self.thread or self._lost_at)):
                    raise
                self._pause(error.detail.removesuffix("."))
            else:
                self._lost_at = None
                return answer

    def _pause(self, cause: str) -> None:
        if self._lost_at is None:
            self._lost_at = time.monotonic()
            self.printer.status(f"Lost the server. Trying again for {self.reconnect_s:g} s.")
        if time.monotonic() - self._lost_at >= self.reconnect_s:
            raise Unreachable(cause, was_sent=True)
        time.sleep(RETRY_S)


def _url(given: str | None) -> str:
    if not (url := given or variables().get("FLOWRS_URL", "").strip() or config().public_url or _url_in_journal()):
        advice = "Start one with `flowrs serve`, or give --url or FLOWRS_URL."
        raise CommandError(f"No server is running on a journal in this folder. {advice}", returncode=Exit.UNREACHABLE)
    try:
        return TypeAdapter(Url).validate_python(url)
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise CommandError(f"{'--url' if given else 'FLOWRS_URL'}: {cause}", returncode=Exit.USAGE) from None


def _url_in_journal() -> str | None:
    if config().journal:
        with suppress(DatabaseError):  # it has no tables yet
            url = Worker.objects.alive().exclude(url="").values_list("url", flat=True).first()
            connection.close()
            return url
    return None


def _token() -> str:
    token = variables().get("FLOWRS_TOKEN", "").strip() or config().agent_token or ""
    if not re.fullmatch(r"[!-~]+", token):
        advice = "Set FLOWRS_TOKEN to a client's token, or run this in the folder that has the server's .env."
        raise CommandError(f"There is no usable token. {advice}", returncode=Exit.USAGE)
    return token


def _read(path: str) -> Json:
    try:
        facts = os.stat(path)
        if stat.S_ISREG(facts.st_mode) and facts.st_size <= MAX_THREAD_BYTES:
            return attachment(path)
        cause = f"It must be a regular file of at most {MAX_THREAD_BYTES} bytes"
    except OSError as error:
        cause = str(error.strerror)
    raise CommandError(visible(f"--attach {path}: {cause}."), returncode=Exit.USAGE)
