import logging
import traceback

from django.db import InterfaceError, OperationalError

from flowrs.refusals import Refusal


def log_bug(log: logging.Logger, what: str, error: BaseException) -> None:
    """Say where it was raised and not what it said: a message may quote content, which no erasure finds in a log."""
    if isinstance(error, Refusal | OperationalError | InterfaceError):
        log.error("%s: %s", what, error)
    else:
        log.error("%s with %s\n%s", what, type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
