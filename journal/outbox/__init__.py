"""Messages that leave this server by POST: queued in a commit, audited, sent in order and retried."""
