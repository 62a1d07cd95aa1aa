"""Threads in a tab, from a file server that knows nothing of flowRS."""

import json
import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from django.core.management import call_command
from playwright.sync_api import expect

from tests.support.api import GRAPH, cutoff, entries, results
from tests.support.fake_provider import call, fail, hang, say
from tests.support.fake_provider.server import KEY, MODEL
from tests.support.server import eventually

ALL_THAT_IS_STORED = """async () => {
  const texts = [JSON.stringify([localStorage, sessionStorage, await indexedDB.databases(), await caches.keys()])];
  const folder = await (await navigator.storage.getDirectory()).getDirectoryHandle("flowrs");
  for await (const file of folder.values()) texts.push(await (await file.getFile()).text());
  return texts.join() + document.cookie + location.href;
}"""
# Presses a button and, the moment that its card goes, says whether another button would take a tap.
NEXT_TAP_LANDS = """button => new Promise((resolve) => {
  const lands = () => getComputedStyle(document.querySelector("#thread-head button")).pointerEvents !== "none";
  new MutationObserver(() => resolve(lands())).observe(document.getElementById("items"), {childList: true});
  button.click();
})"""
LINES_OF_THE_LONGEST_NAME = """cell => {
  const range = document.createRange();
  range.selectNode([...cell.firstChild.childNodes].find((node) => node.data === "cutoff_hz"));
  return range.getClientRects().length;
}"""


@pytest.fixture
def site(tmp_path):
    call_command("export-local", tmp_path / "site/under")
    files = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), files) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/under/"
        server.shutdown()


@pytest.fixture
def browser(chromium):
    context, errors = chromium.new_context(), []
    context.on("weberror", lambda error: errors.append(error.error))
    context.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
    yield context
    assert not errors


def visit(browser, url, status=None):
    page = browser.new_page()
    page.goto(url)
    expect(page.locator("#status")).to_contain_text(status) if status else ready(page)
    return page


def ready(page):
    expect(page.locator("#status")).to_be_hidden(timeout=90_000)


def go(page, section):
    page.get_by_role("navigation").get_by_role("link", name=section).click()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def use(page, kind, **fields):
    go(page, "Model")
    form = page.locator(f"#{kind}")
    form.evaluate("form => form.querySelector('details')?.setAttribute('open', '')")
    for name, value in fields.items():
        form.locator(f"[name={name}]").fill(value)
    form.locator(".primary").click()
    expect(page.locator("#in-use")).to_contain_text("Threads use")
    expect(form).not_to_have_attribute("aria-busy", "true")


def start(page, request="Do the job."):
    go(page, "Graphs")
    page.locator("#pasted").fill(json.dumps(GRAPH))
    press(page, "Import")
    page.get_by_role("link", name="Start a thread").click()
    page.locator("#request").fill(request)
    press(page, "Start")
    page.wait_for_url("**#thread/*")
    return page.url


def confirm(page, label):
    """Open a confirmation, and tap its button twice. The second tap comes once the page has changed."""
    page.locator("#thread-head summary", has_text=label).click()
    button = page.get_by_role("button", name=f"{label} it", exact=True)
    box = button.bounding_box()
    button.click()
    expect(button).to_be_hidden()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def download(page):
    with page.expect_download() as saved:
        press(page, "Download")
    return json.loads(saved.value.path().read_text())


