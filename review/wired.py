"""What review needs from the apps above it. `flowrs/wiring.py` sets it once, as the process starts."""

from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from typing import Any

from audit.models import Entry
from review.context import Context
from review.kinds import ItemKind
from review.models import Item

item_kinds: Mapping[str, ItemKind]  # by an item's `kind`
gate_groups: Callable[[], Collection[str]]  # the names of the groups that gates name
metadata_of: Callable[[str], dict[str, Any]]  # a thread's, which is its root's
context_of: Callable[[Item], Context]  # reads its thread
agent_names: Callable[[], Collection[str]]
tool_warnings: Callable[[Collection[str]], list[str]]  # what looks mistaken in the globs that a token is bound to
rights_changed: Callable[[], None]  # called after the commit that changes any account or group
end_tickets: Callable[[Any], int]  # those of these threads, given as a list or a query of their ids
revocations: Mapping[str, Callable[[Entry], None]]  # what repeats a lost audit entry after a restore, by its action
has_standing_approvals: Callable[[], bool]
end_standing_approvals: Callable[[str], None]  # all of them, in the restored journal with this database alias
claimed_since_backup: Callable[[str, datetime], None]  # closes a restored outside approval as claimed at that time
