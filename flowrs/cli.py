"""The `flowrs` command: Django's own, with what has to happen before settings are read."""

import atexit
import os
import shutil
import sqlite3
import sys
import tempfile
import textwrap
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import django
from django.core.management import BaseCommand, execute_from_command_line, get_commands, load_command_class

from flowrs import env_file
from flowrs.core.config import SIMULATED, BadSetting, config
from flowrs.core.errors import ApiError
from flowrs.core.sqlite.base import LOCK_TIMEOUT_S

# The commands that create a journal where there is none.
CREATING = (["init"], ["demo"], ["serve"], ["worker"], ["migrate"], ["user", "add"], ["token", "add"])


def demo_needs_init() -> bool:
    """Whether the demo lacks what it needs. A server that is set up may leave other settings out on purpose."""
    return not (env_file.PATH.exists() and config().journal and config().agent_token)


def simulate_the_model() -> None:
    """Hide any model that the shell names, so that the demo spends no key unasked."""
    for name in ("FLOWRS_THREADS_ENDPOINT", "FLOWRS_MODELS"):
        os.environ.pop(name, None)
    os.environ["FLOWRS_THREADS_MODEL"] = SIMULATED
    config.cache_clear()


def avoid_creating_a_journal(*, needs_none: bool) -> None:
    """Give this command an empty SQLite journal that goes with it, unless FLOWRS_JOURNAL names one that exists.

    Reading Django's settings creates the file, its folder and its key, so a mistyped path would leave those behind.
    """
    journal = config().journal
    if journal and not config().on_postgres and (needs_none or not _is_a_journal(Path(journal).expanduser().resolve())):
        folder = tempfile.mkdtemp(prefix="flowrs-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        os.environ["FLOWRS_JOURNAL"] = f"{folder}/journal.db"
        config.cache_clear()


def _is_a_journal(path: Path) -> bool:
    try:
        path.stat()
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=LOCK_TIMEOUT_S)) as file:
            return bool(file.execute("PRAGMA table_info(journal_task)").fetchall())
    except (FileNotFoundError, NotADirectoryError):
        return False
    except (OSError, sqlite3.Error) as error:
        raise BadSetting(f"FLOWRS_JOURNAL: {path} cannot be opened: {getattr(error, 'strerror', error)}") from None


def public_commands() -> dict[str, BaseCommand]:
    """flowRS's own commands by name, without those of Django and other libraries."""
    libraries = ("allauth", "django", "drf", "rest_framework")
    ours = {name: app for name, app in get_commands().items() if not app.startswith(libraries)}
    return {name: load_command_class(app, name) for name, app in sorted(ours.items())}


def overview() -> str:
    """The text of `flowrs --help`."""
    django.setup()
    lines = [
        textwrap.fill(command.help, 100, initial_indent=f"  {name:14}", subsequent_indent=" " * 16)
        for name, command in public_commands().items()
    ]
    more = "`flowrs COMMAND --help` gives a command's flags. `flowrs help` lists Django's commands too."
    return "\n".join(["usage: flowrs COMMAND", "", *lines, "", more])


def main() -> None:
    arguments = sys.argv[1:]
    asks_for_help = bool({"-h", "--help"} & set(arguments))
    try:
        if arguments == ["serve-tests"]:
            from flowrs import testing  # which no other command needs

            return testing.main()
        os.environ["DJANGO_SETTINGS_MODULE"] = "flowrs.settings"
        if not asks_for_help and (arguments[:1] == ["init"] or (arguments[:1] == ["demo"] and demo_needs_init())):
            env_file.add_missing()
        if arguments[:1] == ["demo"] and not env_file.names_a_model():
            simulate_the_model()
        if arguments in (["version"], ["--version"]):
            return print(version("flowrs-server"))
        if asks_for_help or not any(arguments[: len(command)] == command for command in CREATING):
            avoid_creating_a_journal(needs_none=asks_for_help or arguments[:1] in ([], ["help"]))
        if arguments in ([], ["-h"], ["--help"]):
            print(overview())
        else:
            execute_from_command_line(["flowrs", *arguments])
    except ApiError as error:
        sys.exit(f"CommandError: {error.detail}")
    except BadSetting as error:
        sys.exit(f"flowrs cannot start.\n{error}")
