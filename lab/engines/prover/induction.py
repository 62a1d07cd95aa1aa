"""What z3 checks: that a guessed invariant is inductive, and that the claim follows from it."""

from collections.abc import Iterable
from fractions import Fraction

import z3

from lab.engines.prover.claim import Deadline
from lab.engines.prover.intervals import within
from lab.engines.prover.invariant import Invariant
from lab.engines.prover.linear import Chain
from lab.engines.prover.program import Program, Range
from lab.engines.prover.rounding import Sample, all_of, between, literal

DEEPEST = 12


class _Solver:
    def __init__(self, deadline: Deadline) -> None:
        self._z3, self._deadline = z3.SimpleSolver(ctx=z3.Context()), deadline

    def declare(self, sample: Sample) -> None:
        self._z3.from_string(sample.declarations())

    def assume(self, formula: str) -> None:
        self._deadline.check()
        self._z3.from_string(f"(assert {formula})")

    def shows(self, goal: str, given: str = "true") -> bool:
        if goal == "true":
            return True
        self._z3.push()
        self.assume(f"(and {given} (not {goal}))")
        self._z3.set(timeout=self._deadline.left_ms)
        answer = self._z3.check()
        self._z3.pop()
        self._deadline.check()
        return bool(answer == z3.unsat)


def is_inductive(program: Program, invariant: Invariant, deadline: Deadline) -> bool:
    """It holds at rest, and after any sample that starts within it. A chain counts only if some range needs it."""
    solver, sample = _Solver(deadline), Sample(program, invariant.ranges)
    solver.declare(sample)
    now = [sample.value(state) for state in program.following]
    used = []
    for index in invariant.ranges:
        meaning = sample.meaning(index, invariant.memories)
        solver.assume(meaning.definition)
        if not solver.shows(meaning.duty):
            chain = invariant.chains.get(index)
            if not chain or not solver.shows(meaning.duty, _link(chain, 0, now)):
                return False
            used.append(chain)
        solver.assume(meaning.fact)
    for memory, span in zip(program.memories, invariant.memories, strict=True):
        if not within((memory.initial, memory.initial), span):
            return False
        if memory.written and not solver.shows(all_of(between(sample.value(each), span) for each in memory.written)):
            return False
    after = [sample.value(index) for index in program.following.values()]
    rest = [Fraction(program.initial(state)) for state in program.following]
    return all(
        _holds_at(chain, place, rest) and solver.shows(_link(chain, place, after), _link(chain, place + 1, now))
        for chain in used
        for place in range(len(chain.directions))
    )


def _link(chain: Chain, place: int, states: Iterable[str]) -> str:
    if place == len(chain.directions):
        return "true"
    weighted = zip(chain.directions[place].tolist(), states, strict=True)
    total = " ".join(f"(* {literal(weight)} {state})" for weight, state in weighted if weight)
    return between(f"(+ 0.0 {total})", (float(chain.lows[place]), float(chain.highs[place])))


def _holds_at(chain: Chain, place: int, states: list[Fraction]) -> bool:
    weighted = zip(chain.directions[place].tolist(), states, strict=True)
    total = sum(Fraction(weight) * state for weight, state in weighted if state)
    return float(chain.lows[place]) <= total <= float(chain.highs[place])


def depth_that_proves(program: Program, invariant: Invariant, claimed: Range, deadline: Deadline) -> int | None:
    """The least k for which k-induction proves the claim, with the help of an invariant that is inductive."""
    base, step = _Solver(deadline), _Solver(deadline)
    states = [literal(program.initial(state)) for state in program.following]
    for depth in range(DEEPEST + 1):
        sample = Sample(program, invariant.ranges, depth)
        meanings = [sample.meaning(index, invariant.memories) for index in invariant.ranges]
        entry = all_of(f"(= {sample.value(a)} {b})" for a, b in zip(program.following, states, strict=True))
        for solver in (base, step):
            solver.declare(sample)
            solver.assume(all_of(f"{meaning.definition} {meaning.fact}" for meaning in meanings))
            if depth or solver is base:
                solver.assume(entry)
        claim = between(sample.value(program.output), claimed)
        if step.shows(claim):
            return depth
        if not base.shows(claim):
            return None
        step.assume(claim)
        states = [sample.value(index) for index in program.following.values()]
    return None