def test_a_thread_outlasts_its_tab_and_only_the_models_requests_leave(browser, site, fake):
    requests = []
    browser.on("request", lambda request: requests.append(f"{request.method} {request.url}"))
    anthropic = {"url": fake.anthropic_url, "key": KEY}
    fake.script(call("graph_run", {"seconds": 0.1}), hang(), call("graph_propose", cutoff(10)), say("All done."))
    first = visit(browser, site)
    thread = start(first)
    expect(first.locator("#waits")).to_contain_text("Waits on the model")
    use(first, "anthropic", **anthropic)
    eventually(lambda: first.wait_for_timeout(20) or fake.hanging)

    page = visit(browser, thread, "another tab")
    page.evaluate("key => sessionStorage.setItem('flowrs-key', JSON.stringify({kind: 'anthropic', key}))", KEY)
    page.reload()  # with a key where release 0.1.0 kept it
    expect(page.locator("#status")).to_contain_text("another tab")
    assert page.evaluate("sessionStorage.length") == 0
    first.close()  # in the middle of a completion
    ready(page)
    assert len(fake.requests) == 2
    assert KEY not in page.evaluate(ALL_THAT_IS_STORED)
    expect(page.locator("#no-model")).to_contain_text("Give the key again")
    use(page, "anthropic", **anthropic)
    page.goto(thread)
    expect(page.locator("#items .diff")).to_contain_text("nodes.smooth.cutoff_hz")
    page.locator("#items textarea").fill("Not yet.")
    page.locator("#say textarea").fill("A draft.")
    page.locator("#items textarea").press("Control+Enter")
    expect(page.locator(".form-notice")).to_contain_text("Nothing is decided")
    page.close()  # in the middle of a wait

    page = visit(browser, thread)
    expect(page.locator("#items textarea")).to_have_value("Not yet.")
    expect(page.locator("#say textarea")).to_have_value("A draft.")
    page.locator("#items textarea").clear()
    press(page, "Approve")
    use(page, "anthropic", **anthropic)
    page.goto(thread)
    expect(page.locator("#timeline")).to_contain_text("All done.")
    ended = download(page)
    assert ended["state"] == "idle"
    assert results(ended)[1:] == ["Approved and applied. The graph is now at version 2."]
    assert ended["spent"]["tokens"] > fake.billed + 8192  # the completion that was cut off is charged in full
    assert KEY not in page.evaluate(ALL_THAT_IS_STORED)
    assert browser.service_workers == []
    assert browser.cookies() == []

    go(page, "Outbound")
    expect(page.locator("#own-files")).to_contain_text("python.zip")
    own = {each for each in requests if each.startswith(f"GET {site}")}
    others = [each for each in requests if each not in own and " blob:" not in each]
    assert page.locator("#requests code").all_inner_texts()[::-1] == others
    assert {each.split()[1].removeprefix(fake.anthropic_url)[:10] for each in others} == {"/v1/models", "/v1/messag"}
    assert len(others) == len(fake.requests) + fake.lookups
    assert set(page.locator("#own-files code").all_inner_texts()) == own

    page.goto(thread)
    page.set_viewport_size({"width": 360, "height": 800})
    fake.script(hang())
    press(page, "Send")
    eventually(lambda: page.wait_for_timeout(20) or fake.hanging == 2)
    go(page, "Outbound")
    expect(page.locator("#requests li").first).to_contain_text("in flight")
    page.goto(thread)
    page.locator("#say textarea").fill("Never sent.")
    confirm(page, "Close")
    expect(page.locator("#thread-head .badge")).to_have_text("closed")
    expect(page.locator(".confirm[open]")).to_have_count(0)
    go(page, "Outbound")
    expect(page.locator("#requests li").first).to_contain_text("aborted")
    page.goto(thread)
    confirm(page, "Delete")
    expect(page.locator("#done")).to_have_text("Deleted the thread.")
    expect(page.locator("#no-thread")).to_be_hidden()
    assert "Never sent." not in page.evaluate(ALL_THAT_IS_STORED)


def test_one_conversation_has_the_same_history_in_a_tab_as_on_a_server(browser, server, fake, site):
    usage = {"input": 900, "output": 20}
    steps = [
        call("graph_read", {}, also=[("graph_check", {})], usage=usage),
        call("graph_run", {"seconds": 0.05}, text="First a run.", usage=usage),
        call("graph_propose", cutoff(-1), usage=usage),
        call("ask_person", {"question": "How low?", "choices": ["10", "5"]}, usage=usage),
        call("sleep", {"seconds": 0.1}, usage=usage),
        call("receive_event__injected", {}, usage=usage),
        call("graph_propose", cutoff(10), usage=usage),
        say("All done.", usage=usage),
    ]
    fake.script(*steps, *steps)
    person = server.start("--no-workers", healthy=False).person
    page = visit(browser, f"{server.url}/local/", "Starting")
    page.reload()  # which the server answers with a 304
    ready(page)
    use(page, "openai", url=fake.openai_url, model=MODEL)
    start(page)
    press(page, "10")
    press(page, "Approve")
    expect(page.locator("#timeline")).to_contain_text("All done.")

    server.restart()
    id = person.start(graph=GRAPH)
    person.decide(eventually(person.items)[0], "answer", text="10")
    person.approve(eventually(person.items)[0])
    on_the_server, in_the_tab = person.until(id, "idle"), download(page)

    def history(thread):
        rows = [{name: value for name, value in row.items() if name != "at"} for row in thread["history"]]
        text = re.sub(r"\b(th|gr|rv|in)-[0-9a-f]{8,}", r"\1", json.dumps(rows))
        for number, each in enumerate(each for row in rows for each in row.get("calls", ())):
            text = text.replace(each["id"], f"call {number}")
        return json.loads(text)

    assert len(entries(in_the_tab, "completion")) == len(steps)
    assert history(in_the_tab) == history(on_the_server)
    assert in_the_tab["spent"] == on_the_server["spent"]


