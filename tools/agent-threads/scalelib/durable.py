"""The product's journal, claims, host and store in one process. The tool runs in a real tool host."""

import os
import secrets
import sys
from collections import deque
from typing import Any

import django

from scalelib import memory, workload
from threads.machine.transcript import Prompt, Reply


class Request(bytes):
    """A prompt's texts, which the journal stores. The peers' models, too, are handed messages with no wire format."""

    prompt: Prompt


class Durable(workload.Subject):
    """flowRS on a real journal. It stands in for the worker runtime and for the model provider as well."""

    packages = ("flowrs-server", "django")
    id = name = "scale"  # as a runtime, and as a provider
    simulated, output_limit = True, 1024

    def __init__(self, path: str, window: int | None) -> None:
        super().__init__(path)
        self.window, self.operations, self.threads = window or memory.WINDOW, deque[Any](), dict[int, str]()
        set_up(path)
        from django.db import connection

        from journal.claims import Claims
        from threads.providers import choice
        from threads.providers.settings import ModelSettings

        choice.provider, self.settings = lambda name=None: self, ModelSettings()
        self.claims, self.commits = Claims(), 0
        connection.ensure_connection()
        commit = connection._commit
        connection._commit = lambda: (self._count(), commit())

    def _count(self) -> None:
        self.commits += 1

    def turn(self, agent: int, number: int, words: str) -> None:
        from flowrs.core import ids
        from flowrs.core.actors import PERSON
        from journal import runner
        from threads import actions, starting
        from threads.machine.inputs import Words

        if number:
            actions.send(self.threads[agent], Words(words, PERSON.name, ids.new("in")))
        else:
            request = starting.Start(words, budget={"tokens": memory.BUDGET}, tools=[workload.TOOL])
            self.threads[agent], _ = starting.start(request, actor=PERSON)
        runner.run_claims(self, self.claims.take())
        while self.operations:
            operation = self.operations.popleft()
            runner.record(self, [runner.Outcome(operation.task, operation.key, operation.run())])

    def finish(self) -> None:
        from threads.search import indexing

        while not indexing.update_index():
            pass

    def start_operation(self, operation: Any, timeout_s: float) -> None:
        self.operations.append(operation)

    def price(self) -> None:
        return None

    def encode(self, prompt: Prompt) -> Request:
        request = Request("".join(message.text for message in prompt.messages).encode())
        request.prompt = prompt
        return request

    def send(self, request: Request, on_stream: object = None) -> Reply:
        return memory.answer(request.prompt, len(request), self.shown)


def set_up(path: str) -> None:
    """Start Django on a new journal, with the workload's tools."""
    from flowrs.core.config import Config

    Config.model_config["env_file"] = None
    for name in [name for name in os.environ if name.startswith(("FLOWRS_", "ANTHROPIC_"))]:
        del os.environ[name]
    os.environ.update(DJANGO_SETTINGS_MODULE="flowrs.settings", FLOWRS_JOURNAL=path, FLOWRS_TOOLS="scalelib.tool")
    os.environ["FLOWRS_SECRET_KEY"] = secrets.token_hex(32)
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)  # for the tool host
    django.setup()
    from flowrs.core import heap
    from flowrs.core.database import migrate
    from toolbox.hosts import current as hosts

    migrate()
    hosts.start()
    heap.collect_and_freeze()
