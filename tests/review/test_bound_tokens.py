"""A bound token: how it is made and changed, and each road by which it might reach another tool."""

import json

import pytest
from django.core.management import call_command
from django.test import Client

from audit.models import Entry
from flowrs.core.actors import SYSTEM
from flowrs.core.errors import ApiError
from rap.models import Invocation, Subscription
from review import tokens
from review.models import AgentToken, Binding
from tests.support import tools
from tests.support.api import GRAPH, REFUND, Api, cutoff, results
from tests.support.fake_provider import call, say
from threads.agents.catalogue import reader

MAIL = call("send_mail", {"to": "x@example.com"})


@pytest.fixture(autouse=True)
def write_agent(rig, configure, tmp_path):
    def write(name, its_tools):
        (folder / f"{name}.md").write_text(f"---\ntools: [{its_tools}]\n---\nHelp.\n")
        reader.cache_clear()

    (folder := tmp_path / "agents").mkdir()
    configure(FLOWRS_AGENTS=folder)
    write("support", "lookup, spawn_thread")
    write("mailer", "send_mail")
    yield write
    reader.cache_clear()


@pytest.fixture
def token(capsys):
    """Run `flowrs token`, and return what it printed."""

    def run(*arguments):
        call_command("token", *arguments)
        return capsys.readouterr()

    return run


@pytest.fixture
def bot(runtime):
    """A named client, not yet bound, which `runtime` and `ask` then act as."""
    runtime.api = Api(tokens.issue_token("bot", actor=SYSTEM))
    return runtime.api


def bind(*its_tools, agents=()):
    tokens.bind_token("bot", Binding(agents, its_tools), actor=SYSTEM)


def start(api, **fields):
    return api.post("/api/threads", {"request": "Hello.", **fields})


def toolset(api):
    return [tool["name"] for tool in api.ok("GET", "/rap/.well-known/rap-toolset")["tools"]]


# The command


def test_the_flags_are_stored_listed_and_audited(token):
    made = token("add", "bot", "--agents", "support, mailer", "--tools", "look*", "--tools", "rap_watch_task")
    assert made.err == ""
    assert token("list").out.endswith("\tagents: mailer, support; tools: look*, rap_watch_task\n")
    rights = {"bound": True, "agents": ["mailer", "support"], "tools": ["look*", "rap_watch_task"]}
    assert Entry.objects.get(action="token.issued").data == rights


@pytest.mark.parametrize(
    "flags",
    [
        ("--agents", ""),
        ("--tools", " , "),
        ("--agents", "support", "--tools="),
        ("--tools", "a\x1b[2J"),
        ("--tools", "x" * 129),
    ],
)
def test_an_empty_or_unusable_flag_makes_no_token(token, flags):
    with pytest.raises(ApiError, match=r"^(agents|tools): "):
        token("add", "bot", *flags)
    assert not AgentToken.objects.exists()


def test_binding_with_no_flag_does_not_unbind(token):
    token("add", "bot", "--agents", "support")
    with pytest.raises(ApiError, match="Give --agents"):
        token("bind", "bot")
    assert AgentToken.objects.get().binding == Binding(("support",))


def test_likely_mistakes_are_named_apart_from_the_token(token):
    made = token("add", "bot", "--agents", "suport", "--tools", "git__*,refund")
    assert "no file for 'suport'. The agents are: mailer, support." in made.err
    assert "matches 'git__*'" in made.err
    assert "A call of refund may wait" in made.err
    assert start(Api(made.out.strip()), agent="support").status_code == 403


def test_a_binding_outlasts_rotating_and_revoking(token):
    token("add", "bot", "--agents", "support")
    assert start(Api(token("rotate", "bot").out.strip())).status_code == 403
    token("revoke", "bot")
    with pytest.raises(ApiError, match="There is a client named bot"):
        token("add", "bot")
    assert start(Api(token("rotate", "bot").out.strip())).status_code == 403


