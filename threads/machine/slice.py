"""One slice: take the whole queue in order, then let out at most one call and one completion."""

from collections.abc import Iterable
from typing import Protocol

from threads.machine.budget import Purse
from threads.machine.change import Change
from threads.machine.effects import Charge
from threads.machine.inputs import Complete, Dispatch, Input, Queued, Rest, Trouble, Verdict
from threads.machine.state import Block, Entry, Offer, OpenCall, State
from threads.machine.step import step
from threads.machine.transitions import Stage, Turn


class World(Protocol):
    """What a slice may ask its host. No answer may wait on the network."""

    purse: Purse
    halted: bool

    def vet(self, call: OpenCall) -> Verdict: ...

    def offer(self, state: State, unsaved: list[Entry]) -> Offer | Trouble | Block:
        """The next request to the provider, or why there can be none yet."""


def run_slice(state: State, queue: Iterable[Queued], world: World) -> Change:
    whole = Change(state)

    def take(input: Input) -> None:
        change = step(whole.state, input)
        whole.state = change.state
        whole.entries += change.entries
        whole.effects += change.effects

    for input in queue:
        take(input)

    purse = world.purse
    for effect in whole.effects:
        if isinstance(effect, Charge):
            purse = purse.settle(effect.cost, effect.reserved)

    blocked: Block | None = None
    if call := whole.state.call(Stage.READY):
        if purse.room == "spent":
            blocked = "budget"
        else:
            take(Dispatch(call.id, world.vet(call)))

    if _wants_completion(whole.state) and not (blocked := _obstacle(purse, world.halted)):
        if isinstance(offer := world.offer(whole.state, whole.entries), str):
            blocked = offer
        else:
            take(Complete(offer) if isinstance(offer, Offer) else offer)

    take(Rest(blocked, world.halted))
    return whole


def needs_another(state: State) -> bool:
    """A second call is ready, and must have a slice of its own."""
    return not state.blocked and state.call(Stage.READY) is not None


def _wants_completion(state: State) -> bool:
    return state.unread and state.turn is Turn.FREE and not state.trouble and not state.call(Stage.READY)


def _obstacle(purse: Purse, halted: bool) -> Block | None:
    if purse.room == "spent":
        return "budget"
    if halted:
        return "halt"
    return "room" if purse.room == "reserved" else None
