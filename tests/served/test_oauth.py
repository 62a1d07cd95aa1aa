"""A real server in front of an MCP server that needs OAuth."""

import re
import time

import httpx
import pytest

from tests.served.test_tool_servers import use
from tests.support.api import results
from tests.support.fake_provider import call
from tests.support.oauth_server import OAuthServer
from tests.support.server import eventually


@pytest.mark.slow
def test_a_gated_call_runs_once_past_a_tokens_expiry_and_a_restart(server, fake):
    with OAuthServer() as hosted, httpx.Client(base_url=server.url, trust_env=False, timeout=60) as browser:
        hosted.provider.lifetime_s = 2
        use(server, mcpServers={"notes": {"url": hosted.url}})
        server.settings["FLOWRS_LOG_LEVEL"] = "debug"
        server.start()
        eventually(lambda: "notes: waits for a person to sign in" in server.log)

        def post(path):
            return browser.post(path, data={"csrfmiddlewaretoken": browser.cookies["csrftoken"]})

        link = re.search(r"/sign-in/\S+", server.run("user", "add", "ann").stdout)[0]
        browser.get(link)
        post(link)
        provider = post(f"/review/{server.person.item()['id']}/sign-in").headers["refresh"].removeprefix("0; url=")
        assert "Signed in to notes." in browser.get(provider, follow_redirects=True).text

        fake.script(call("notes__note", {"text": "a"}))
        id = server.api_client.start()
        (item,) = eventually(server.person.items, 60)
        server.stop()
        eventually(lambda: all(token.expires_at < time.time() for token in hosted.provider.access.values()))
        hosted.provider.lifetime_s, hosted.provider.refreshes = 3600, 0
        server.start(healthy=False)
        assert hosted.notes == []
        server.person.approve(item)
        assert results(server.api_client.until(id, "idle", 60)) == ["Noted a."]
        assert hosted.notes == ["a"]
        assert hosted.provider.refreshes == 1
        assert server.person.items() == []
        server.stop()
        written = b"".join(path.read_bytes() for path in server.folder.iterdir() if path.is_file())
        assert [secret for secret in hosted.provider.secrets if secret.encode() in written] == []
