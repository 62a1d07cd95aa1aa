"""The django-q2 cluster: its pusher claims tasks from the journal, and its workers run their slices."""

LEASE_S = 8  # of a claim and of a worker, so also how long the work of a killed one waits
BEAT_S = 2
