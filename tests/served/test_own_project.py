"""A shop's own Django project, in its own virtual environment, gives the server a gated tool."""

import shutil
import sqlite3
import subprocess
import sys
import venv
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.api import results
from tests.support.fake_provider import call
from tests.support.server import ROOT, clean_environment, eventually

pytestmark = pytest.mark.slow  # it installs packages

ADD_A_CUSTOMER = (
    "from django.contrib.auth.models import User; User.objects.create(username='kim', email='kim@a.example')"
)


@pytest.fixture
def shop(server):
    """The project, in the server's folder, with only Django and the SDK installed."""
    shutil.copytree(Path(__file__).parent / "shop_project", server.folder, dirs_exist_ok=True)
    venv.create(server.folder / "venv")

    def python(*arguments):
        command = [server.folder / "venv/bin/python", *arguments]
        subprocess.run(command, cwd=server.folder, env=clean_environment(PYTHONPATH=""), check=True)

    def install(package):
        pip = [sys.executable, "-m", "pip", "--python", server.folder / "venv/bin/python"]
        command = [*pip, "install", "-q", "--no-compile", "-c", ROOT / "constraints.txt", package]
        subprocess.run(command, env=clean_environment(PYTHONPATH=""), check=True)

    install(ROOT / "sdk")
    python("-c", "import flowrs_sdk, importlib.util as found; assert not found.find_spec('django')")
    install("django")
    python("-m", "django", "migrate", "--run-syncdb", "--settings", "shop.settings")
    python("-m", "django", "shell", "-c", ADD_A_CUSTOMER, "--settings", "shop.settings")
    (server.folder / ".env").write_text("PAYMENTS_KEY=sk_test_1234\nFLOWRS_TOOLS_PYTHON=venv/bin/python\n")
    server.settings |= {"FLOWRS_TOOLS": "shop.tools", "PYTHONPATH": ""}
    return server.folder / "shop.db"


def test_its_refund_runs_once_after_approval_through_a_kill(shop, server, fake):
    server.run("user", "add", "reviewer").check_returncode()
    fake.script(call("refund", {"customer": "reviewer", "cents": 1}), call("refund", {"customer": "kim", "cents": 250}))
    id = server.start().api_client.start()
    (item,) = eventually(server.person.items)
    server.restart()
    server.person.approve(item)
    refused, paid = results(server.api_client.until(id, "idle"))
    assert "there is no such customer" in refused
    assert paid == "Refunded 250 to kim@a.example."
    server.restart()
    server.api_client.until(server.api_client.start(), "idle")
    with closing(sqlite3.connect(shop)) as database:
        rows = database.execute("SELECT cents, paid_with, approved_by FROM audit_refund").fetchall()
    assert rows == [(250, "sk_test_1234", "person")]
