"""What moves a thread. A person's decision is a kind of its own: no text, from anywhere, can become one."""

from dataclasses import dataclass
from typing import Any, Literal

from threads.machine.state import Block, Offer
from threads.machine.transcript import Failure, Reply


@dataclass(frozen=True, slots=True)
class Words:
    text: str
    by: str
    id: str | None = None
    from_parent: bool = False


@dataclass(frozen=True, slots=True)
class Event:
    subscription: str
    event: Any
    by: str
    id: str | None = None
    final: bool = False  # only from a tool


@dataclass(frozen=True, slots=True)
class Report:
    child: str
    text: str
    final: bool


@dataclass(frozen=True, slots=True)
class Replied:
    key: str
    reply: Reply
    usd_micros: int | None
    model: str
    graph: Any = None  # with a summary: the graph as it is now


@dataclass(frozen=True, slots=True)
class Failed:
    key: str
    failure: Failure


@dataclass(frozen=True, slots=True)
class Probed:
    key: str


@dataclass(frozen=True, slots=True)
class Result:
    key: str
    text: str
    display: Any = None  # for a person, and never for the model
    subscription: bool = False  # events will follow, under the call's id


@dataclass(frozen=True, slots=True)
class Ruled:
    key: str
    asks: bool


@dataclass(frozen=True, slots=True)
class CutOff:
    """Whatever was out under this key will never answer."""

    key: str
    reason: Literal["crash", "deadline"]


@dataclass(frozen=True, slots=True)
class Timer:
    key: str


@dataclass(frozen=True, slots=True)
class Decision:
    item: str
    about: str  # the item's kind
    state: Literal["approved", "rejected", "answered", "stale", "expired"]
    by: str
    text: str = ""
    arguments: Any = None  # of an approved call
    edited: bool = False
    result: str | None = None  # when deciding was itself the act, as with a patch


Queued = Words | Event | Report | Replied | Failed | Probed | Result | Ruled | CutOff | Timer | Decision


@dataclass(frozen=True, slots=True)
class Close:
    """From outside. It overtakes the queue, and so brings along what was in it."""

    by: str
    reason: str
    unread: tuple[Queued, ...] = ()


@dataclass(frozen=True, slots=True)
class Verdict:
    """What the host's toolbox says of a call, now."""

    fault: str | None = None
    gated: bool = False
    repeatable: bool = False
    shown: Any = None  # what a person needs in order to decide
    by_rule: bool = False  # gated unless the operator's rule says otherwise


@dataclass(frozen=True, slots=True)
class Dispatch:
    call: str
    verdict: Verdict


@dataclass(frozen=True, slots=True)
class Complete:
    offer: Offer


@dataclass(frozen=True, slots=True)
class Trouble:
    detail: str


@dataclass(frozen=True, slots=True)
class Rest:
    """The slice is over, and the queue is empty."""

    blocked: Block | None
    halted: bool  # the tree already waits on a budget or trouble item


Input = Queued | Close | Dispatch | Complete | Trouble | Rest
