"""Every tool that this server can run, by name."""

from collections.abc import Callable

from toolbox.definition import Tool

tools: dict[str, Tool] = {}  # the built-in ones and the operator's
remote: Callable[[], dict[str, Tool]] = dict  # those of other servers, as last listed
absent: dict[str, str] = {}  # why each of these is not offered
reserved: set[str] = set()  # names that a door answers by itself


def register(tool: Tool) -> None:
    if tool.name in tools:
        raise ValueError(f"two tools are named {tool.name}")
    tools[tool.name] = tool


def find(name: str) -> Tool | None:
    return remote().get(name) if is_remote(name) else tools.get(name)


def everything() -> dict[str, Tool]:
    return tools | remote()


def is_remote(name: str) -> bool:
    return "__" in name
