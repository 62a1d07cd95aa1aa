"""Passkeys and one-time codes, and FLOWRS_REQUIRE_MFA."""

import json

import pytest
from allauth.mfa.models import Authenticator
from django.contrib import admin
from django.contrib.auth.models import User
from django.test import Client

from flowrs.core.actors import SYSTEM
from review.models import Item
from review.signin import factors
from review.signin.admin import USER_ACTIONS
from tests.review.signin.people import Passkey, add_app, by_password, code_of, entries, is_signed_in, shown_key
from tests.review.test_approvers import ROADS
from tests.review.test_sign_in import link_for, signed_in


@pytest.fixture
def required(configure):
    configure(FLOWRS_REQUIRE_MFA="true")


@pytest.fixture
def fay(rig):
    return signed_in("fay")


@pytest.mark.parametrize("road", ROADS)
def test_a_session_decides_only_after_a_factor(required, item, road):
    ada = signed_in("ada", "--role", "admin")
    ROADS[road](ada, item["id"], "approve")
    assert Item.objects.get().state == "open"
    add_app(ada)
    ROADS[road](ada, item["id"], "approve")
    assert Item.objects.get().state == "approved"
    assert entries("review.decided")[0]["signed_in_with"] == ["link", "code"]


def test_the_persons_token_decides_nothing(required, item, person):
    assert "A token has none" in person.decide(item).json()["detail"]
    body = {"item": item["id"], "decision": "approve"}
    assert person.request("POST", f"/api/threads/{item['thread']}/decide", body).status_code == 403


def test_signing_in_to_an_mcp_server_or_out_needs_a_factor(required, fay):
    for response in (fay.post("/review/x/sign-in"), fay.post("/review/x/sign-out"), fay.get("/oauth/x/callback")):
        assert "needs a passkey" in response.text


def test_a_reviewer_with_no_factor_is_led_to_add_one_and_then_on(required, rig):
    client = Client()
    client.get("/threads/", follow=True)
    assert client.post(link_for("fay")).url == "/account/?next=/threads/"


@pytest.mark.parametrize("first_step", [signed_in, by_password])
def test_a_link_or_a_password_signs_nobody_in_before_the_code(fay, first_step):
    key, client = add_app(fay), first_step("fay")
    assert not is_signed_in(client)
    assert client.get("/account/app").url.startswith("/sign-in/?")
    assert client.post("/sign-in/confirm", {"code": "wrong"}).status_code == 400
    assert client.post("/sign-in/confirm", {"code": code_of(key), "next": "/threads/"}).url == "/threads/"
    assert is_signed_in(client)


def test_a_page_with_a_key_or_a_challenge_asks_not_to_be_fetched_again(fay):
    Passkey(fay)
    for path in ("/account/app", "/account/passkey", "/sign-in/confirm", "/sign-in/passkey"):
        assert "data-still" in fay.get(path).text


def test_a_code_works_once(fay):
    code = {"code": code_of(add_app(fay))}
    assert [by_password("fay").post("/sign-in/confirm", code).status_code for _ in range(2)] == [302, 400]


def test_wrong_codes_are_throttled_across_sessions(fay, rig):
    key = add_app(fay)
    for _ in range(5):
        by_password("fay").post("/sign-in/confirm", {"code": "wrong"})
    assert "too many wrong tries" in by_password("fay").post("/sign-in/confirm", {"code": code_of(key)}).text
    rig.pass_time(minutes=15)
    assert by_password("fay").post("/sign-in/confirm", {"code": code_of(key)}).status_code == 302


def test_wrong_passwords_from_a_shared_address_block_no_code(fay):
    key = add_app(fay)
    for number in range(50):
        Client().post("/sign-in/", {"username": f"user{number}", "password": "wrong"})
    assert signed_in("fay").post("/sign-in/confirm", {"code": code_of(key)}).status_code == 302


@pytest.mark.parametrize("change", [{"is_active": False}, {"password": "another"}, None])
def test_a_half_done_sign_in_ends_with_the_account_the_password_or_ten_minutes(fay, rig, change):
    key, client = add_app(fay), by_password("fay")
    User.objects.update(**change) if change else rig.pass_time(minutes=10)
    assert client.post("/sign-in/confirm", {"code": code_of(key)}).url.startswith("/sign-in/?")


def test_an_older_session_must_show_the_accounts_factor_to_decide_or_change_factors(required, item, fay):
    older = signed_in("fay")
    its_own = shown_key(older)
    passkey = Passkey(fay)
    assert ROADS["api"](older, item["id"], "approve").status_code == 403
    older.post("/account/app", {"code": code_of(its_own)})
    older.post(f"/account/factors/{Authenticator.objects.get().id}/remove")
    assert [each.type for each in Authenticator.objects.all()] == ["webauthn"]
    passkey.use(older, "/sign-in/confirm")
    assert ROADS["api"](older, item["id"], "approve").status_code == 200


