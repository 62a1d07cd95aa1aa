"""Whether the `lab` extra is installed."""

from functools import cache
from importlib.util import find_spec

MODULES = ("PIL", "elftools", "pylsl", "unicorn", "z3", "ziglang")


@cache
def why_not() -> str | None:
    if not (missing := [name for name in MODULES if not find_spec(name)]):
        return None
    return f"The `lab` extra of flowrs-server is not installed on this server, which lacks {', '.join(missing)}."
