import json
import re

from playwright.sync_api import expect

from tests.support.api import GRAPH, REFUND, entries
from tests.support.server import eventually

APPROVE = "#card button[value=approve]"
APPROVE_KEY = "Control+Shift+Enter"
UNREAD_MS = 400  # a card that has only just appeared takes no decision


def at(page, item):
    expect(page.locator("#card")).to_have_attribute("data-draft", item["id"])
    page.wait_for_timeout(UNREAD_MS)


def keys(page, *steps):
    """A step in a list is typed, and any other is a key."""
    for step in steps:
        page.keyboard.type(step[0]) if isinstance(step, list) else page.keyboard.press(step)


def decision(server, item):
    return server.person.ok("GET", f"/api/review/{item['id']}")["decision"]


def test_items_appear_with_no_reload_and_disturb_nothing(server, sign_in, file):
    page = sign_in()
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    page.evaluate("window.sameDocument = true")
    first = file("proposal")
    at(page, first)
    keys(page, "n", ["Half a thou"])
    places = lambda: [page.locator(part).first.bounding_box() for part in (".row", APPROVE, "#id_text")]  # noqa: E731
    before = places()

    file("question")
    expect(page.locator(".row")).to_have_count(2)
    expect(page.locator("#count")).to_have_text("2")
    assert places() == before
    server.person.ok("PUT", f"/api/graphs/{first['shown']['graph']}", {"document": GRAPH | {"name": "b"}, "version": 1})
    expect(page.locator("#status")).to_contain_text("Stale")
    keys(page, ["ght"])
    expect(page.locator("#id_text")).to_have_value("Half a thought")
    assert places() == before

    server.restart()
    file("refund")  # perhaps before the page has its socket again
    expect(page.locator(".row")).to_have_count(3)
    assert page.evaluate("window.sameDocument")


def test_two_reviewers_race(server, sign_in, file):
    pages = [sign_in("alice"), sign_in("bob")]
    item, other = file("refund"), file("refund")
    for page in pages:
        at(page, item)
    # Bob's page gets no update meanwhile, as when both click in the same instant.
    pages[1].route(re.compile(f"/review/{item['id']}$"), lambda route: route.abort())
    keys(pages[1], "r", ["Not this one."])
    keys(pages[0], APPROVE_KEY)
    at(pages[0], other)
    keys(pages[1], "Control+Enter")
    expect(pages[1].locator("#status")).to_contain_text("already approved by alice")
    expect(pages[1].locator("#id_text")).to_have_value("Not this one.")

    server.person.decide(other, "reject")
    expect(pages[0].locator("#status")).to_contain_text("Rejected by person")
    expect(pages[0].locator(APPROVE)).to_be_disabled()
    assert len(eventually(server.runs)) == 1


