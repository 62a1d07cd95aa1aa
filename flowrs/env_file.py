"""Adding to `.env` what a server needs. It runs before Django reads the settings."""

import fcntl
import io
import os
import secrets
import stat
from collections.abc import Mapping
from pathlib import Path

from dotenv import dotenv_values

from flowrs.core.config import BadSetting, config, token_digest

PATH = Path(".env")
AGENT_TOKEN, PERSON_TOKEN = "FLOWRS_AGENT_TOKEN", "FLOWRS_PERSON_TOKEN"
GROUP_AND_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def add_missing() -> None:
    """Append the tokens and paths that are not set, and print what was done. Every byte that is there stays.

    Only the digest of the person's token is kept, so the token is shown just this once.
    """
    person_token = secrets.token_urlsafe(32)
    fresh = {
        AGENT_TOKEN: secrets.token_urlsafe(32),
        PERSON_TOKEN: token_digest(person_token),
        "FLOWRS_JOURNAL": "flowrs-data/journal.db",
        "FLOWRS_AUDIT_LOG": "flowrs-data/audit.jsonl",
    }
    try:
        is_new = not PATH.exists()
        before = b"" if is_new else _read()
        # An existing file may leave a name to the environment on purpose. A new one is complete by itself.
        taken = set() if is_new else _names_in(before) | _with_values(os.environ)
        if not (missing := {name: value for name, value in fresh.items() if name not in taken}):
            print("Nothing is missing, so .env is unchanged.", flush=True)
            return
        old_mode = _append(before, missing)
    except OSError as error:
        raise BadSetting(f".env: cannot be written: {error.strerror}") from None
    config.cache_clear()
    if is_new:
        print(f"Wrote .env, which holds the clients' token as {AGENT_TOKEN}.")
    else:
        print(f"Added to .env: {', '.join(missing)}.")
    if old_mode:
        print(f"It now holds a secret, so only its owner has access. Its mode was {old_mode:04o}.")
    if overridden := sorted(missing.keys() & _with_values(os.environ)):
        print(f"The environment overrides it for: {', '.join(overridden)}.")
    if PERSON_TOKEN in missing:
        print(f"The person's token, shown only now: {person_token}")
        print("It can approve calls, so keep it from every model.", flush=True)


def _read() -> bytes:
    """The file's bytes. Raises BadSetting if a server could not start with it."""
    if not PATH.is_file():
        raise BadSetting(".env: is not a regular file, so nothing can be added to it")
    config()
    if b"\0" in (content := PATH.read_bytes()):  # UTF-16 with no byte order mark, which also decodes as UTF-8
        raise BadSetting(".env: is not UTF-8 text. Save the file as UTF-8.")
    return content


def _names_in(content: bytes) -> set[str]:
    # Not interpolated, since NAME=${OTHER} is the operator's choice even where OTHER is not set.
    return _with_values(dotenv_values(stream=io.StringIO(content.decode("utf-8-sig")), interpolate=False))


def _with_values(variables: Mapping[str, str | None]) -> set[str]:
    """The names that are set, as `Config` sees it: case does not matter, and an empty value is no value."""
    return {name.upper() for name, value in variables.items() if value}


def _append(before: bytes, settings: dict[str, str]) -> int | None:
    """Append all the settings or none. Returns the file's old mode, if that had to be narrowed.

    It writes in place, so that links and the owner stay. `dotenv.set_key` would rewrite the lines that are there.
    """
    newline = "\r\n" if b"\r\n" in before else "\n"
    lines = [f"{name}={value}{newline}" for name, value in settings.items()]
    if before and not before.endswith(b"\n"):
        lines.insert(0, newline)
    with open(PATH, "a+b", buffering=0, opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        if file.read() != before:
            raise BadSetting(".env: another program has just changed it. Run this again.")
        mode = stat.S_IMODE(os.fstat(file.fileno()).st_mode)
        if narrows := AGENT_TOKEN in settings and mode & GROUP_AND_OTHERS:
            os.fchmod(file.fileno(), mode & ~GROUP_AND_OTHERS)
        try:
            unwritten = "".join(lines).encode()
            while unwritten:
                unwritten = unwritten[file.write(unwritten) :]
            os.fsync(file.fileno())
        except OSError:
            file.truncate(len(before))  # or half a token would count as set
            raise
    return mode if narrows else None


def names_a_model() -> bool:
    written = dotenv_values(PATH, encoding="utf-8-sig") if PATH.is_file() else {}
    return any(
        map(written.get, ("FLOWRS_THREADS_ENDPOINT", "FLOWRS_THREADS_MODEL", "FLOWRS_MODELS", "ANTHROPIC_API_KEY"))
    )
