"""Who is acting. Only a credential makes an `Actor`; nothing in a request's body does."""

from dataclasses import dataclass
from typing import Any, Literal

DECIDE = "review.decide"
NAMED_AGENT = "agent:"  # no user's name can hold a colon
RESERVED_NAMES = frozenset({"agent", "model", "person", "system", "tool"})


@dataclass(frozen=True, slots=True)
class Actor:
    kind: Literal["agent", "person", "system"]
    name: str

    @property
    def is_person(self) -> bool:
        return self.kind == "person"


AGENT = Actor("agent", "agent")
PERSON = Actor("person", "person")
SYSTEM = Actor("system", "system")


def sees(viewer: str, owner: str) -> bool:
    """By actors' names. Persons and the holder of FLOWRS_AGENT_TOKEN see everyone's work."""
    return viewer == owner or sees_all(viewer)


def sees_all(viewer: str) -> bool:
    return not viewer.startswith(NAMED_AGENT)


def of_user(user: Any) -> Actor | None:
    """A signed-in user is a person only with the permission to decide."""
    return Actor("person", name_of(user)) if user.has_perm(DECIDE) else None


def name_of(user: Any) -> str:
    name: str = user.get_username()
    return f"user:{name}" if name in RESERVED_NAMES else name