def test_the_inbox_is_cleared_by_keyboard(server, sign_in, file):
    page = sign_in()
    scenes = ["refund", "refund", "proposal", "question", "question", "budget", "trouble", "refund", "refund", "refund"]
    noted, edited, rejected, chosen, answered, budget, trouble, held, *batch = items = [file(scene) for scene in scenes]
    expect(page.locator(".row")).to_have_count(len(items))
    keys(page, "j")
    at(page, edited)
    keys(page, "k")
    at(page, noted)
    keys(page, "w", ["Only words."], "Control+Enter")
    expect(page.locator("#toasts")).to_contain_text("Nothing is decided")
    at(page, noted)
    keys(page, "n", ["A note."], APPROVE_KEY)
    at(page, edited)
    keys(page, "e", "Control+a", ['{"order": "A-17", "cents": "few"}'], APPROVE_KEY)
    expect(page.locator("#id_arguments_error")).to_contain_text("cents")
    expect(page.locator("#id_arguments")).to_have_value('{"order": "A-17", "cents": "few"}')
    expect(page.locator(APPROVE)).to_contain_text("as edited", use_inner_text=True)
    at(page, edited)
    keys(page, "Control+a", [json.dumps(REFUND | {"cents": 100})], APPROVE_KEY)
    at(page, rejected)
    keys(page, "r", ["Too slow."], "Control+Enter")
    at(page, chosen)
    keys(page, "2", APPROVE_KEY)
    at(page, answered)
    keys(page, "a", ["Neither."], "Control+Enter")
    at(page, budget)
    keys(page, "e", "Control+a", ["90000"], "Enter", "Escape", APPROVE_KEY)
    at(page, trouble)
    keys(page, "a", APPROVE_KEY)
    at(page, held)

    for key in APPROVE_KEY.split("+"):
        page.keyboard.down(key)
    at(page, batch[0])
    for _ in range(5):
        page.keyboard.down("Enter")
    for key in APPROVE_KEY.split("+"):
        page.keyboard.up(key)
    keys(page, "x", "j")
    at(page, batch[1])
    keys(page, "x", "R")
    expect(page.get_by_role("heading", name="Reject 2 items?")).to_be_visible()
    page.wait_for_timeout(UNREAD_MS)
    keys(page, "Control+Enter")
    expect(page.get_by_role("heading", name="2 of 2 decided")).to_be_visible()
    keys(page, "Enter")
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()

    assert [(each["decision"], each["text"]) for each in (decision(server, item) for item in items)] == [
        ("approve", "A note."), ("approve", ""), ("reject", "Too slow."), ("answer", "rev C"), ("answer", "Neither."),
        ("approve", ""), ("approve", ""), ("approve", ""), ("reject", ""), ("reject", ""),
    ]  # fmt: skip
    assert decision(server, edited)["arguments"]["cents"] == 100
    assert decision(server, budget)["budget"] == {"tokens": 90000}
    assert entries(server.api_client.thread(noted["thread"]), "words")[1]["text"] == "Only words."


def test_an_expired_sign_in_decides_nothing_and_keeps_the_draft(server, sign_in, file):
    page, item = sign_in(), file("refund")
    at(page, item)
    keys(page, "r", ["A reason worth keeping."])
    page.context.clear_cookies(name="sessionid")
    keys(page, "Control+Enter")
    expect(page.locator("#toasts")).to_contain_text("signed out")
    assert decision(server, item) is None
    page.goto(server.run("user", "add", "alice").stdout.split()[-1])
    page.get_by_role("button", name="Sign in as").press("Enter")
    expect(page.locator("#id_text")).to_have_value("A reason worth keeping.")


def test_no_slip_of_the_keys_approves_what_was_not_meant(server, sign_in, file):
    page, first, second = sign_in(), file("refund"), file("refund")
    at(page, first)
    expect(page.locator(".row")).to_have_count(2)
    held = []
    page.route(re.compile(second["id"]), lambda route: held.append(route), times=1)
    keys(page, "j", APPROVE_KEY)  # while the next card is on its way
    eventually(lambda: page.wait_for_timeout(10) or held)[0].continue_()
    at(page, second)

    edit = json.dumps(REFUND | {"cents": 1})
    keys(page, "e", "Control+a", [edit], "Escape", "x", "A")
    expect(page.locator("#toasts")).to_contain_text("a batch sends no edits")
    keys(page, "x", "w", ["Words."], "Control+Enter")
    expect(page.locator("#toasts")).to_contain_text("Nothing is decided")
    expect(page.locator("#id_arguments")).to_have_value(edit)
    page.locator("#id_text").fill("No")
    keys(page, "Control+Enter")
    expect(page.locator("#toasts")).to_contain_text("Choose what")
    at(page, second)
    keys(page, "Escape", "r", "Escape")
    page.reload()
    page.locator("#id_text").click()
    keys(page, "Control+Enter")
    at(page, first)
    assert decision(server, first) is None
    assert decision(server, second)["decision"] == "reject"
