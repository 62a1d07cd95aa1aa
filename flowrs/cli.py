"""The `flowrs` command: Django's own, with what has to happen before settings are read."""

import os
import sys
from pathlib import Path

from django.core.management import execute_from_command_line

from flowrs import first_run
from flowrs.config import BadSetting


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "flowrs.settings"
    arguments = sys.argv[1:]
    asks_for_help = bool({"-h", "--help"} & set(arguments))
    try:
        if arguments == ["init"] or (arguments[:1] == ["demo"] and not asks_for_help and not Path(".env").exists()):
            print(first_run.write_env(), flush=True)
        if arguments[:1] == ["demo"]:
            first_run.fall_back_on_the_simulated_model()
        execute_from_command_line(["flowrs", *arguments])
    except BadSetting as error:
        sys.exit(f"flowrs cannot start.\n{error}")
