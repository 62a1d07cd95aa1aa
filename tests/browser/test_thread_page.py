from playwright.sync_api import expect

from tests.support.api import GRAPH, entries
from tests.support.fake_provider import drop, midway, say
from tests.support.server import eventually

# Notes each stream, and how often a reply's first word is on the page after each change.
WATCH = """
window.streams = [];
window.EventSource = class extends EventSource { constructor(url) { super(url); streams.push(this); } };
window.counts = [];
new MutationObserver(() => {
  const count = document.querySelector("main")?.textContent.match(/Kettles/g)?.length ?? 0;
  if (count !== counts.at(-1)) counts.push(count);
}).observe(document, { subtree: true, childList: true });
"""
OPEN_STREAMS = "streams.filter((stream) => stream.readyState !== EventSource.CLOSED).length"
SET_HIDDEN = """(value) => {
  Object.defineProperty(document, "hidden", { value, configurable: true });
  document.dispatchEvent(new Event("visibilitychange"));
}"""


def send(page, words):
    page.locator("#words").fill(words)
    page.keyboard.press("Control+Enter")


def release(fake):
    eventually(lambda: fake.hanging)
    fake.release()


def test_a_threads_page_streams_replies_loses_no_words_and_rests_once_deleted(server, fake, sign_in):
    page = sign_in()
    page.add_init_script(WATCH)
    writing, words = page.locator("#writing"), page.locator("#words")

    graph = server.api_client.ok("POST", "/api/graphs", {"document": GRAPH})["id"]
    page.goto("/threads/new")
    page.get_by_label("Graph").select_option(graph)
    page.goto("/threads/")
    page.goto("/threads/new")
    expect(page.get_by_label("Graph")).to_have_value(graph)

    fake.script(say("A line.\n\n" * 60))
    id = server.api_client.start()
    eventually(lambda: server.api_client.thread(id)["state"] == "idle")
    page.goto(f"/threads/{id}")
    assert page.evaluate("streams.length") == 0

    fake.script(midway(say("Kettles <b>boil</b> water, and the rest of this comes later on.")))
    held = []
    page.route("**/say", lambda route: held.append(route), times=1)
    send(page, "What boils?")
    eventually(lambda: page.title() and held)  # Playwright runs a route's handler only during one of its own calls
    page.keyboard.type(" And then")
    held[0].continue_()
    expect(words).to_have_value("And then")
    expect(page.locator("#timeline").get_by_text("What boils?")).to_be_in_viewport()
    expect(writing).to_contain_text("Kettles <b>boil</b>")
    expect(writing).to_be_in_viewport()

    page.evaluate(SET_HIDDEN, True)
    assert page.evaluate(OPEN_STREAMS) == 0
    page.evaluate(SET_HIDDEN, False)
    expect(writing).to_contain_text("Kettles")
    page.evaluate("counts.splice(0, counts.length - 1)")
    release(fake)
    expect(page.locator("#timeline")).to_contain_text("later on.")
    expect(page.locator("#facts")).to_contain_text("idle")
    assert page.evaluate("counts") == [1]
    assert page.evaluate(OPEN_STREAMS) == 0

    fake.script(midway(drop()), midway(say("Ovens do, at the second attempt.")))
    page.route("**/say", lambda route: (route.fetch(), route.abort()), times=1)
    send(page, "This answer is lost.")
    expect(writing).to_contain_text("This rep")
    release(fake)
    expect(writing).to_contain_text("Ovens")
    expect(page.locator("main")).not_to_contain_text("This rep")
    send(page, "Other words.")
    expect(words).to_have_value("")
    expect(writing).to_contain_text("Ovens")
    release(fake)
    eventually(lambda: server.api_client.thread(id)["state"] == "idle")
    sent = [entry["text"] for entry in entries(server.api_client.thread(id), "words")]
    assert sent[1:] == ["What boils?", "This answer is lost.", "Other words."]

    server.person.request("DELETE", f"/api/threads/{id}")
    expect(page.locator("h1")).to_have_text("This thread is gone")
    fetched = []
    page.on("request", lambda request: fetched.append(request.url) if id in request.url else None)
    page.wait_for_timeout(1000)  # more than two pauses between live updates
    assert fetched == []
