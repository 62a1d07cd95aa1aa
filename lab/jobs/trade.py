"""What differs between the kinds of job."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from lab.engines import Message
from lab.models import Job

COMPUTING, WAITING = "computing", "waiting"  # the lanes: work that takes a core, and work that follows a clock


@dataclass(frozen=True)
class Outcome:
    result: dict[str, Any]
    evidence: dict[str, Any] = field(default_factory=dict)
    display: list[dict[str, Any]] = field(default_factory=list)


class Trade(ABC):
    engine: str
    lane = COMPUTING
    streams = False  # its caller is a subscription, which takes its chunks
    sends: float = 5  # how often it may start, if a restart cuts it off each time
    faults_depend_on_values = True

    @abstractmethod
    def timeout_s(self, request: Message) -> float: ...

    def beat_s(self, job: Job) -> float:
        """More than the work should take, by what its caller knows. A neural job answers only at a multiple of this."""
        return 0

    def conclude(self, job: Job, result: Message) -> Outcome:
        """Runs outside any slice."""
        return Outcome(result)


trades: dict[str, Trade] = {}  # by the name of the tool
