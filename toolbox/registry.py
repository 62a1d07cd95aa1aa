"""Every tool that this server can run, by name."""

from toolbox.definition import Tool

tools: dict[str, Tool] = {}
absent: dict[str, str] = {}  # why each of these is not offered
reserved: set[str] = set()  # names that a door answers by itself


def register(tool: Tool) -> None:
    if tool.name in tools:
        raise ValueError(f"two tools are named {tool.name}")
    tools[tool.name] = tool
