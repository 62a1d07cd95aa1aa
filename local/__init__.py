"""Threads in a browser tab: the code that runs there, and the static site that carries it."""
