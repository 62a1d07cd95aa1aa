"""Settles whether a node stays in a range, in float32, for all inputs and all time. See docs/proofs.md."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

import numpy as np

from lab.engines import Message
from lab.engines.prover import proof, verdicts
from lab.engines.prover.claim import Claim, Deadline
from lab.engines.prover.search import Search

T = TypeVar("T")


def run(request: Message) -> Iterator[Message]:
    # The rest of the time is for starting the process and for answering.
    deadline = Deadline(max(request["timeout_s"] - 1, request["timeout_s"] / 2))
    claim = Claim.of(request)
    search, attempt = Search(claim), proof.Attempt()
    yield {"phase": "searching"}
    _within(deadline.share(0.2), search.glance)
    if not search.found:
        yield {"phase": "proving"}
        attempt = _within(deadline.share(0.6), lambda share: proof.attempt(claim, share)) or attempt
        if attempt.method:
            yield {"result": verdicts.proved(attempt)}
            return
        yield {"phase": "searching"}
        _within(deadline, search.dig)
    found = search.found
    yield {"result": verdicts.refuted(claim, found, search.method) if found else verdicts.unknown(attempt)}


def _within(deadline: Deadline, work: Callable[[Deadline], T]) -> T | None:
    """In a thread that can be left behind, since z3 can overrun its own timeout inside one long calculation."""
    future: Future[T] = Future()

    def carry_out() -> None:
        try:
            with np.errstate(all="ignore"):
                future.set_result(work(deadline))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=carry_out, daemon=True).start()
    with suppress(TimeoutError):
        return future.result(deadline.left_s + 0.1)
    return None
