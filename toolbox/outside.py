"""The tools of agents that run elsewhere. flowRS knows only their names, and their gates from FLOWRS_GATES."""

import json
from fnmatch import fnmatchcase
from functools import cache, partial
from pathlib import Path
from typing import NoReturn

import json5
from django.contrib.auth.models import User
from pydantic import TypeAdapter, ValidationError

from flowrs.core.actors import CLIENT, CLIENT_PREFIX, PERSON
from flowrs.core.config import BadSetting, config
from flowrs.core.text import digest
from review.models import AgentToken
from toolbox.definition import Tool
from toolbox.remote.file import MAX_BYTES
from toolbox.remote.schemas import Declared
from toolbox.remote.servers import ApprovalSettings

ANY_CLIENT = "*"
_ANY_ARGUMENTS = Declared({})


def tool_of(owner: str, name: str) -> Tool:
    """A client's tool of that name. It has nothing to do with a tool of this server that has the same one."""
    entry = gates().get(owner.removeprefix(CLIENT_PREFIX)) or gates().get(ANY_CLIENT) or ApprovalSettings()
    covers = partial(fnmatchcase, name)
    options = {"terms": entry.as_terms(), "rules": entry.rules_for(covers), "version": digest(entry.model_dump())}
    return Tool(name, "", _ANY_ARGUMENTS, _never_run, entry.gate(covers), is_outside=True, **options)  # type: ignore[arg-type]


def as_gated_tools() -> dict[str, Tool]:
    """One tool for each entry, with all its rules, so that its groups are checked and its items follow a change."""
    found = {}
    for client, entry in gates().items():
        name, rules = f"the approvals of {client}", entry.rules_for(lambda glob: True)
        found[name] = Tool(name, "", _ANY_ARGUMENTS, _never_run, True, terms=entry.as_terms(), rules=rules)
    return found


def unknown_names() -> list[str]:
    """A line for each entry that applies to nobody. If its name is misspelt, the token gets another gate."""
    if not (names := gates().keys() - {ANY_CLIENT, CLIENT.name, PERSON.name}):
        return []
    known = {*AgentToken.objects.values_list("name", flat=True), *User.objects.values_list("username", flat=True)}
    advice = "Correct the name, or run: flowrs token add"
    return [
        f"FLOWRS_GATES names {name}, and no client has that name. {advice} {name}" for name in sorted(names - known)
    ]


def _never_run(**keywords: object) -> NoReturn:
    raise AssertionError("the client runs its own tool")


def gates() -> dict[str, ApprovalSettings]:
    """Each entry by its token's name. Raises BadSetting."""
    return _read(path) if (path := config().gates) else {}


@cache
def _read(path: Path) -> dict[str, ApprovalSettings]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES} bytes")
        data = path.read_bytes()
        entries = json5.loads(data.decode(json.detect_encoding(data)), allow_duplicate_keys=False)
    except (OSError, ValueError, RecursionError) as error:
        cause = str(error).replace("<string>:", "line ")
        raise BadSetting(f"FLOWRS_GATES: {path} cannot be read as JSON: {cause}") from None
    try:
        return TypeAdapter(dict[str, ApprovalSettings]).validate_python(entries)
    except ValidationError as error:
        problem, example = error.errors()[0], '{"*": {"approvers": "finance", "never": ["read_*"]}}'
        where, cause = ".".join(map(str, problem["loc"])) or path, problem["msg"].removeprefix("Value error, ")
        raise BadSetting(f"FLOWRS_GATES: {where}: {cause}. The file reads like {example}") from None
