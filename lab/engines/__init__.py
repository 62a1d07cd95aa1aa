"""The lab's heavy work, each part of which runs in a subprocess and knows nothing of Django.

An engine is a module with `run(request) -> Iterator[Message]`. It may yield `{"phase": word}` and `{"chunk": object}`,
and ends with `{"result": object}` or by raising `Fault`. Requests and messages are JSON, with no NaN or infinity.
"""

from typing import Any

Message = dict[str, Any]


class Fault(Exception):
    """An expected failure, worded for the model."""
