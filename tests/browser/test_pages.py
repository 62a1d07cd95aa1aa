import base64
import select
import socket
from contextlib import ExitStack

from playwright.sync_api import expect

from tests.support.api import REFUND
from tests.support.fake_provider import call, say
from tests.support.receiver import Receiver
from tests.support.scenes import SCENES
from tests.support.server import eventually


def test_hostile_model_text_stays_inert(server, sign_in, file):
    page, requested = sign_in(role="admin"), []
    page.on("request", lambda request: requested.append(request.url))
    with Receiver() as outside:
        hostile = (
            f"![x]({outside.url}/a.png) <img src='{outside.url}/b.png' onerror='window.ran=1'> "
            f"[bank.example]({outside.url})"
            "<script>window.ran=1</script> [go](javascript:window.ran=1) </textarea><svg onload='window.ran=1'>"
        )
        item = file(
            call("refund", REFUND | {"order": hostile + "\n" * 500 + "the harmful part"}, text=hostile), hostile
        )
        for address in (
            f"/admin/review/item/{item['id']}/change/",
            "/threads/",
            f"/threads/{item['thread']}",
            "/review/",
        ):
            policy = page.goto(address).headers["content-security-policy"]
            assert "default-src 'none'" in policy
            assert "unsafe" not in policy
            assert page.evaluate("window.ran") is None
            assert page.locator("main img, #content img[onerror], a[href^=javascript]").count() == 0
    expect(page.locator(".prose .host").last).to_have_text("(127.0.0.1)")
    expect(page.locator(".arguments").get_by_text("the harmful part")).to_be_in_viewport()
    assert [url for url in requested if not url.startswith(server.url + "/")] == []


def test_a_threads_page_is_live_and_takes_words(server, fake, sign_in, file):
    page, item = sign_in(), file("refund")
    page.goto(f"/threads/{item['thread']}")
    page.locator(".call summary").click()
    page.locator("#words").fill("A draft")
    server.person.approve()
    expect(page.locator(".call .output")).to_be_visible()
    expect(page.locator("#facts")).to_contain_text("idle")
    fake.script(say("I heard you."))
    page.keyboard.type(", sent.")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#timeline")).to_contain_text("A draft, sent.")
    expect(page.locator("#timeline")).to_contain_text("I heard you.")
    expect(page.locator("#words")).to_have_value("")
    expect(page.locator("#words")).to_be_focused()
    server.person.request("DELETE", f"/api/threads/{item['thread']}")
    expect(page.locator("main")).to_contain_text("may have been erased")


def test_a_socket_gives_nothing_to_another_origin_a_stranger_or_one_who_has_signed_out(server, sign_in, file):
    page = sign_in()
    (session,) = (cookie["value"] for cookie in page.context.cookies() if cookie["name"] == "sessionid")
    with ExitStack() as stack:

        def connect(origin, session):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", server.port), timeout=20))
            client.sendall(
                f"GET /live?on=review HTTP/1.1\r\nHost: 127.0.0.1:{server.port}\r\nUpgrade: websocket\r\n"
                f"Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\nOrigin: {origin}\r\n"
                f"Cookie: sessionid={session}\r\n"
                f"Sec-WebSocket-Key: {base64.b64encode(bytes(16)).decode()}\r\n\r\n".encode()
            )
            return client, client.recv(4096).split()[1]

        refused = [("http://evil.test", session), ("http://127.0.0.1:1", session), ("null", session), (server.url, "")]
        assert {connect(*given)[1] for given in refused} == {b"403"}
        (stays, status), (leaves, _) = connect(server.url, session), connect(server.url, session)
        page.get_by_text("alice").click()
        file("refund")
        assert status == b"101"
        assert stays.recv(9) == b"\x81\x07changed"
        assert leaves.recv(4096)[:9] == b"\x81\x07changed"
        expect(page.locator("#card")).to_be_visible()
        expect(page.locator(".menu summary")).to_be_focused()  # the first card has left the open menu alone
        page.get_by_role("button", name="Sign out").click()
        page.wait_for_url("**/sign-in/")
        earlier = leaves.recv(4096) if select.select([leaves], [], [], 0.5)[0] else b""  # one filing can notify twice
        file("refund")
        assert (earlier.replace(b"\x81\x07changed", b"") or leaves.recv(4096))[
            0
        ] == 0x88  # a close, and no notification


def test_no_page_has_a_serious_fault_of_accessibility_or_scrolls_sideways(server, sign_in, file, axe):
    page = sign_in(role="admin")
    items = [file(scene, subscriptions=["bench"]) for scene in SCENES]
    thread, graph = items[1]["thread"], items[1]["shown"]["graph"]
    server.api_client.event(thread, "bench", {"volts": 3})
    server.person.approve(decided := file("refund"), text="Fine.")
    eventually(server.runs)
    addresses = [
        *(f"/review/{item['id']}" for item in items),
        *(
            "/review/",
            f"/review/{decided['id']}?tab=decided",
            "/review/?q=nothing",
            "/account/",
            "/sign-in/",
            "/nowhere",
        ),
        *("/threads/", "/threads/new", f"/threads/{thread}", "/graphs/", f"/graphs/{graph}"),
        *("/agents/", "/admin/", "/admin/review/item/", "/admin/audit/entry/?q=review", "/admin/auth/user/add/"),
        f"/admin/review/item/{items[0]['id']}/change/",
    ]
    faults = set()
    for address in addresses:
        page.goto(address)
        page.evaluate(axe)
        for width, scheme in ((1280, "light"), (360, "dark")):
            page.set_viewport_size({"width": width, "height": 800})
            page.emulate_media(color_scheme=scheme)
            for found in page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")["violations"]:
                if found["impact"] in ("serious", "critical") or found["id"] == "page-has-heading-one":
                    faults.add((address, scheme, found["id"], found["nodes"][0]["html"][:120]))
            if page.evaluate("document.documentElement.scrollWidth") > width:
                faults.add((address, width, "scrolls sideways"))
    assert faults == set()