def test_a_factor_allows_adding_another_for_ten_minutes(fay, rig):
    add_app(fay)
    Passkey(fay)
    assert entries("user.factor_added") == [{"factor": "code", "first": True}, {"factor": "passkey", "first": False}]
    rig.pass_time(minutes=10)
    assert fay.get("/account/passkey").url == "/sign-in/confirm?next=/account/passkey"


def test_no_factor_is_added_while_the_audit_file_cannot_be_written(fay, configure, tmp_path):
    key = shown_key(fay)
    configure(FLOWRS_AUDIT_LOG=tmp_path)
    assert fay.post("/account/app", {"code": code_of(key)}).status_code == 503
    assert not Authenticator.objects.exists()


def test_removing_a_factor_is_audited_and_ends_the_other_sessions(fay):
    other = signed_in("fay")
    Passkey(fay)
    assert "&lt;Laptop&gt;" in fay.get("/account/").text
    path = f"/account/factors/{Authenticator.objects.get().id}/remove"
    assert signed_in("bob").post(path).status_code == 404
    fay.post(path)
    assert entries("user.factor_removed") == [{"factor": "passkey"}]
    assert not is_signed_in(other)
    assert is_signed_in(fay)


def test_the_journal_holds_no_usable_key_and_a_new_secret_key_accepts_no_code(fay, settings):
    key = add_app(fay)
    assert key not in json.dumps([Authenticator.objects.get().data, dict(fay.session)])
    settings.SECRET_KEY = "another secret key, of enough length"
    assert by_password("fay").post("/sign-in/confirm", {"code": code_of(key)}).status_code == 400


def test_a_passkey_alone_signs_in_only_with_its_pin_and_an_active_account(fay):
    passkey = Passkey(fay)
    assert passkey.use(Client(), "/sign-in/passkey", has_pin=False).status_code == 400
    assert is_signed_in(passkey.use(Client(), "/sign-in/passkey").client)
    User.objects.update(is_active=False)
    assert passkey.use(Client(), "/sign-in/passkey").status_code == 403


def test_another_users_passkey_confirms_nothing(fay):
    Passkey(fay)
    assert Passkey(signed_in("bob")).use(by_password("fay"), "/sign-in/confirm").status_code == 400


def test_a_malformed_credential_is_refused(fay):
    passkey, client = Passkey(fay), Client()
    good = json.loads(passkey.answer(client, "/sign-in/passkey")["credential"])
    odd = [good | {"response": good["response"] | {"userHandle": each}} for each in (None, "", "AA", "enp6enp6" * 9)]
    for credential in ("", "{", "[1]", "5", '{"response": 1}', *map(json.dumps, odd)):
        assert client.post("/sign-in/passkey", {"credential": credential}).status_code == 400
        assert fay.post("/account/passkey", {"credential": credential}).status_code == 400


def test_a_reset_removes_the_factors_ends_the_sessions_and_is_audited(fay):
    add_app(fay)
    Passkey(fay)
    factors.reset(User.objects.get(), actor=SYSTEM)
    assert entries("user.factors_reset") == [{"removed": 2}]
    assert not is_signed_in(fay)
    assert is_signed_in(signed_in("fay"))


def test_an_admin_resets_factors_once_they_have_shown_their_own(required, fay, monkeypatch):
    monkeypatch.setattr(admin.site.get_model_admin(User), "actions", USER_ACTIONS)
    add_app(fay)
    form = {"action": "reset_factors", "_selected_action": User.objects.get().pk}
    ada = signed_in("ada", "--role", "admin")
    assert ada.post("/admin/auth/user/", form).status_code == 403
    add_app(ada)
    ada.post("/admin/auth/user/", form)
    assert Authenticator.objects.get().user.username == "ada"


def test_an_admin_with_no_factor_can_shut_someone_out_but_let_nobody_in(required, fay):
    ada, address = signed_in("ada", "--role", "admin"), f"/admin/auth/user/{User.objects.get(username='fay').pk}/"
    assert ada.post(f"{address}access/", {"do": "link"}).status_code == 403
    assert ada.post(f"{address}delete/").status_code == 403
    ada.post(f"{address}access/", {"do": "deactivate"})
    assert not is_signed_in(fay)
    assert ada.post(f"{address}access/", {"do": "activate"}).status_code == 403


def test_allauths_own_pages_are_not_served(rig):
    ada = signed_in("ada", "--role", "admin")
    for path in ("/admin/mfa/", "/admin/socialaccount/", "/admin/account/", "/accounts/signup/"):
        assert ada.get(path).status_code == 404


def test_the_persons_token_deletes_no_tree_where_a_factor_is_required(api_client, person, configure):
    configure(FLOWRS_REQUIRE_MFA="true")
    assert person.request("DELETE", f"/api/threads/{api_client.start()}").status_code == 403
