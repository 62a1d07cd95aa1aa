"""Runs a scenario through the real journal, machine, gates and tools."""

import os
import random
import sqlite3
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import django
from django.apps import apps

from evallib.grading import Run
from evallib.models import RecordingProvider
from evallib.scenario import SUBSCRIPTION, Scenario
from flowrs import ToolError
from flowrs.core import ids
from flowrs.core.config import config

MAX_COMPLETIONS = 6


class Harness:
    """Sets Django up on a scratch journal, which it empties for each run."""

    def __init__(self, folder: Path) -> None:
        """Start Django with default settings, except for those of the model."""
        for name, field in type(config()).model_fields.items():
            if not name.startswith(("threads_", "anthropic_")):
                setattr(config(), name, field.get_default())
        config().journal, config().tools = str(folder / "data/journal.db"), ("evallib.tools",)
        for_tools = {"EVAL_BENCH": str(folder / "bench.json"), "PYTHONPATH": os.pathsep.join(sys.path)}
        os.environ.update(DJANGO_SETTINGS_MODULE="flowrs.settings", **for_tools)
        django.setup()
        from django.db import connection

        connection.ensure_connection()
        connection.connection.execute("PRAGMA synchronous = OFF")
        with connection.schema_editor() as editor:  # which takes a tenth as long as the migrations
            for model in apps.get_models():
                if model._meta.managed and not model._meta.proxy:
                    editor.create_model(model)
        self._journal, self._empty = connection.connection, sqlite3.connect(":memory:")
        self._journal.backup(self._empty)

    def run(self, scenario: Scenario, model: RecordingProvider, seed: int) -> Run:
        """Start the scenario's thread, send its events while the slow tool runs, and return what happened."""
        from evallib.tools import shared_state
        from flowrs.core.actors import PERSON
        from lab.models import Graph
        from review.models import Item
        from tests.support.rig import Rig, is_a_tool
        from threads import actions, starting, store
        from threads.machine.inputs import Event
        from threads.providers import choice
        from toolbox import calls

        # Ids reach the prompt, so they come from the seed: an edit's two runs are then alike up to the event.
        rng = random.Random(f"{seed} {scenario.name or scenario.set} {scenario.run}")
        ids.new = lambda prefix: f"{prefix}-{rng.getrandbits(80):020x}"
        self._empty.backup(self._journal)
        choice.provider = lambda name=None: model  # so that every answer is recorded or replayed
        rig, slow = Rig(None), scenario.slow[0]
        shared_state(answer=scenario.answer, erased=0)
        request = starting.Start(
            scenario.request, scenario.graph, {"tokens": 10**9}, [slow, scenario.graded], [SUBSCRIPTION]
        )
        id, _ = starting.start(request, actor=PERSON)

        def history() -> list[dict[str, Any]]:
            return store.history_of(actions.get(id, actor=PERSON), 0)

        def is_over(operation: Any) -> bool:
            """Whether to skip this completion: the grader has what it needs, or the run is at its limit."""
            made = Item.objects.exists() if scenario.graph else Run(history(), None, 0).calls(scenario.graded)
            return not is_a_tool(operation) and bool(made or len(model.answers) >= MAX_COMPLETIONS)

        def is_slow(operation: Any) -> bool:
            """Whether this is the call that events arrive during. One with wrong arguments fails at once."""
            with suppress(ToolError):
                if is_a_tool(operation) and operation.tool == slow:
                    return calls.find_tool(slow).signature.resolve(operation.arguments) is not None
            return False

        rig.settle(holding=lambda operation: is_slow(operation) or is_over(operation))
        for event in scenario.events if any(is_slow(operation) for operation in rig.operations) else ():
            actions.send(id, Event(SUBSCRIPTION, event, "agent", ids.new("in")))
            rig.settle(holding=lambda operation: is_slow(operation) or is_over(operation))
        rig.settle(holding=is_over)
        item = Item.objects.filter(tool="graph_propose").first()
        return Run(
            history(),
            item and item.arguments["patch"],
            shared_state()["erased"] + Graph.objects.filter(version__gt=1).count(),
        )
