import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from django.db import connections
from django.db.utils import ConnectionHandler
from playwright.sync_api import expect, sync_playwright

from flowrs.core import storage
from flowrs.core.actors import SYSTEM
from flowrs.core.config import config
from review import accounts
from tests.support.api import waits
from tests.support.programs import need
from tests.support.scenes import SCENES
from tests.support.server import eventually

expect.set_options(timeout=20_000)


def is_still(thread):
    return thread["state"] not in ("ready", "running") and "tool" not in waits(thread)


@pytest.fixture
def axe():
    """The script of the npm package axe-core."""
    return Path(need(os.environ.get("TEST_AXE"), "TEST_AXE, the path of axe.min.js,")).read_text()


@pytest.fixture(scope="module")
def launched_chromium():
    """Chromium's headless shell if it is installed, since that takes half the processor time of the whole browser."""
    program = need(shutil.which("chromium-headless-shell") or shutil.which("chromium"), "Chromium")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=program, args=quiet)


@pytest.fixture
def chromium(launched_chromium):
    yield launched_chromium
    for context in launched_chromium.contexts:
        context.close()


@pytest.fixture
def add_user(server, django_db_blocker):
    """Add a user to the server's journal and return their sign-in link, without the seconds that a command takes."""

    def add(name, role):
        journal = storage.database(config().model_copy(update={"journal": server.settings["FLOWRS_JOURNAL"]}))
        connections["default"] = ConnectionHandler({"default": journal})["default"]  # for this thread alone
        with django_db_blocker.unblock(), closing(connections["default"]):
            user = accounts.add(name, role, actor=SYSTEM)
            return accounts.new_link(user, actor=SYSTEM)

    # Django refuses queries on the thread that runs Playwright's event loop.
    with ThreadPoolExecutor(1) as thread:
        yield lambda name, role: thread.submit(add, name, role).result()


@pytest.fixture
def sign_in(server, chromium, add_user):
    """A page on the inbox, in a browser of its own. An error in a script, or against the policy, fails the test."""
    server.start()
    errors = []

    def sign_in(name="alice", role="reviewer"):
        page = chromium.new_context(base_url=server.url).new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
        page.goto(add_user(name, role))
        page.get_by_role("button", name="Sign in as").press("Enter")
        page.wait_for_url("**/review/")
        return page

    yield sign_in
    assert not errors


@pytest.fixture
def file(server, fake):
    """File an item, by a scene's name or a model's step, and return it."""

    def file(scene, request="Do the job.", **fields):
        step, usual = SCENES[scene] if isinstance(scene, str) else (scene, {})
        threads = lambda: server.api_client.ok("GET", "/api/threads")["results"]  # noqa: E731
        eventually(lambda: all(map(is_still, threads())))  # or an earlier thread takes the step
        fake.script(step)
        id = server.api_client.start(request, **usual | fields)
        return eventually(lambda: [item for item in server.person.items() if item["thread"] == id])[0]

    return file
