"""Late words, private notes, selections and live lists, in a browser."""

from playwright.sync_api import expect

from tests.browser.test_reviewing import APPROVE_KEY, UNREAD_MS, at, decision, keys
from tests.support.api import REFUND
from tests.support.fake_provider import call, say
from tests.support.server import eventually


def test_late_words_warn_live_and_a_note_stays_private_on_a_card_and_in_a_batch(server, sign_in, file):
    page, first, second = sign_in(), file("refund"), file("refund")
    at(page, first)
    page.locator("#id_note").click()
    keys(page, ["a bad address"], "Enter", ["ask Ann"], "Control+Enter")
    expect(page.locator("#toasts")).to_contain_text("Choose what")
    keys(page, APPROVE_KEY, "Tab", "Space", "Enter")  # the note alone chose nothing, and these press no button
    server.api_client.say(first["thread"], "Do NOT refund.")
    expect(page.locator("#late-words")).to_contain_text("Do NOT refund.")
    assert decision(server, first) is None
    keys(page, APPROVE_KEY)
    expect(page.locator("#status")).to_contain_text("New words have arrived")
    expect(page.locator("#id_note")).to_have_value("a bad address\nask Ann")

    page.get_by_role("searchbox").fill("A-17")
    keys(page, "Enter")
    page.wait_for_url("**/?q=A-17")
    at(page, first)
    page.get_by_label("Select all").check()
    page.get_by_role("button", name="Approve selected").click()
    page.get_by_role("link", name="Cancel").click()
    expect(page.locator("#selected")).to_have_text("2 selected")
    expect(page.get_by_role("searchbox")).to_have_value("A-17")
    page.get_by_role("button", name="Approve selected").click()
    expect(page.locator("#with-late-words")).to_contain_text("on 1 of these")
    server.api_client.say(second["thread"], "Nor this one.")
    expect(page.locator(f"#state-{second['id']} .late-words")).to_contain_text("Nor this one.")
    page.wait_for_timeout(UNREAD_MS)
    page.get_by_role("button", name="Approve 2").click()
    expect(page.get_by_role("heading", name="1 of 2 decided")).to_be_visible()
    assert decision(server, first)["note"] == "a bad address\nask Ann"
    assert decision(server, second) is None


def test_quick_keys_select_every_item_and_the_lists_follow_others_decisions(server, sign_in, fake):
    page = sign_in()
    fake.respond = lambda seen: say("Done.") if len(seen.messages) > 1 else call("refund", REFUND)
    for _ in range(10):
        server.api_client.start()
    eventually(lambda: len(server.person.items()) == 10)
    page.reload()
    keys(page, ["xj" * 10])
    expect(page.locator("#selected")).to_have_text("10 selected")

    first, second, *_ = server.person.items()
    server.person.decide(first, "reject")
    expect(page.locator(f"#row-{first['id']}")).to_contain_text("Rejected by person")
    page.get_by_role("link", name="Decided").click()
    expect(page.locator(".row")).to_have_count(1)
    server.person.approve(second)
    expect(page.locator(".row").first).to_contain_text("Approved by person")


def test_the_notice_of_a_failed_request_stays_until_a_later_one_is_answered(server, sign_in, file):
    page, (first, second, third) = sign_in(), [file("refund") for _ in range(3)]
    server.person.decide(first, "reject")
    page.goto("/review/?tab=decided")
    refreshes = []
    page.route("**/review/*tab=decided", lambda route: refreshes.append(route))
    page.route("**/review/?tab=all", lambda route: route.abort())
    server.person.approve(second)
    eventually(lambda: page.title() and refreshes)  # Playwright runs a route's handler only during one of its own calls
    page.get_by_role("link", name="All open").click()
    expect(page.locator("#toasts")).to_contain_text("did not answer")
    refreshes.pop().continue_()  # it was sent before the failure
    expect(page.locator(".row").first).to_contain_text("Approved by person")
    expect(page.locator("#toasts")).to_contain_text("did not answer")
    server.person.decide(third, "reject")
    eventually(lambda: page.title() and refreshes).pop().continue_()
    expect(page.locator("#toasts")).to_contain_text("The server is back")


def test_a_failed_step_back_keeps_the_address_and_its_notice_outlasts_the_first_item(server, sign_in, file):
    page = sign_in()
    page.get_by_role("link", name="All open").click()
    page.wait_for_url("**/review/?tab=all")
    page.route("**/review/", lambda route: route.abort())
    page.evaluate("history.back()")
    expect(page.locator("#toasts .error")).to_be_visible()
    expect(page).to_have_url(f"{server.url}/review/?tab=all")
    file("refund")
    expect(page.locator("#card")).to_contain_text("refund")
    expect(page.locator("#toasts")).to_contain_text("The server is back")
