"""flowRS: a server for agents that can wait. `Call` and `tool` are its only public Python names."""

from pkgutil import resolve_name
from typing import Any

__all__ = ["Call", "tool"]

Call: Any
tool: Any


def __getattr__(name: str) -> Any:
    if name in __all__:
        return resolve_name(f"toolbox.operator:{name}")
    raise AttributeError(f"module 'flowrs' has no attribute {name!r}")
