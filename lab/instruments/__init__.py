"""A mock bench: a two-channel supply, and a meter across its outputs. No thread is offered any of it."""
