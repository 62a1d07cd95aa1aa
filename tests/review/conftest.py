import pytest

from tests.support.api import REFUND
from tests.support.fake_provider import call


@pytest.fixture
def item(rig, api_client, person, model):
    """A refund that waits for a person."""
    model.script(call("refund", REFUND))
    api_client.start()
    rig.settle()
    return person.item()
