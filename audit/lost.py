"""Reading the audit files that a restored journal has fallen behind. They say what happened after its backup."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import islice
from pathlib import Path

from django.db import connection

from audit import file
from audit.models import Entry
from flowrs.core.config import config
from flowrs.core.text import from_json

BATCH_SIZE = 500

log = logging.getLogger(__name__)


def lost_entries(actions: tuple[str, ...]) -> dict[Path, list[Entry]]:
    """The entries with these actions that the table lacks, by the file that has them."""
    found = {}
    for path in _candidates():
        try:
            if not file.is_a_copy(path):
                status = path.stat()
                found[path] = _read(path, actions, version=(status.st_mtime_ns, status.st_size))
        except OSError as error:
            log.warning("%s cannot be read, so what it knows of the time since the backup is unused: %s", path, error)
    return {path: entries for path, entries in found.items() if entries is not None}


def starts_like_the_table(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as lines:
        return any(
            Entry.objects.filter(seq=first.seq, hash=first.hash).exists() for first in islice(_entries(lines), 1)
        )
    return False


def _candidates() -> list[Path]:
    """The files in the audit file's folder whose names hold its stem or `.jsonl`, such as audit.jsonl.old."""
    if not (current := config().audit_log):
        return []
    # Closing any descriptor of a SQLite file drops this process's locks on it, so those must never be opened here.
    journal = {f"{connection.settings_dict['NAME']}{suffix}" for suffix in ("", "-wal", "-shm", "-journal")}
    named = (path for path in current.parent.glob("*") if current.stem in path.name or ".jsonl" in path.name)
    return sorted(path for path in named if path.is_file() and str(path.resolve()) not in journal)


@lru_cache(maxsize=16)
def _read(path: Path, actions: tuple[str, ...], version: tuple[int, int]) -> list[Entry] | None:
    """The file's lost entries, or None if it is no audit file. `version` is for the cache."""
    lost: list[Entry] = []
    with path.open("rb") as lines:
        if not lines.peek().startswith(b'{"seq":'):
            return None
        entries = (entry for entry in _entries(lines) if entry.action in actions)
        while batch := list(islice(entries, BATCH_SIZE)):
            ours = set(Entry.objects.filter(seq__in=[entry.seq for entry in batch]).values_list("hash", flat=True))
            lost += [entry for entry in batch if entry.hash not in ours]
    return lost


def _entries(lines: Iterator[bytes]) -> Iterator[Entry]:
    """Each line that matches its hash. A damaged one is passed over, since those after it are still true."""
    for text in lines:
        with suppress(ValueError, TypeError, KeyError):
            fields = from_json(text)
            entry = Entry(**fields | {"at": datetime.fromisoformat(fields["at"])})
            if entry.hash == entry.computed_hash():
                yield entry
