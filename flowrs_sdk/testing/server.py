"""The server's process, which `flowrs/testing.py` is the other end of."""

import json
import os
import secrets
import select
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NoReturn, Self

import pytest

from flowrs_sdk.api import Api, ApiError, Json
from flowrs_sdk.testing.model import ScriptedModel

START_S = 180
STOP_S = 15


class Server:
    def __init__(self, model: ScriptedModel, scratch: Path) -> None:
        self.model, self._scratch, self._log = model, scratch, scratch / "server.log"
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def start(self, command: list[str], folder: Path, variables: dict[str, str], python: list[str]) -> None:
        """Start it in the project's folder. `python` is the command that its tool hosts run in."""
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        with open(self._log, "ab") as log:
            try:
                self._process = subprocess.Popen(
                    [os.path.expanduser(command[0]), *command[1:], "serve-tests"],
                    cwd=folder,
                    env=environment,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    bufsize=0,
                    start_new_session=True,  # Ctrl-C is for pytest, which then stops the server in its turn
                )
            except OSError as error:
                advice = "Install flowrs-server, or set flowrs_command in pytest's settings to its `flowrs` program."
                message = f"{shlex.join(command)} cannot be run in {folder}: {error}\n{advice}"
                raise pytest.fail.Exception(message, pytrace=False) from None
        self._stack.callback(self._stop)
        tokens = {name: secrets.token_urlsafe() for name in ("client_token", "person_token")}
        # Python finds its own folders by itself. The others are the project's, as pytest has set them up.
        installed = tuple(os.path.dirname(each) for each in (os.__file__, pytest.__path__[0]))
        path = [os.path.abspath(each) for each in sys.path if not each.startswith(installed)]
        options = {"scratch": str(self._scratch), "model_url": self.model.url, "python": python, "python_path": path}
        ready = self._ask(options | tokens)
        self.url: str = ready["url"]
        self.scheduled: dict[str, str] = ready["scheduled"]  # each schedule's request, by its agent
        self.client, self.person = (self._stack.enter_context(Api(self.url, token)) for token in tokens.values())

    @contextmanager
    def signed_in(self, name: str, groups: list[str]) -> Iterator[Api]:
        """The API as a reviewer who is in exactly these groups."""
        if "link" not in (answer := self._ask({"name": name, "groups": groups})):
            raise ApiError(answer["status"], answer["detail"])
        with Api(self.url) as api:
            api.sign_in(answer["link"])
            yield api

    def log(self) -> str:
        return self._log.read_text(encoding="utf-8", errors="replace")

    def require_running(self) -> None:
        if self._process.poll() is not None:
            self._fail("has stopped")

    def _ask(self, request: Json) -> Json:
        assert self._process.stdin
        assert self._process.stdout
        with suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
        if not select.select([self._process.stdout], [], [], START_S)[0]:
            self._fail(f"has not answered in {START_S} s")
        if not (line := self._process.stdout.readline()).startswith(b"{"):
            self._fail("has stopped")
        return dict(json.loads(line))

    def _fail(self, what: str) -> NoReturn:
        raise pytest.fail.Exception(f"The flowRS server {what}. Its log:\n{self.log()[-20_000:]}", pytrace=False)

    def _stop(self) -> None:
        """Stop it. Its workers and tool hosts end with it, however it ends."""
        with self._process:
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(STOP_S)
            self._process.kill()
