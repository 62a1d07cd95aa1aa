import re

import pytest
from django.contrib.sessions.models import Session

from audit.models import Entry
from flowrs.core.actors import SYSTEM
from review import tokens
from review.models import AgentToken, Binding
from tests.admin.pages import messages_of
from tests.support.api import Api

TOKENS = "/admin/review/agenttoken/"


def form_at(client, address):
    """The hidden fields of a page's forms."""
    return dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', client.get(address).text))


def issue(client, form):
    return client.post(f"{TOKENS}issue/", form, follow=True)


def token_in(response):
    return (re.findall(r"flowrs_[\w-]{43}", response.text) or [None])[0]


def works(token):
    return Api(token).get("/api/threads").status_code == 200


@pytest.fixture
def bot(rig):
    return tokens.issue_token("bot", actor=SYSTEM)


@pytest.mark.parametrize(("page", "name"), [(TOKENS, "new"), (f"{TOKENS}bot/change/", "bot")])
def test_a_double_click_and_a_reload_leave_one_token_shown_once(ada, bot, page, name):
    form = form_at(ada, page) | {"name": name}
    ada.post(f"{TOKENS}issue/", form)  # the browser drops the answer to the first click
    shown = issue(ada, form)
    assert token_in(ada.get(shown.redirect_chain[-1][0])) is None
    assert works(token_in(shown))
    assert Entry.objects.filter(action="token.issued", actor="ada").count() == 1
    assert token_in(shown) not in str([each.get_decoded() for each in Session.objects.all()])


def test_rotating_stops_the_old_token(ada, bot):
    issue(ada, form_at(ada, f"{TOKENS}bot/change/"))
    assert not works(bot)


def test_an_old_form_does_not_bring_back_a_revoked_token(ada, bot):
    token = token_in(issue(ada, form := form_at(ada, f"{TOKENS}bot/change/")))
    tokens.revoke_token("bot", actor=SYSTEM)
    assert "nothing was done" in messages_of(issue(ada, form))[0]
    assert not works(token)


def test_a_name_that_is_taken_keeps_its_token(ada, bot):
    assert "There is a client named bot" in messages_of(issue(ada, form_at(ada, TOKENS) | {"name": "bot"}))[0]
    assert works(bot)


def test_a_token_is_not_shown_to_the_next_user_of_the_browser(ada, sign_in):
    page = ada.post(f"{TOKENS}issue/", form_at(ada, TOKENS) | {"name": "bot"}).url
    other = sign_in("bo", "admin")
    other.cookies["shown_once"] = ada.cookies["shown_once"].value
    assert token_in(other.get(page)) is None


def test_a_clients_links_lead_to_its_own_rows_and_not_to_those_of_a_longer_name(ada, bot, runtime):
    for token in (bot, tokens.issue_token("bot2", actor=SYSTEM)):
        runtime.api = Api(token)
        runtime.invoke()
        runtime.api.close(runtime.api.start())
    links = re.findall(r'<li><a href="([^"]*)"', ada.get(f"{TOKENS}bot/change/").text)
    assert [ada.get(link).context["cl"].result_count for link in links] == [2, 1, 1, 1]


def test_revoking_many_gives_one_banner_and_a_badge_of_its_own(ada, bot):
    names = [f"old{number}" for number in range(6)]
    for name in names:
        tokens.issue_token(name, actor=SYSTEM)
    page = ada.post(TOKENS, {"action": "revoke", "_selected_action": names}, follow=True).text
    assert page.count('<li class="success">') == 1
    assert "And 5 more" in page
    assert page.count("badge-revoked") == 6
    assert AgentToken.objects.exclude(digest=None).get().name == "bot"


def bind(client, form=None, **fields):
    return client.post(f"{TOKENS}bind/", (form or form_at(client, f"{TOKENS}bot/change/")) | fields, follow=True)


def binding():
    return AgentToken.objects.get().binding


def test_a_new_token_is_bound_and_a_name_that_matches_nothing_is_pointed_out(ada):
    shown = issue(ada, form_at(ada, TOKENS) | {"name": "bot", "agents": "<b>", "tools": "lookup"})
    assert Api(token_in(shown)).post("/api/threads", {"request": "x"}).status_code == 403
    assert "no file for &#x27;&lt;b&gt;&#x27;" in shown.text
    assert "agents: &lt;b&gt;; tools: lookup" in ada.get(TOKENS).text
    assert 'value="&lt;b&gt;"' in ada.get(f"{TOKENS}bot/change/").text


def test_a_form_that_is_sent_again_with_a_binding_does_not_show_the_unbound_token(ada):
    issue(ada, form := form_at(ada, TOKENS) | {"name": "bot"})
    assert token_in(issue(ada, form | {"tools": "lookup"})) is None


def test_an_admin_binds_rotates_and_unbinds(ada, bot):
    assert 'value="lookup, task_read"' in bind(ada, tools="task_read,lookup").text
    issue(ada, form_at(ada, f"{TOKENS}bot/change/"))
    assert binding() == Binding((), ("lookup", "task_read"))
    bind(ada, tools="lookup", unbind="")
    assert binding() is None
    assert Entry.objects.filter(action="token.changed", actor="ada").count() == 2


def test_neither_an_emptied_form_nor_an_old_page_widens_a_token(ada, bot):
    old = form_at(ada, f"{TOKENS}bot/change/")
    bind(ada, tools="lookup")
    assert "Name at least one" in messages_of(bind(ada, agents="", tools=""))[0]
    assert "changed after you opened" in messages_of(bind(ada, old, tools="*"))[0]
    assert binding() == Binding((), ("lookup",))


def test_an_auditor_cannot_bind(auditor, bot):
    assert bind(auditor, {"name": "bot"}, tools="lookup").status_code == 403


def test_where_a_factor_is_required_an_admin_with_none_changes_no_token(ada, bot, configure):
    configure(FLOWRS_REQUIRE_MFA="1")
    for answer in (
        issue(ada, form_at(ada, TOKENS) | {"name": "new"}),
        issue(ada, form_at(ada, f"{TOKENS}bot/change/")),
        bind(ada, tools="lookup"),
        ada.post(TOKENS, {"action": "revoke", "_selected_action": "bot"}, follow=True),
    ):
        assert "First sign in with a factor" in messages_of(answer)[0]
    assert not Entry.objects.filter(actor="ada").exists()
