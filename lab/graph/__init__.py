"""Signal-flow graphs: check, patch, run and summarize them.

These files also run in a browser tab, so they use the standard library alone, and no clock, randomness or I/O.
"""
