import json

import pytest


@pytest.fixture
def read(ask):
    """Invoke, and return the result as JSON."""

    def read(operation, arguments=None, **fields):
        text = ask(operation, arguments, **fields)
        assert not text.startswith("Error: "), text
        return json.loads(text)

    return read
