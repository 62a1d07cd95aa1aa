"""A real server with a fake provider, a RAP runtime and a webhook receiver, set up alike for both releases."""

import re
import shutil
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.support.fake_provider import FakeProvider
from tests.support.receiver import Receiver
from tests.support.runtime import Runtime
from tests.support.server import Server, journal_in

WEBHOOK_SECRET = "whsec_b25seSB0aGUgdGVzdHMgc2lnbiB3aXRoIHRoaXM="


@dataclass
class Deployment:
    server: Server
    provider: FakeProvider
    runtime: Runtime
    webhook: Receiver

    @property
    def journal(self):
        return self.server.settings["FLOWRS_JOURNAL"]

    @property
    def audit_file(self):
        return Path(self.server.settings["FLOWRS_AUDIT_LOG"])

    @property
    def origins(self):
        """The receivers' origins, whose ports differ from run to run."""
        return {"callbacks": self.runtime.receiver.origin, "webhook": self.webhook.origin}

    def tasks(self):
        return self.server.person.ok("GET", "/api/tasks?limit=200")["results"]

    def sign_in_link(self, name):
        """Return the path of a link that signs the user in. A user who does not exist is added as a reviewer."""
        added = self.server.run("user", "add", name)
        assert added.returncode == 0, added.stderr
        return re.search(r"/sign-in/\S+", added.stdout)[0]

    def approve_as(self, name, item):
        """Approve through the inbox's form, since a token names nobody and so cannot be one of two people."""
        link = self.sign_in_link(name)
        with httpx.Client(base_url=self.server.url, timeout=30, trust_env=False) as browser:
            browser.get(link)
            for path, fields in ((link, {}), (f"/review/{item}/decide", {"decision": "approve"})):
                response = browser.post(path, data={"csrfmiddlewaretoken": browser.cookies["csrftoken"], **fields})
                assert response.is_redirect, response.text


@contextmanager
def deployment_in(folder, **settings):
    """Yield a deployment whose server has not started, with an empty journal on the database in TEST_JOURNAL."""
    # A copy, since a release's own `tests` package would hide this one.
    shutil.copy(Path(__file__).with_name("tools.py"), folder / "upgrade_tools.py")
    with FakeProvider() as provider, Receiver() as callbacks, Receiver() as webhook, journal_in(folder) as journal:
        server = Server(
            folder,
            journal,
            # In this format the provider signs each reply, and refuses a prompt whose earlier part has changed.
            **provider.env("anthropic"),
            FLOWRS_TOOLS="upgrade_tools",
            FLOWRS_PUBLIC_URL="http://flowrs.example",
            FLOWRS_MCP_HTTP_PROFILE="full",
            FLOWRS_RAP_CALLBACK_ORIGINS=callbacks.origin,
            FLOWRS_WEBHOOK_URL=webhook.url,
            FLOWRS_WEBHOOK_SECRET=WEBHOOK_SECRET,
            **settings,
        )
        with closing(server.client):
            try:
                yield Deployment(server, provider, Runtime(server.api_client, callbacks), webhook)
            finally:
                server.stop()
