import io

import pytest
from django.contrib.auth.models import User
from django.core.management import call_command
from django.test import Client

from audit.models import Entry
from flowrs.core.errors import ApiError
from review.models import SignInCache
from tests.settings import AGENT_TOKEN
from tests.support.racing import at_once


def link_for(name, *flags):
    call_command("user", "add", name, *flags, stdout=(out := io.StringIO()))
    return out.getvalue().split()[-1].removeprefix("http://127.0.0.1:8000")


def signed_in(name, *flags):
    client = Client()
    assert client.post(link_for(name, *flags)).status_code == 302
    return client


def test_a_link_is_redeemed_by_a_post_and_only_once(rig):
    link, scanner, owner = link_for("alice"), Client(), Client()
    assert scanner.get(link).status_code == 200
    assert scanner.get("/review/").status_code == 302
    owner.post(link)
    assert owner.get("/review/").status_code == 200
    assert scanner.post(link).status_code == 410


def test_a_link_lasts_a_day_and_a_new_one_replaces_it(rig):
    first, second = link_for("alice"), link_for("alice")
    assert Client().get(first).status_code == 410
    assert Client().get(second).status_code == 200
    rig.pass_time(days=1)
    assert Client().post(second).status_code == 410


@pytest.mark.parametrize("name", ["agent", "person", "two words", ""])
def test_a_name_that_could_mislead_is_refused(rig, name):
    with pytest.raises(ApiError):
        link_for(name)
    assert not User.objects.exists()


def test_a_reviewer_approves_from_the_inbox_under_their_name(rig, person, item):
    alice = signed_in("alice")
    assert "A-17" in alice.get("/review/").text
    assert alice.get(f"/review/{item['id']}/decide?decision=approve").status_code == 405
    alice.post(f"/review/{item['id']}/decide", {"decision": "approve"})
    assert person.items("approved")[0]["decided_by"] == "alice"


def test_an_auditor_and_a_stranger_decide_nothing(rig, person, item):
    for client in (signed_in("omar", "--role", "auditor"), Client()):
        assert client.get("/review/").status_code in (302, 403)
        client.post(f"/review/{item['id']}/decide", {"decision": "approve"})
        client.post(f"/api/review/{item['id']}/decide", {"decision": "approve"}, "application/json")
    assert person.item()["id"] == item["id"]


def test_a_new_link_keeps_the_role_and_a_new_role_replaces_it(rig):
    link_for("alice", "--role", "admin")
    link_for("alice")
    assert User.objects.get().is_superuser
    link_for("alice", "--role", "auditor")
    assert not User.objects.get().has_perm("review.decide")


def test_a_session_is_a_person_unless_a_clients_token_comes_with_it(rig, item):
    alice = signed_in("alice")
    assert alice.get("/api/review").status_code == 200
    assert alice.get("/api/review", headers={"x-flowrs-agent-token": AGENT_TOKEN}).status_code == 403
    assert alice.get("/api/review", headers={"Authorization": "Bearer wrong"}).status_code == 401


def test_another_site_cannot_decide_with_a_reviewers_cookie(rig, person, item):
    forger = Client(enforce_csrf_checks=True)
    forger.cookies = signed_in("alice").cookies
    assert forger.post(f"/review/{item['id']}/decide", {"decision": "approve"}).status_code == 403
    assert forger.post(f"/api/review/{item['id']}/decide", '{"decision":"approve"}', "text/plain").status_code == 403
    assert person.item()["id"] == item["id"]


def test_wrong_passwords_are_throttled_and_a_link_still_works(rig):
    password = {"new_password1": "a long enough phrase", "new_password2": "a long enough phrase"}
    assert signed_in("alice").post("/account/", password).status_code == 302

    def attempt(name, password):
        return Client().post("/sign-in/", {"username": name, "password": password}).status_code

    assert attempt("alice", "a long enough phrase") == 302
    assert [attempt(name, "wrong") for name in ["alice", " alice "] * 3] == [200] * 5 + [429]
    assert attempt("alice", "a long enough phrase") == 429
    assert attempt("bob", "wrong") == 200
    assert signed_in("alice").get("/review/").status_code == 200
    rig.pass_time(minutes=15)
    assert attempt("alice", "a long enough phrase") == 302
    assert [attempt(f"user{number}", "wrong") for number in range(51)][-2:] == [200, 429]


def test_the_root_leads_each_role_to_its_own_place(rig):
    assert signed_in("alice").get("/").url == "/review/"
    assert signed_in("omar", "--role", "auditor").get("/").url == "/admin/"


def test_guesses_at_the_same_moment_all_count(rig):
    def guess():
        return Client().post("/sign-in/", {"username": "alice", "password": "wrong"}).status_code

    answers = at_once([guess] * 8) + [guess() for _ in range(5)]  # one that finds the count locked is refused uncounted
    assert answers.count(200) == 5


def test_the_throttle_counts_in_the_journal_and_drops_old_rows(rig):
    Client().post("/sign-in/", {"username": "alice", "password": "wrong"})
    counted = set(SignInCache.objects.values_list("cache_key", "expires"))
    assert counted
    rig.pass_time(minutes=16)
    Client().post("/sign-in/", {"username": "bob", "password": "wrong"})
    assert not counted & set(SignInCache.objects.values_list("cache_key", "expires"))


def test_a_link_leads_to_the_item_that_the_browser_came_for(rig, item):
    client = Client()
    client.get(f"/review/{item['id']}", follow=True)
    assert client.post(link_for("alice")).url == f"/review/{item['id']}"
    assert client.post(link_for("alice")).url == "/"


@pytest.mark.parametrize("wanted", ["https://other.example/", "//other.example", "javascript:alert(1)", "/a\nb"])
def test_a_sign_in_leads_to_no_other_site(rig, wanted):
    assert Client().post(link_for("alice"), {"next": wanted}).url == "/"


def test_a_used_link_says_so_in_plain_words(rig):
    Client().post(link := link_for("alice"))
    page = Client().get(link).text
    assert "<h1>This link no longer works</h1>" in page
    assert "`" not in page


def test_a_refusal_shows_a_command_as_code(rig):
    assert "<code>flowrs user add" in Client().get("/sign-in/used").text


@pytest.mark.parametrize(("origin", "after"), [("http://testserver", 302), ("http://testserver:81", 200), (None, 200)])
def test_only_our_own_page_signs_out_with_an_outdated_csrf_token(rig, origin, after):
    tab = Client(enforce_csrf_checks=True, headers={"origin": origin} if origin else {})
    tab.cookies = signed_in("alice").cookies
    tab.post("/sign-out/", {"csrfmiddlewaretoken": "a" * 64})
    assert tab.get("/review/").status_code == after


def test_an_auditor_finds_the_account_page_and_a_new_password_is_audited(rig):
    omar = signed_in("omar", "--role", "auditor")
    assert 'href="/account/"' in omar.get("/admin/").text
    omar.post("/account/", {"new_password1": "a long enough phrase", "new_password2": "a long enough phrase"})
    assert Entry.objects.get(action="user.changed", actor="omar").data["fields"] == ["password"]


def test_a_link_says_when_its_port_is_a_guess(rig, configure):
    call_command("user", "add", "ann", stderr=(guessed := io.StringIO()))
    assert "change the port in the link" in guessed.getvalue()
    configure(FLOWRS_PUBLIC_URL="http://127.0.0.1:8100")
    call_command("user", "add", "ann", stderr=(known := io.StringIO()))
    assert known.getvalue() == ""
