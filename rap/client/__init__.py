"""Calling other servers' tools over RAP. Each call is an errand, and only a row while it waits."""