def test_bad_input_gets_a_plain_message_and_every_section_is_accessible(browser, site, fake, axe):
    page = visit(browser, site)
    notice = expect(page.locator(".form-notice"))
    go(page, "Graphs")
    page.locator("#pasted").fill('{"rate_hz": 10, "nodes": {"a": {"kind": "sign"}}}')
    press(page, "Import")
    notice.to_contain_text("sign")
    for count in (1, 2, 3):
        press(page, "Open the example")
        expect(page.locator("#graph-list li")).to_have_count(count)
        page.wait_for_url(f"{site}{page.locator('#graph-list a').last.get_attribute('href')}")
    go(page, "Model")
    for content, cause in ((b"<html>", "not a GGUF"), (b"GGUF" + bytes(range(256)), "cannot be loaded as a model")):
        page.locator("[name=gguf]").set_input_files({"name": "m.gguf", "mimeType": "text/plain", "buffer": content})
        press(page, "Load it")
        notice.to_contain_text(cause)

    hostile = "<img src=x onerror='window.ran=1'>"
    fake.script(fail(401), hang(), call("graph_propose", cutoff(10) | {"reason": hostile}, text=hostile))
    use(page, "openai", url=fake.openai_url, model=MODEL, key=KEY)
    thread = start(page, hostile)
    expect(page.locator("#items")).to_contain_text("Check the key")
    assert not page.get_by_role("button", name="Try again").evaluate(NEXT_TAP_LANDS)
    eventually(lambda: page.wait_for_timeout(20) or fake.hanging)
    page.locator("#say textarea").fill("A draft.")
    go(page, "Model")
    press(page, "Stop using it")
    use(page, "openai", url=fake.openai_url, model=MODEL, window="200,000")
    page.goto(thread)
    expect(page.locator("#say textarea")).to_have_value("A draft.")
    expect(page.locator("#items .lead")).to_have_text(hostile)

    devtools, origin = browser.new_cdp_session(page), site.removesuffix("/under/")
    devtools.send("Storage.overrideQuotaForOrigin", {"origin": origin, "quotaSize": 1})
    page.locator("#say textarea").fill("word " * 150_000)
    press(page, "Send")
    notice.to_contain_text("storage is full")
    devtools.send("Storage.overrideQuotaForOrigin", {"origin": origin})
    assert page.evaluate("window.ran") is None
    assert len(entries(download(page), "words")) == 1
    page.locator("#say textarea").clear()

    go(page, "Threads")
    (chosen,) = page.locator("#graph").select_option(index=2)
    browser.route(f"{fake.openai_url}/**", lambda route: route.abort())  # its server is down
    page.reload()
    ready(page)
    expect(page.locator("#graph")).to_have_value(chosen)
    expect(page.locator("#no-model")).to_contain_text("cannot be reached")
    browser.unroute_all()
    press(page, "Connect again")
    expect(page.locator("#no-model")).to_be_hidden()

    page.evaluate(axe)
    for address in (thread, *(f"{site}#{section}" for section in ("threads", "graphs", "model", "outbound"))):
        page.goto(address)
        expect(page.locator(f"[data-section={address.split('#')[1].split('/')[0]}]")).to_be_visible()
        for width, scheme in ((1280, "light"), (360, "dark")):
            page.set_viewport_size({"width": width, "height": 800})
            page.emulate_media(color_scheme=scheme)
            found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
            assert [each["nodes"][0]["html"] for each in found if each["impact"] in ("serious", "critical")] == []
            assert page.evaluate("document.documentElement.scrollWidth") <= width, address
        page.evaluate("document.documentElement.style.fontSize = '30px'")  # twice the usual size
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, address
        if address == thread:
            assert page.locator(".diff tbody th").evaluate(LINES_OF_THE_LONGEST_NAME) == 1
        page.evaluate("document.documentElement.style.fontSize = ''")


def test_a_page_that_cannot_start_says_why(browser, site, tmp_path):
    (tmp_path / "site/under/parts/pyodide.asm.wasm").unlink()
    visit(browser, site, "pyodide.asm.wasm is missing").close()
    browser.add_init_script("delete Navigator.prototype.storage")
    visit(browser, site, "no private storage")
