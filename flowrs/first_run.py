"""Setting up a folder that has no settings yet."""

import os
import secrets

from flowrs.config import SIMULATED, BadSetting, config, token_digest


def write_env() -> str:
    """Returns what to tell the person, who sees their token only this once."""
    person_token = secrets.token_urlsafe(32)
    try:
        with open(".env", "x", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(
                f"FLOWRS_AGENT_TOKEN={secrets.token_urlsafe(32)}\n"
                f"FLOWRS_PERSON_TOKEN={token_digest(person_token)}\n"
                "FLOWRS_JOURNAL=flowrs-data/journal.db\n"
                "FLOWRS_AUDIT_LOG=flowrs-data/audit.jsonl\n"
            )
    except FileExistsError:
        raise BadSetting(".env: exists already, and init never overwrites it") from None
    except OSError as error:
        raise BadSetting(f".env: cannot be written: {error.strerror}") from None
    return (
        "Wrote .env, which holds the agent's token.\n"
        f"The person's token, shown only now: {person_token}\n"
        "It can approve anything, so keep it from every model."
    )


def fall_back_on_the_simulated_model() -> None:
    if not config().threads_endpoint and not config().anthropic_api_key:
        os.environ["FLOWRS_THREADS_MODEL"] = SIMULATED
        config.cache_clear()
