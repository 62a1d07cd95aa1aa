"""The thread machine: `step(state, input) -> (state, entries, effects)` over frozen values.

It knows no Django, clock, randomness or I/O. A host commits a step's state and entries, and only then
carries out its effects.
"""
