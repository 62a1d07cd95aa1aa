"""`flowrs serve-tests`: the server that `flowrs_sdk.testing` starts in a project's folder.

It moves to a scratch folder before any setting is read, so that none of its processes finds the project's .env. Of the
project's settings it keeps only those listed here, and so a new one that reaches outside is off by default.

Its standard input and output carry lines of JSON: the options, answered once it serves, and then requests for a
user's sign-in link. It stops when its input ends.
"""

import json
import os
import re
import shlex
import shutil
import signal
import threading
import tomllib
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TextIO

import django
from django.core.management import CommandError, call_command
from django.db import connection
from dotenv import dotenv_values
from ruamel.yaml import YAML

from flowrs.core.actors import SYSTEM
from flowrs.core.config import BadSetting, config
from flowrs.core.errors import ApiError
from threads.agents.definition import Agent
from threads.machine.state import DEFAULT_MODEL
from threads.providers.settings import NAME, all_models

KEPT = {
    "FLOWRS_TOOLS",
    "FLOWRS_THREADS_BUDGET",
    "FLOWRS_THREADS_AGENT_MAX_BUDGET",
    "FLOWRS_MCP_HTTP_PROFILE",
    "FLOWRS_RATE_AGENT_MAX_BODY_BYTES",
    "FLOWRS_LOG_LEVEL",
}
KEPT_OF_A_MODEL = ("window", "price", "max_output", "events", "attachments")
MODEL_DEFAULTS = {"window": 200_000, "price": [1, 1]}
_FILE_KEYS = {"models": "model", "disallowed_tools": "disallowedTools"}  # where they differ from the fields of Agent


def main() -> None:
    requests, answers = open(os.dup(0)), open(os.dup(1), "w", buffering=1)  # noqa: SIM115 (they last as long as we do)
    os.dup2(2, 1)
    options = json.loads(requests.readline())
    threading.Thread(target=_answer, args=[requests, answers], daemon=True).start()
    tables, agents_folder = _isolate(options)
    _write_models(tables, options["model_url"])
    django.setup()
    from flowrs.management.commands import serve
    from threads.agents.catalogue import all_agents, reader

    agents = all_agents()
    named = {name for agent in agents.values() for name in agent.models if re.fullmatch(NAME, name)}
    _write_models({name: {} for name in named} | tables, options["model_url"])
    for agent in agents.values():
        if agent.schedule:
            _write_without_schedule(agent)
    reader.cache_clear()
    for name, agent in all_agents().items():
        if replace(agent, notes=()) != replace(agents[name], schedule=None, notes=()):
            raise BadSetting(f"FLOWRS_AGENTS: {name} cannot be copied without its schedule.")

    class Command(serve.Command):
        def ready(self) -> None:
            scheduled = {name: agent.schedule.request for name, agent in agents.items() if agent.schedule}
            print(json.dumps({"url": config().public_url, "scheduled": scheduled}), file=answers)

    try:
        call_command(Command(), port=0)
    except (BadSetting, CommandError) as error:  # a mistake is to be fixed in the project's file, and not in the copy
        raise BadSetting(str(error).replace(str(Path(options["scratch"], "agents")), str(agents_folder))) from None


