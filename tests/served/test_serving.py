import os
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import results
from tests.support.fake_provider import call, hang, say
from tests.support.server import eventually


@pytest.mark.slow
def test_two_hundred_hanging_completions_hold_up_no_other_thread(server, fake):
    fake.respond = lambda seen: hang() if "slow" in seen.text else say("Quick.")
    api_client = server.start().api_client
    slow = [api_client.start("slow") for _ in range(200)]
    eventually(lambda: fake.hanging == 200)
    fake.script(call("lookup", {"query": "a"}))
    assert results(api_client.until(api_client.start(), "idle")) == ["Found a."]
    assert fake.hanging == 200
    fake.release()
    assert {api_client.until(id, "idle")["reply"] for id in slow} == {"Done."}


@pytest.mark.slow
def test_a_hundred_long_polls_hold_no_handler_and_wake_on_an_entry(server):
    api_client = server.start().api_client
    id = api_client.start()
    api_client.until(id, "idle")
    assert api_client.ok("GET", f"/api/threads/{id}?after=2&wait=1")["history"] == []
    with ThreadPoolExecutor(100) as pool:
        polls = [pool.submit(api_client.ok, "GET", f"/api/threads/{id}?after=2&wait=60") for _ in range(100)]
        eventually(lambda: len(server.process.net_connections("tcp")) > 100)
        api_client.until(api_client.start(), "idle")
        assert not any(poll.done() for poll in polls)
        api_client.say(id, "More.")
        assert {poll.result()["history"][0]["text"] for poll in polls} == {"More."}


@pytest.mark.slow
def test_bodies_are_bounded_however_they_are_sent(server):
    server.settings["FLOWRS_RATE_AGENT_MAX_BODY_BYTES"] = "10000"
    api_client = server.start().api_client
    assert api_client.send("POST", "/api/threads", iter([b'{"request":', b'"chunked"}'])).status_code == 201
    for body in (b" " * 10_001, b" " * 5_000_000, iter([b" " * 4000] * 3)):
        refused = api_client.send("POST", "/api/threads", body)
        assert refused.status_code == 413
        assert "FLOWRS_RATE_AGENT_MAX_BODY_BYTES" in refused.json()["detail"]
    with socket.create_connection(("127.0.0.1", server.port), timeout=10) as client:
        client.sendall(b"POST /api/threads HTTP/1.1\r\nHost: localhost\r\nContent-Length: 200000000\r\n\r\n")
        assert client.recv(100).startswith(b"HTTP/1.1 413")
    assert len(api_client.ok("GET", "/api/threads")["results"]) == 1
    assert "Traceback" not in server.log


@pytest.mark.slow
def test_serve_says_what_is_missing_and_refuses_a_port_in_use(server):
    assert "flowrs user add" in eventually(lambda: server.start().log)
    assert f"{server.url}/sign-in/" in server.run("user", "add", "alice").stdout
    second = server.run("serve", "--port", str(server.port))
    assert second.returncode == 1
    assert "--port" in second.stderr


@pytest.mark.slow
def test_with_no_settings_the_server_refuses_and_keeps_nothing(server):
    server.settings = {}
    before = set(server.folder.iterdir())
    server.start(healthy=False)
    assert server.api_client.post("/api/threads", {"request": "x"}).status_code == 401
    assert "FLOWRS_JOURNAL" in server.client.get("/review/").text
    assert set(server.folder.iterdir()) - before == {server.folder / "server.log"}


@pytest.mark.slow
def test_the_demo_goes_from_an_empty_folder_to_a_refund_and_an_applied_proposal(server):
    server.settings = {}
    if installed := os.environ.get("TEST_INSTALLED"):  # by .ci/wheel
        server.program, server.settings = [installed], {"PYTHONPATH": ""}
    server.start(command="demo")
    link = eventually(lambda: re.search(r"http\S+/sign-in/\S+", server.log))[0]
    browser = server.client

    def submit(path, **fields):
        form = {"csrfmiddlewaretoken": browser.cookies["csrftoken"], **fields}
        return browser.post(path, data=form, follow_redirects=True)

    browser.get(link)
    inbox = submit(link).text
    assert "C-1042" in inbox
    assert "Please refund the 49 euros" in inbox
    assert "Simulated model" in inbox
    admin = browser.get("/admin/").text
    assert admin.count('<nav class="lists"') == 1
    for page in (inbox, admin):
        assets = re.findall(r'"(/static/\S+)"', page)
        assert {browser.get(each).status_code for each in assets} == {200}

    def approve_the_open_card(page):
        """Return the card's thread, once it has replied."""
        path = "/api" + re.search(r'href="(/threads/th-\w+)"', page)[1]
        submit(re.search(r'action="(\S+/decide)"', page)[1], decision="approve")
        return eventually(lambda: (thread := browser.get(path).json())["state"] == "idle" and thread)

    reply = approve_the_open_card(inbox)["reply"]
    assert reply == "(Simulated model) Refunded 49 euros on order A-17, approved by demo."
    inbox = browser.get("/review/").text
    assert "cutoff_hz" in inbox
    thread = approve_the_open_card(inbox)
    assert "version 2" in thread["reply"]
    assert browser.get(f"/api/graphs/{thread['graph']}").json()["document"]["nodes"]["smooth"]["cutoff_hz"] == 20


@pytest.mark.slow
def test_the_demo_adds_its_shop_to_the_operators_tools_and_serve_does_not(server):
    def offered():
        return server.api_client.post("/api/threads", {"request": "Hello.", "tools": ["?"]}).json()["detail"]

    (server.folder / ".env").write_text(f"FLOWRS_TOOLS={server.settings.pop('FLOWRS_TOOLS')}\n")
    server.start(command="demo")
    (item, *_) = eventually(lambda: [item for item in server.person.items() if item["tool"] == "demo_refund"])
    assert " refund," in offered()
    assert " demo_refund," in offered()

    server.restart()
    assert " refund," in offered()
    assert "demo_" not in offered()
    assert "stale" in server.person.decide(item).json()["detail"]
