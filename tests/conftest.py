import logging

import pytest
import time_machine
from django.test import Client

from flowrs import clock
from flowrs.actors import SYSTEM
from flowrs.config import Config, config
from review import accounts
from tests import settings
from tests.support.api import Api
from tests.support.fake_provider import FakeProvider
from tests.support.rig import Rig
from tests.support.server import Server, journal_in
from threads.providers.choice import provider

pytest_plugins = ["tests.support.doors"]


@pytest.fixture
def configure(monkeypatch):
    """Change settings for this test, by their variables' names."""

    def change(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value or ""))
        for field, value in Config():
            monkeypatch.setattr(config(), field, value)
        provider.cache_clear()

    yield change
    provider.cache_clear()


@pytest.fixture
def audit_file(configure, tmp_path):
    configure(FLOWRS_AUDIT_LOG=tmp_path / "audit.jsonl")
    return tmp_path / "audit.jsonl"


@pytest.fixture
def bugs():
    """The errors that were logged. A test that expects some must clear them."""
    handler = logging.Handler(logging.ERROR)
    handler.emit = lambda record: logged.append(handler.format(record))
    logged = []
    logging.getLogger().addHandler(handler)
    yield logged
    logging.getLogger().removeHandler(handler)
    assert not logged


@pytest.fixture
def rig(transactional_db, audit_file, bugs, tmp_path, monkeypatch):
    monkeypatch.setenv("TOOL_RUNS", str(tmp_path / "runs.jsonl"))
    with time_machine.travel(clock.now()) as traveller:
        yield Rig(traveller)


@pytest.fixture
def agent(rig):
    return Api(settings.AGENT_TOKEN)


@pytest.fixture
def person(rig):
    return Api(settings.PERSON_TOKEN)


@pytest.fixture
def alice(rig):
    """A reviewer's browser, signed in."""
    client = Client()
    client.force_login(accounts.add("alice", "reviewer", actor=SYSTEM))
    return client


@pytest.fixture
def fake():
    with FakeProvider() as fake:
        yield fake
    assert not fake.violations


@pytest.fixture
def wire():
    """Overridden by parametrizing, where the format matters."""
    return "openai"


@pytest.fixture
def model(fake, wire, configure):
    """The strict provider, as this server's model."""
    configure(**fake.env(wire))
    return fake


@pytest.fixture
def server(fake, tmp_path):
    """A real server on the strict provider, not yet started."""
    with journal_in(tmp_path) as journal:
        server = Server(tmp_path, journal, **fake.env("openai"))
        yield server
        server.stop()
        server.client.close()


def pytest_collection_modifyitems(items):
    for item in items:
        for fixture, marker in (("rig", "journal"), ("server", "served"), ("chromium", "browser")):
            if fixture in item.fixturenames:
                item.add_marker(marker)