def _isolate(options: dict[str, Any]) -> tuple[dict[str, dict[str, Any]], Path | None]:
    """Leave the project's folder and settings. Returns what is kept of each of its models, and where its agents are."""
    try:
        written = dotenv_values(".env", encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise BadSetting(f".env: cannot be read: {error}") from None
    given = {name: value for name, value in written.items() if value is not None} | dict(os.environ)
    settings = {name.upper(): value.strip() for name, value in given.items() if value.strip()}
    paths = {
        name: Path(settings[name]).expanduser().absolute()
        for name in ("FLOWRS_AGENTS", "FLOWRS_MODELS", "FLOWRS_TOOL_SERVERS")
        if name in settings
    }
    project = os.getcwd()
    os.chdir(scratch := Path(options["scratch"]))
    os.environ.clear()
    os.environ.update({name: value for name, value in given.items() if not re.match("(?i)FLOWRS_|OTEL_", name)})
    os.environ.update({name: settings[name] for name in KEPT & settings.keys()})
    os.environ.update(
        DJANGO_SETTINGS_MODULE="flowrs.settings",
        FLOWRS_JOURNAL=str(scratch / "journal.db"),
        FLOWRS_AGENT_TOKEN=options["client_token"],
        FLOWRS_PERSON_TOKEN=options["person_token"],
        FLOWRS_MODELS=str(scratch / "models.toml"),
        FLOWRS_TOOL_SERVERS=str(paths.get("FLOWRS_TOOL_SERVERS", "")),
        FLOWRS_TOOLS_PYTHON=_write_tools_python(options, project, given.get("DJANGO_SETTINGS_MODULE")),
        FLOWRS_TOOLS_SANDBOX="off",  # it would guard the scratch folder, and might make the project read-only
        FLOWRS_THREADS_AGENT_DAILY_BUDGET=str(10**12),  # or one test's spend could fail another
        FLOWRS_LAB_CACHE=str(scratch / "lab"),
        XDG_STATE_HOME=str(scratch / "state"),  # where stdio servers keep their files
        FLOWRS_WORKERS="1",
        FLOWRS_DRAIN_S="0.1",
    )
    if agents := paths.get("FLOWRS_AGENTS"):
        try:
            shutil.copytree(agents, scratch / "agents", copy_function=shutil.copyfile, ignore=_all_but_markdown)
            (scratch / "agents").chmod(0o700)
        except OSError as error:
            raise BadSetting(f"FLOWRS_AGENTS: {agents} cannot be read: {error.strerror or error}") from None
        os.environ["FLOWRS_AGENTS"] = str(scratch / "agents")
    default = {key: settings[name] for key in KEPT_OF_A_MODEL if (name := f"FLOWRS_THREADS_{key.upper()}") in settings}
    return {DEFAULT_MODEL: default} | _read_models(paths.get("FLOWRS_MODELS")), agents


def _all_but_markdown(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if name.startswith(".") or not name.lower().endswith(".md")]


def _write_tools_python(options: dict[str, Any], project: str, django_settings: str | None) -> str:
    """Write the program that starts a tool host in the project's folder, with the tests' Python and import path."""
    variables = {"PYTHONPATH": os.pathsep.join(options["python_path"]), "DJANGO_SETTINGS_MODULE": django_settings}
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items() if value)
    path = Path("python").absolute()
    script = f'#!/bin/sh\n{exports}cd {shlex.quote(project)} && exec {shlex.join(options["python"])} "$@"\n'
    path.write_bytes(os.fsencode(script))
    path.chmod(0o700)
    return str(path)


def _read_models(path: Path | None) -> dict[str, dict[str, Any]]:
    """The tables of a models' file without their endpoints and keys, whose variables need not be set."""
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path else {}
    except (OSError, ValueError) as error:
        raise BadSetting(f"FLOWRS_MODELS: {path} cannot be read: {error}") from None
    return {
        name: {key: table[key] for key in KEPT_OF_A_MODEL if key in table}
        for name, table in tables.items()
        if isinstance(table, dict)
    }


def _write_models(tables: dict[str, dict[str, Any]], endpoint: str) -> None:
    lines = []
    for name, table in tables.items():
        keys = MODEL_DEFAULTS | table | {"endpoint": endpoint, "model": name}
        lines += [f"[{json.dumps(name)}]", *(f"{key} = {json.dumps(each, default=str)}" for key, each in keys.items())]
    Path("models.toml").write_text("\n".join(lines))
    all_models.cache_clear()


def _write_without_schedule(agent: Agent) -> None:
    left_out = ("name", "instructions", "schedule", "notes")
    keys = {_FILE_KEYS.get(key, key): value for key, value in asdict(agent).items() if value and key not in left_out}
    with open(
        next(path for path in Path("agents").iterdir() if path.stem == agent.name), "w", encoding="utf-8"
    ) as file:
        file.write("---\n")
        YAML(typ="safe", pure=True).dump(keys, file)
        file.write(f"---\n{agent.instructions}\n")


def _answer(requests: TextIO, answers: TextIO) -> None:
    try:
        for line in requests:
            print(json.dumps(_sign_in_link(**json.loads(line))), file=answers)
    finally:
        os.kill(os.getpid(), signal.SIGTERM)


def _sign_in_link(name: str, groups: list[str]) -> dict[str, Any]:
    """Make a reviewer who is in exactly these groups."""
    from review import accounts

    try:
        accounts.change(user := accounts.add(name, None, actor=SYSTEM), groups=groups, actor=SYSTEM)
        return {"link": accounts.new_link(user, actor=SYSTEM)}
    except ApiError as error:
        return {"status": error.status, "detail": error.detail}
    finally:
        connection.close()
