"""Fixtures for calling tools over RAP."""

import json

import pytest

from tests.support.api import GRAPH
from tests.support.receiver import Receiver
from tests.support.runtime import Runtime


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def runtime(api_client, receiver, configure):
    configure(FLOWRS_RAP_CALLBACK_ORIGINS=receiver.origin, FLOWRS_PUBLIC_URL="https://flowrs.example")
    return Runtime(api_client, receiver)


@pytest.fixture
def ask(rig, runtime):
    """Invoke, let everything run, and return the result's text."""

    def ask(operation, arguments=None, **fields):
        id = runtime.invoke(operation, arguments, **fields)
        rig.settle()
        return runtime.text(id)

    return ask


@pytest.fixture
def workspace(ask):
    return {"workspace": json.loads(ask("workspace_open", {"graph": GRAPH}))["workspace"]}
