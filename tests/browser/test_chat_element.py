"""The chat element, on a shop's page of another origin."""

import io
import json
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.api import entries
from tests.support.fake_provider import call, drop, midway, say
from tests.support.server import ROOT, eventually

HOSTILE = "Sorry! <img src=/a.png onerror=alert(1)> ![a](/b.png)"
POLICY = "default-src 'none'; script-src {0}; connect-src {0}; require-trusted-types-for 'script'; trusted-types 'none'"
PAGE = """<!doctype html><html lang="en"><title>Shop</title><meta name="color-scheme" content="light dark">
<script src="{}/static/flowrs/chat.js" defer></script>
<main><h1>Shop</h1><flowrs-chat thread="{}" ticket="{}" text-send="Senden"></flowrs-chat></main>"""
WATCH = """
window.problems = [];
addEventListener("flowrs-problem", (event) => problems.push(event.detail.reason));
addEventListener("flowrs-expired", () => window.expiries = (window.expiries ?? 0) + 1);
addEventListener("securitypolicyviolation", (event) => { throw new Error(event.violatedDirective); });
"""


class Wire:
    """A TCP relay in front of the server, which records every byte that the browser gets from it."""

    def __init__(self, port):
        self.listener, self.port = socket.create_server(("127.0.0.1", 0)), port
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        self.sent, self.received = [], []
        self.answers_to_lose = 0  # of those that accept a message
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                browser = self.listener.accept()[0]
                try:
                    server = socket.create_connection(("127.0.0.1", self.port))
                except OSError:
                    browser.close()
                    continue
                for source, sink, records in ((browser, server, self.sent), (server, browser, self.received)):
                    records.append(record := bytearray())
                    threading.Thread(target=self._copy, args=[source, sink, record], daemon=True).start()

    def _copy(self, source, sink, record):
        with source:
            with suppress(OSError):
                while data := source.recv(65536):
                    record += data
                    if data.startswith(b"HTTP/1.1 202") and self.answers_to_lose:
                        self.answers_to_lose -= 1
                        break
                    sink.sendall(data)
            with suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)

    def close(self):
        with self.listener, suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)


