import fcntl
import logging
import os
import shutil

import pytest
import time_machine
from django.db import connection, transaction
from django.test import Client, TransactionTestCase

from flowrs.core import clock, heap, rates
from flowrs.core.config import Config, config
from journal import wired
from tests import settings
from tests.support import sample_task
from tests.support.api import Api
from tests.support.factories import UserFactory
from tests.support.fake_provider import FakeProvider
from tests.support.rig import Rig
from tests.support.server import Server, flowrs, journal_in
from tests.support.tool_host import ToolHost
from threads.providers.choice import providers
from threads.providers.settings import all_models

pytest_plugins = ["tests.support.mail_server", "tests.support.oidc_provider", "tests.support.rap_fixtures"]


def _settings_now():
    """What `Config()` gives, less its search of every source for every field, which took a tenth of the tests' time."""
    names = {field.validation_alias or name for name, field in Config.model_fields.items()}
    given = {name: os.environ.get(name if name.isupper() else f"FLOWRS_{name.upper()}") for name in names}
    given = {name: value for name, value in given.items() if value}
    return Config.__pydantic_validator__.validate_python(given, self_instance=Config.__new__(Config))


@pytest.fixture
def configure(monkeypatch):
    """Change settings for this test, by their variables' names."""

    def change(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value or ""))
        for field, value in _settings_now():
            if value != getattr(config(), field):
                monkeypatch.setattr(config(), field, value)
        forget_the_models()

    def forget_the_models():
        all_models.cache_clear()
        providers.cache_clear()

    yield change
    forget_the_models()


@pytest.fixture(scope="session", autouse=True)
def _tool_host():
    return ToolHost()


@pytest.fixture
def tool_host(_tool_host):
    """The operator's tools, which are those of tests/support/tools.py until the test changes them."""
    yield _tool_host
    _tool_host.reset()


@pytest.fixture(scope="session", autouse=True)
def _own_state_folder(tmp_path_factory):
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(autouse=True)
def _no_requests_counted(monkeypatch):
    monkeypatch.setattr(rates, "limiter", rates.Limiter())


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
def samples(rig, monkeypatch):
    """The module of the sample kind of task, with that kind wired in and a limit named `two`."""
    monkeypatch.setitem(wired.task_kinds, sample_task.KIND, sample_task.SampleKind())
    monkeypatch.setitem(wired.concurrency_limits, "two", lambda: 2)
    sample_task.started.clear()
    return sample_task


@pytest.fixture
def api_client(rig):
    return Api(settings.AGENT_TOKEN)


@pytest.fixture
def person(rig):
    return Api(settings.PERSON_TOKEN)


@pytest.fixture
def alice(rig):
    """A reviewer's browser, signed in."""
    client = Client()
    client.force_login(UserFactory(username="alice"))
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


@pytest.fixture(scope="session")
def empty_journal(tmp_path_factory):
    """A migrated SQLite file to copy, which saves each real server some seconds."""
    own = tmp_path_factory.getbasetemp()
    path = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "empty" / "journal.db"  # one for all workers
    path.parent.mkdir(exist_ok=True)
    with open(path.with_name("lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            flowrs("migrate", cwd=path.parent, FLOWRS_JOURNAL=str(path)).check_returncode()
    return path


@pytest.fixture
def server(fake, tmp_path, empty_journal):
    """A real server on the strict provider, not yet started."""
    with journal_in(tmp_path) as journal:
        if not settings.POSTGRES:
            shutil.copy(empty_journal, journal)
        server = Server(tmp_path, journal, **fake.env("openai"))
        yield server
        server.stop()
        server.client.close()


def _empty_the_tables(test_case):
    """In place of Django's flush, which spends most of its time on making the permissions again."""
    kept = {"auth_permission", "django_content_type"}
    with transaction.atomic(), connection.cursor() as cursor:
        for table in set(connection.introspection.django_table_names()) - kept:
            cursor.execute(f"DELETE FROM {table}")


TransactionTestCase._fixture_teardown = _empty_the_tables


def pytest_sessionstart():
    heap.freeze()


def pytest_collection_finish():
    """Spare the garbage collector from walking all that has been imported, again and again."""
    heap.freeze()


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture, marker in (("rig", "journal"), ("server", "served"), ("chromium", "browser")):
            if fixture in item.fixturenames:
                item.add_marker(marker)
    yield
    # The browser's tests stay together, since Chromium starts again whenever the module changes. The others with a
    # real server mostly wait, so they are spread among those that compute.
    in_browser = [item for item in items if item.get_closest_marker("browser")]
    rest = [item for item in items if not item.get_closest_marker("browser")]
    served = [item for item in rest if item.get_closest_marker("served")]
    others = [item for item in rest if not item.get_closest_marker("served")]
    step = len(others) // (len(served) + 1) + 1
    spread = [item for at, each in enumerate(served) for item in (each, *others[at * step : (at + 1) * step])]
    items[:] = [*in_browser, *spread, *others[len(served) * step :]]