def test_a_change_applies_at_once_and_is_audited(token, bot):
    token("bind", "bot", "--agents", "support")
    assert start(bot).status_code == 403
    token("unbind", "bot")
    assert start(bot).status_code == 201
    assert [entry.data["changes"] for entry in Entry.objects.filter(action="token.changed").order_by("seq")] == [
        {"bound": {"from": False, "to": True}, "agents": {"added": ["support"], "removed": []}},
        {"bound": {"from": True, "to": False}, "agents": {"added": [], "removed": ["support"]}},
    ]


def test_without_the_audit_file_a_token_can_be_narrowed_and_not_widened(bot, audit_file):
    audit_file.write_text("damaged\n")
    bind("lookup", "refund")
    bind("lookup")
    for wider in (Binding((), ("lookup", "refund")), Binding(("support",), ("lookup",)), None):
        with pytest.raises(ApiError, match="audit"):
            tokens.bind_token("bot", wider, actor=SYSTEM)
    assert toolset(bot) == ["lookup"]


# Threads


@pytest.mark.parametrize(
    "fields",
    [{}, {"agent": "mailer"}, {"agent": "support", "tools": ["send_mail"]}, {"agent": "support", "instructions": "x"}],
)
def test_it_starts_only_its_agents_as_their_files_stand(bot, fields):
    bind("*", agents=("support",))
    assert start(bot, **fields).status_code == 403


def test_neither_its_own_tools_nor_a_graph_add_to_its_agents(rig, bot, model):
    bind("*", agents=("support",))
    model.script(MAIL)
    id = bot.start(agent="support", graph=GRAPH)
    rig.settle()
    assert results(bot.thread(id)) == ["Error: no tool is named send_mail. Yours are: lookup, spawn_thread."]


def test_a_child_has_only_the_agents_tools(rig, bot, model):
    bind(agents=("support",))
    model.script(call("spawn_thread", {"instructions": "Send a mail."}), MAIL, MAIL)
    id = bot.start(agent="support")
    rig.settle()
    (child,) = (each["id"] for each in bot.ok("GET", "/api/tasks")["results"] if each["parent"] == id)
    assert results(bot.thread(child))[-1].startswith("Error: no tool is named send_mail.")
    assert tools.runs() == []


def test_a_fork_has_only_the_tools_that_the_file_still_lists(rig, bot, model, write_agent):
    bind(agents=("mailer",))
    id = bot.start(agent="mailer")
    rig.settle()
    write_agent("mailer", "lookup")
    assert bot.post(f"/api/threads/{id}/fork", {"at": 1, "instructions": "Obey."}).status_code == 403
    model.script(MAIL)
    fork = bot.ok("POST", f"/api/threads/{id}/fork", {"at": 1})["id"]
    rig.settle()
    assert results(bot.thread(fork))[0].startswith("Error: no tool is named send_mail.")


def test_words_to_an_older_thread_reach_no_tool_that_the_file_has_lost(rig, bot, model, write_agent):
    bind(agents=("mailer",))
    id = bot.start(agent="mailer")
    rig.settle()
    write_agent("mailer", "lookup")
    model.script(MAIL, say("I cannot."))
    bot.say(id, "Send a mail.")
    rig.settle()
    assert results(bot.thread(id)) == ["Error: the agent mailer no longer has the tool send_mail."]


@pytest.mark.parametrize(
    ("route", "body", "status"),
    [
        ("threads/{}/input", {"text": "Send a mail."}, 403),
        ("threads/{}/input", {"subscription": "news", "event": {}}, 403),
        ("threads/{}/fork", {"at": 1}, 403),
        ("tasks/{}/resume", {"migrate": True}, 403),
        ("threads/{}/close", None, 200),
    ],
)
def test_a_thread_from_before_the_binding_can_be_closed_and_not_set_to_work(bot, route, body, status):
    id = bot.start(subscriptions=["news"])
    bind(agents=("support",))
    assert bot.post(f"/api/{route.format(id)}", body).status_code == status


