"""The `flowrs` command: Django's own, with what has to happen before settings are read."""

import os
import sys
import textwrap
from importlib.metadata import version
from pathlib import Path

import django
from django.core.management import execute_from_command_line, get_commands, load_command_class

from flowrs import first_run
from flowrs.config import BadSetting


def overview() -> str:
    django.setup()
    lines = [
        textwrap.fill(
            load_command_class(app, name).help, 100, initial_indent=f"  {name:14}", subsequent_indent=" " * 16
        )
        for name, app in sorted(get_commands().items())
        if not app.startswith(("django", "drf", "rest_framework")) and name != "cluster"
    ]
    more = "`flowrs COMMAND --help` gives a command's flags. `flowrs help` lists Django's commands too."
    return "\n".join(["usage: flowrs COMMAND", "", *lines, "", more])


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "flowrs.settings"
    arguments = sys.argv[1:]
    asks_for_help = bool({"-h", "--help"} & set(arguments))
    try:
        if arguments == ["init"] or (arguments[:1] == ["demo"] and not asks_for_help and not Path(".env").exists()):
            print(first_run.write_env(), flush=True)
        if arguments[:1] == ["demo"]:
            first_run.fall_back_on_the_simulated_model()
        if arguments in (["version"], ["--version"]):
            print(version("flowrs-server"))
        elif arguments in ([], ["-h"], ["--help"]):
            print(overview())
        else:
            execute_from_command_line(["flowrs", *arguments])
    except BadSetting as error:
        sys.exit(f"flowrs cannot start.\n{error}")
