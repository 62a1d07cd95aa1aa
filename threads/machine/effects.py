"""What a thread asks of its host. `Ask`, `Send` and `Consult` leave the slice, so they wait for the commit."""

from dataclasses import dataclass
from typing import Any, Literal

from threads.machine.budget import Cost
from threads.machine.inputs import Report, Words
from threads.machine.state import Entry, Offer, OpenCall, State


@dataclass(frozen=True, slots=True)
class Ask:
    """Reserve the offer's most, and send its request."""

    key: str
    offer: Offer


@dataclass(frozen=True, slots=True)
class Charge:
    cost: Cost
    reserved: Cost


@dataclass(frozen=True, slots=True)
class Send:
    call: OpenCall


@dataclass(frozen=True, slots=True)
class Consult:
    """Ask the operator's rule about a call. That is their code and may wait, so it runs outside the slice."""

    call: OpenCall


@dataclass(frozen=True, slots=True)
class FileItem:
    kind: Literal["approval", "question"]
    call: OpenCall
    shown: Any = None


@dataclass(frozen=True, slots=True)
class Halt:
    """Stop the whole tree's completions for a person."""

    kind: Literal["budget", "trouble"]
    detail: str


@dataclass(frozen=True, slots=True)
class SetTimer:
    key: str
    seconds: float


@dataclass(frozen=True, slots=True)
class CancelTimer:
    key: str


@dataclass(frozen=True, slots=True)
class Spawn:
    child: State
    entries: tuple[Entry, ...]


@dataclass(frozen=True, slots=True)
class Tell:
    thread: str
    input: Words | Report


@dataclass(frozen=True, slots=True)
class Unsubscribe:
    """Tell the tool that answered this call to send no more."""

    call: str


@dataclass(frozen=True, slots=True)
class CloseChild:
    thread: str


Effect = (
    Ask | Charge | Send | Consult | FileItem | Halt | SetTimer | CancelTimer | Spawn | Tell | Unsubscribe | CloseChild
)
