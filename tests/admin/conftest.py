import pytest
from django.test import Client

from tests.support.api import REFUND
from tests.support.factories import UserFactory
from tests.support.fake_provider import call


@pytest.fixture
def sign_in(rig):
    def as_user(name, role):
        client = Client()
        client.force_login(UserFactory(username=name, role=role))
        return client

    return as_user


@pytest.fixture
def ada(sign_in):
    return sign_in("ada", "admin")


@pytest.fixture
def auditor(sign_in):
    return sign_in("omar", "auditor")


@pytest.fixture
def open_item(rig, api_client, person, model):
    """Start a thread whose call waits for a person, and return its review item."""

    def start(tool="refund", arguments=REFUND, **fields):
        model.script(call(tool, arguments))
        thread = api_client.start(**fields)
        rig.settle()
        return next(item for item in person.items() if item["thread"] == thread)

    return start
