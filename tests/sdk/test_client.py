"""The SDK's client, where no server answers."""

import socket

import pytest

from flowrs_sdk import Client, Unreachable


def test_a_wrong_address_is_logged_once_while_the_request_is_retried(caplog):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        with Client(url, "token", retry_s=2) as client, pytest.raises(Unreachable):
            client.ask("refund", {}, key="one")
    (warning,) = caplog.messages
    assert warning.startswith(f"flowRS at {url} does not answer")