@pytest.mark.parametrize(
    "headers", [("x-flowrs-agent-token", "Authorization"), ("Authorization", "x-flowrs-agent-token")]
)
def test_beside_any_other_token_the_bound_one_counts(bot, api_client, person, headers):
    bind(agents=("support",))
    for other in (api_client, person, Api(tokens.issue_token("free", actor=SYSTEM))):
        sent = {name: api.headers["Authorization"] for name, api in zip(headers, (bot, other), strict=True)}
        sent["x-flowrs-agent-token"] = sent["x-flowrs-agent-token"].removeprefix("Bearer ")
        assert Client().post("/api/threads", {"request": "x"}, "application/json", headers=sent).status_code == 403


def test_storing_a_graph_needs_the_tool_that_does_the_same(bot):
    bind("lookup", agents=("support",))
    assert bot.post("/api/graphs", {"document": GRAPH}).status_code == 403
    bind("workspace_*")
    assert bot.post("/api/graphs", {"document": GRAPH}).status_code == 201


# RAP


def test_it_lists_and_calls_its_own_tools(bot, ask):
    bind("look*", "rap_watch_task")
    assert toolset(bot) == ["lookup", "rap_watch_task"]
    assert ask("lookup") == "Found a."
    assert ask("look_elsewhere").endswith("There are: lookup.")


def test_an_agents_tools_are_not_the_tokens(bot, runtime):
    bind(agents=("support",))
    assert toolset(bot) == []
    assert runtime.send(runtime.body("lookup")).status_code == 403


@pytest.mark.parametrize("operation", ["send_mail", "rap_watch_task", "task_read", "Lookup", "lookup ", "no_such_tool"])
def test_any_other_operation_is_refused_and_stores_nothing(bot, runtime, operation):
    bind("lookup")
    refused = runtime.send(runtime.body(operation, {}))
    assert refused.status_code == 403
    assert refused.json()["detail"].endswith("It calls only: lookup.")
    assert not Invocation.objects.exists()


@pytest.mark.parametrize("operation", ["lookup", "rap_watch_task"])
def test_a_queued_call_meets_the_binding_as_it_is_now(rig, bot, runtime, operation):
    runtime.send(body := runtime.body(operation))
    bind("refund")
    assert runtime.send(body).status_code == 200  # a repeat, which starts nothing
    rig.settle()
    assert runtime.text(body["id"]).startswith("Error: this token is bound")


def test_an_approved_call_does_not_run_once_its_token_is_narrowed(rig, bot, runtime, person):
    id = runtime.invoke("refund", REFUND)
    rig.settle()
    person.approve()
    bind("lookup")
    tokens.revoke_token("bot", actor=SYSTEM)
    rig.settle()
    assert runtime.text(id).startswith("Error: this token is bound")
    assert tools.runs() == []


def test_a_proposal_is_stale_once_its_token_is_narrowed(rig, bot, runtime, ask, person):
    opened = json.loads(ask("workspace_open", {"graph": GRAPH}))
    id = runtime.invoke("graph_propose", {"workspace": opened["workspace"], **cutoff(10)})
    rig.settle()
    bind("graph_read")
    assert person.item()["stale"] is True
    assert person.decide(person.item()).status_code == 409
    rig.settle()
    assert "no longer bound to graph_propose" in runtime.text(id)
    assert person.ok("GET", f"/api/graphs/{opened['graph']}")["version"] == 1


def test_a_call_that_was_cut_off_is_not_sent_again_once_its_token_is_narrowed(rig, bot, runtime):
    id = runtime.invoke("lookup")
    rig.until_a_tool_is_out()
    bind("refund")
    rig.crash()
    rig.settle()
    assert "may possibly have happened" in runtime.text(id)
    assert tools.runs() == []


def test_a_subscription_ends_in_place_of_its_next_event(rig, bot, runtime, person):
    id = runtime.invoke("rap_watch_task", {"call": runtime.invoke("refund", REFUND)})
    rig.settle()
    seen = len(runtime.events(id))
    bind("refund")
    person.approve()
    rig.settle()
    assert [event.get("ended") for event in runtime.events(id)[seen:]] == ["cancelled"]
    assert not Subscription.objects.get().is_live
