"""Committing a change to anyone's rights together with its audit entry."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from django.db import transaction

from audit import log as audit
from flowrs.core import database
from flowrs.core.actors import Actor
from flowrs.core.errors import ApiError
from review import wired

Rights = dict[str, Any]


def changes_between(before: Rights, after: Rights) -> dict[str, dict[str, Any]]:
    """What differs: `added` and `removed` for a list, and `from` and `to` for anything else."""
    return {
        name: {"added": sorted({*new} - {*old}), "removed": sorted({*old} - {*new})}
        if isinstance(new, list)
        else {"from": old, "to": new}
        for name, new in after.items()
        if new != (old := before[name])
    }


@dataclass
class RightsLog:
    """Writes the audit entry of one change to an account."""

    audit_error: ApiError | None  # why the audit file cannot be written

    def record(self, action: str, subject: str, actor: Actor, *, grants: bool, **data: Any) -> None:
        """Add the entry. A change that `grants` something needs the file, and one that only takes away does not."""
        if grants and self.audit_error:
            raise self.audit_error
        audit.record(action, subject, actor=actor, **data)


@contextmanager
def changing_rights() -> Iterator[RightsLog]:
    """Commit a change to accounts together with its audit entry, one at a time, and then sync the audit file."""
    log = RightsLog(audit_error=None)
    try:
        audit.sync()
    except ApiError as audit_error:
        log.audit_error = audit_error
    with transaction.atomic():
        database.lock("accounts")
        yield log
        transaction.on_commit(wired.rights_changed, robust=True)
    with suppress(ApiError):  # the change is made, so it must not be reported as refused; the file catches up
        audit.sync()