@contextmanager
def site(answer):
    """A server whose function gives each request's status, headers and body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = answer(self)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body.encode())

        do_HEAD = do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


class Chat:
    def __init__(self, chromium, url):
        self.page, self.errors = chromium.new_context(viewport={"width": 360, "height": 680}).new_page(), []
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.add_init_script(WATCH)
        self.page.goto(url)
        self.input = self.page.get_by_role("textbox")
        self.texts = self.page.locator("[part~=message]:not([part~=draft]) [part=text]")
        self.spoken = self.page.locator("[aria-live=polite]")

    def part(self, name):
        return self.page.locator(f"[part~={name}]")

    def say(self, text):
        self.input.fill(text)
        self.input.press("Enter")

    def attach(self, name, media_type, content):
        self.page.locator("[type=file]").set_input_files({"name": name, "mimeType": media_type, "buffer": content})

    def faults(self, axe):
        self.page.evaluate(axe)
        found = []
        for scheme in ("light", "dark"):
            self.page.emulate_media(color_scheme=scheme)
            found += self.page.evaluate("axe.run({preload: false})")["violations"]
        return [(each["id"], each["nodes"][0]["html"]) for each in found]


@pytest.fixture
def wire(server):
    yield (wire := Wire(server.port))
    wire.close()


def test_a_customer_is_refunded_across_a_restart_and_learns_nothing_of_the_staff(server, fake, wire, chromium, axe):
    def shop(request):
        headers = {"Content-Type": "text/html", "Content-Security-Policy": POLICY.format(wire.url)}
        return 200, headers, PAGE.format(wire.url, id, ticket())

    def ticket():
        return server.api_client.ok("POST", f"/api/threads/{id}/tickets")["ticket"]

    with site(shop) as listed, site(shop) as unlisted:
        server.settings["FLOWRS_CHAT_ORIGINS"] = listed
        server.start()
        link = server.run("user", "add", "zelda", "--role", "reviewer").stdout.split()[-1]
        fake.script(midway(drop()), midway(say(HOSTILE)))
        secrets = {"instructions": "SECRET rules", "title": "SECRET title", "metadata": {"a": "SECRET"}}
        id = server.api_client.start("My kettle leaks.", tools=["refund"], **secrets)
        chat = Chat(chromium, listed)

        # A completion fails midway.
        expect(chat.part("draft")).to_have_text("This rep")
        fake.release()
        expect(chat.part("draft")).to_have_text(HOSTILE[: len(HOSTILE) // 2])
        assert chat.spoken.text_content() == ""
        fake.release()
        expect(chat.spoken).to_have_text(f"Assistant: {HOSTILE}")
        expect(chat.texts).to_have_text(said := ["My kettle leaks.", HOSTILE])
        expect(chat.part("log")).not_to_contain_text("This rep")
        expect(chat.page.locator("img, a")).to_have_count(0)
        thread = server.api_client.thread(id)
        assert thread["spent"]["tokens"] >= fake.billed
        assert thread["spent"]["tokens"] > entries(thread, "completion")[0]["cost"]["tokens"]

        # Files that are refused come back, with the words.
        for content, problem in ((b"no picture", "A file was refused"), (b"x" * 4 * 2**20, "too large")):
            chat.attach("bad.png", "image/png", content)
            chat.say("Refund it, please.")
            expect(chat.part("problem")).to_contain_text(problem)
            expect(chat.input).to_have_value("Refund it, please.")
            chat.page.get_by_role("button", name="Remove bad.png").click()

        # The answers to a message are lost, and the refund waits for a person.
        fake.script(call("refund", {"order": "SECRET-17", "cents": 9900}, text="One moment."))
        Image.new("RGB", (400, 200), "teal").save(picture := io.BytesIO(), "PNG")
        chat.attach("kettle.png", "image/png", picture.getvalue())
        wire.answers_to_lose = 2
        chat.page.get_by_role("button", name="Senden").click()
        expect(chat.part("status")).to_contain_text("Waiting for a colleague")
        expect(chat.texts).to_have_text(said := [*said, "Refund it, please.", "One moment."])
        expect(chat.part("image")).to_be_visible()
        eventually(lambda: b'"duplicate":true' in b"".join(wire.received).replace(b" ", b""))
        assert chat.faults(axe) == []

        # The customer writes while the server is away.
        fake.respond = lambda seen: say("Your money is on its way." if "Refunded 9900" in str(seen) else "Still here.")
        server.stop()
        expect(chat.part("problem")).to_contain_text("No connection")
        chat.say("Hello?")
        expect(chat.part("pending")).to_contain_text("Hello?")
        server.start(healthy=False)
        expect(chat.part("pending")).to_have_count(0)
        staff = chromium.new_context().new_page()
        staff.goto(link)
        staff.get_by_role("button", name="Sign in as").press("Enter")
        staff.wait_for_url("**/review/")
        csrf = next(each["value"] for each in staff.context.cookies() if each["name"] == "csrftoken")
        decision = {"decision": "approve", "text": "SECRET note"}
        decide = f"{server.url}/api/review/{server.person.item()['id']}/decide"
        assert staff.request.post(decide, data=decision, headers={"X-CSRFToken": csrf}).ok
        expect(chat.texts.last).to_have_text("Your money is on its way.")
        expect(chat.part("status")).to_be_empty()
        assert [run["approved_by"] for run in server.runs()] == ["zelda"]

        # A reload has the history and what was typed, and reads nothing out.
        server.api_client.until(id, "idle")
        chat.input.fill("Thank")
        chat.page.reload()
        history = server.api_client.thread(id)["history"]
        said = [each["text"] for each in history if each["kind"] in ("words", "completion")]
        assert said.count("Hello?") == said.count("Refund it, please.") == 1
        expect(chat.texts).to_have_text(said)
        expect(chat.texts.last).to_be_in_viewport()
        expect(chat.input).to_have_value("Thank")
        assert chat.spoken.text_content() == ""
        with chat.page.expect_download() as download:
            chat.page.get_by_role("button", name="kettle.png").click()
        assert download.value.path().read_bytes() == picture.getvalue()

        # The ticket ends, and the page sets another.
        server.api_client.request("DELETE", f"/api/threads/{id}/tickets")
        chat.say("Thanks.")
        expect(chat.part("problem")).to_contain_text("expired")
        chat.page.locator("flowrs-chat").evaluate("(chat, ticket) => chat.ticket = ticket", last_ticket := ticket())
        expect(chat.texts).to_have_text([*said, "Thanks.", "Your money is on its way."])
        expect(chat.part("problem")).to_be_empty()
        assert chat.page.evaluate("expiries") == 1

        server.api_client.close(id)
        expect(chat.part("status")).to_have_text("This conversation is closed.")
        expect(chat.part("send")).to_be_disabled()
        expect(Chat(chromium, unlisted).part("problem")).to_contain_text("not set up for this website")

    assert chat.errors == []
    received, kept = b"".join(wire.received).decode("latin-1"), json.dumps(server.api_client.thread(id))
    assert "event: delta" in received
    assert "Your money is on its way." in received
    for secret in ("SECRET", "zelda", '"refund"', "Refunded 9900", '"calls"', '"cost"', '"rv-'):
        assert secret in kept
        assert secret not in received
    assert f"Bearer {last_ticket}".encode() in b"".join(wire.sent)
    assert not [line for line in b"".join(wire.sent).split(b"\r\n") if b" HTTP/1" in line and b"ticket" in line]


@pytest.fixture
def stand_in(chromium):
    """The element against a server that answers each message with the next of `statuses`, and then with 202."""

    def answer(request):
        if request.path.endswith("chat.js"):
            return 200, {"Content-Type": "text/javascript"}, (ROOT / "flowrs/static/flowrs/chat.js").read_text()
        if "/events" in request.path:
            return 200, {}, 'event: state\ndata: {"state": "idle", "waiting_on": [], "answered": true}\n\n'
        if request.command == "POST":
            chat.posted.append(json.loads(request.rfile.read(int(request.headers["Content-Length"]))))
            status = chat.statuses.pop(0) if chat.statuses else 202
            return status, {"Retry-After": "1"}, '{"detail": "This thread is closed."}' if status == 409 else "{}"
        return 200, {"Content-Type": "text/html"}, PAGE.format("", "th-1", "ticket")

    with site(answer) as url:
        chat = Chat(chromium, url)
        chat.posted, chat.statuses = [], []
        yield chat
        assert chat.errors == []


def test_a_message_past_the_rate_keeps_its_id_and_its_place_through_a_reload(stand_in):
    stand_in.statuses += [429] * 100
    stand_in.say("One.")
    stand_in.say("Two.")
    expect(stand_in.part("problem")).to_contain_text("too much at once")
    stand_in.page.reload()
    expect(stand_in.part("pending")).to_have_count(2)
    stand_in.statuses.clear()
    expect(stand_in.part("pending")).to_have_count(0)
    assert list({each["id"]: each["text"] for each in stand_in.posted}.values()) == ["One.", "Two."]


def test_enter_sends_nothing_while_a_word_is_composed_or_with_shift(stand_in):
    stand_in.input.fill("にほん")
    stand_in.input.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    stand_in.input.dispatch_event("keydown", {"key": "Enter", "keyCode": 229})
    stand_in.input.press("Shift+Enter")
    expect(stand_in.input).to_have_value("にほん\n")
    stand_in.input.press("Enter")
    assert eventually(lambda: stand_in.posted)[0]["text"] == "にほん"


def test_a_message_to_a_thread_that_has_just_closed_goes_back_into_the_box(stand_in):
    stand_in.statuses.append(409)
    stand_in.say("Wait!")
    expect(stand_in.part("problem")).to_contain_text("closed")
    expect(stand_in.input).to_have_value("Wait!")


def test_a_page_styles_it_by_properties_and_parts(stand_in):
    stand_in.page.add_style_tag(content="body { --flowrs-accent: #010203 } ::part(send) { width: 77px }")
    expect(stand_in.part("send")).to_have_css("background-color", "rgb(1, 2, 3)")
    expect(stand_in.part("send")).to_have_css("width", "77px")
