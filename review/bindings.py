"""Reading a token's binding as an operator types it, and pointing out what looks mistaken in one."""

from flowrs.core.errors import ApiError
from review import wired
from review.models import Binding

MAX_ENTRIES, MAX_LENGTH = 200, 128  # of each list, and of each of its entries


def parse(agents: str | None, tools: str | None) -> Binding | None:
    """The binding that two comma-separated lists give, or None if neither is given."""
    if agents is None and tools is None:
        return None
    return Binding(_entries("agents", agents), _entries("tools", tools))


def _entries(field: str, text: str | None) -> tuple[str, ...]:
    if text is None:
        return ()
    if not (entries := sorted({each.strip() for each in text.split(",")} - {""})):  # as from an unset shell variable
        raise ApiError(400, f"{field}: The list is empty, so nothing was done. Name at least one, or leave it out.")
    if len(entries) > MAX_ENTRIES or max(map(len, entries)) > MAX_LENGTH:
        raise ApiError(400, f"{field}: Give at most {MAX_ENTRIES}, of at most {MAX_LENGTH} characters each.")
    if hidden := next((each for each in entries if not each.isprintable()), None):
        raise ApiError(400, f"{field}: {hidden!r} has a character that cannot be seen. Separate names with commas.")
    return tuple(entries)


def warnings(binding: Binding | None) -> list[str]:
    """A line for each likely mistake. None is refused, since a token may be made before its agent or tool is there."""
    if not binding:
        return []
    known = wired.agent_names() if binding.agents else ()
    advice = f"The agents are: {', '.join(known) or 'none'}."
    lines = [f"FLOWRS_AGENTS has no file for {name!r}. {advice}" for name in binding.agents if name not in known]
    return lines + (wired.tool_warnings(binding.tools) if binding.tools else [])
