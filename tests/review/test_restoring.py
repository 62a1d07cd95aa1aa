"""A restored journal, and the audit file that knows what happened after its backup."""

from contextlib import contextmanager

import pytest
from allauth.mfa.models import Authenticator
from django.apps import apps
from django.contrib.auth.models import Group, User
from django.core.management import call_command
from django.db import connection, transaction

from audit import file, log as audit
from audit.models import Entry
from flowrs.core import clock
from flowrs.core.actors import PERSON, SYSTEM
from journal.models import Task
from lab import graphs
from review import accounts, tokens as client_tokens
from review.models import AgentToken, Binding, Item, SignInCache
from review.notices.actions import remove_webhook
from review.notices.models import GroupWebhook
from review.restoring import before_serving
from review.signin import factors
from review.upgrades import hold_restored, keep_item_current
from tests.rap.test_approvals import act, ask, bot, decide, gates, member  # noqa: F401
from tests.support.api import REFUND, Api, results
from tests.support.factories import GraphFactory, UserFactory
from tests.support.fake_provider import call
from tests.support.tools import runs
from tests.threads.test_customers import ticket_for
from toolbox.mcp.signing_in import sign_out
from toolbox.models import OAuthRecord


@pytest.fixture
def lost_time(rig, audit_file):
    """Back the journal up, run the block, and restore it. The audit file gets the name `moved_to`, or is lost."""

    @contextmanager
    def lose(moved_to="audit.jsonl.old"):
        tables = [model._meta.db_table for model in apps.get_models(include_auto_created=True) if model._meta.managed]
        with connection.cursor() as cursor:
            backup = {table: (cursor.execute(f"SELECT * FROM {table}"), cursor.fetchall())[1] for table in tables}
        yield
        audit.sync()
        with transaction.atomic(), connection.cursor() as cursor:
            for table, rows in backup.items():
                cursor.execute(f"DELETE FROM {table}")
                for row in rows:
                    cursor.execute(f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(row))})", row)
        hold_restored("default")
        if moved_to:
            audit_file.rename(audit_file.with_name(moved_to))
        else:
            audit_file.unlink()

    return lose


def resume_all(rig, person):
    keep_item_current()
    (upgrade,) = (item for item in person.items() if item["kind"] == "upgrade")
    person.approve(upgrade)
    rig.settle()
    return upgrade


def test_an_approval_since_the_backup_is_not_asked_for_or_run_again(rig, item, lost_time, api_client, person, model):
    with lost_time():
        person.approve(item)
        rig.settle()
    again = person.decide(item)
    assert again.status_code == 409
    assert "person approved this. It may have run already" in again.json()["detail"]
    assert "person approved this" in member("ann").get(f"/review/{item['id']}").text
    model.script(call("refund", REFUND))
    assert "audit.jsonl.old" in resume_all(rig, person)["detail"]
    assert len(runs()) == 1
    assert "may possibly have happened" in results(api_client.thread(item["thread"]))[0]
    assert "approved this same call" in person.item()["warning"]
    assert Entry.objects.filter(action="task.recovered", data__contains="review.decided").count() == 1
    assert audit.verify().fault is None


def test_a_call_that_was_approved_before_the_backup_and_ran_after_it_is_not_sent_again(rig, item, lost_time, person):
    person.approve(item)
    with lost_time("old-audit"):
        rig.settle()
    person.ok("POST", f"/api/tasks/{item['task']}/resume", {"migrate": True})
    rig.settle()
    assert len(runs()) == 1


def test_a_rejection_stands_and_a_file_that_is_left_in_place_is_read(
    rig, item, lost_time, api_client, person, audit_file
):
    with lost_time(audit_file.name):
        person.decide(item, "reject")
    keep_item_current()
    assert [each["kind"] for each in person.items()] == ["upgrade"]
    audit_file.unlink()
    resume_all(rig, person)
    assert results(api_client.thread(item["thread"])) == ["Error: a person rejected this call. It did not run."]


def test_a_thread_that_was_closed_since_is_closed_again_whatever_else_the_file_holds(
    item, lost_time, api_client, person, tmp_path
):
    with lost_time():
        api_client.close(item["thread"])
    old = tmp_path / "audit.jsonl.old"
    old.write_bytes(b'{"seq": damaged\n[]\n\xff\n' + old.read_bytes() + b'{"seq":9')
    (tmp_path / "audit.tar").write_bytes(b"\0\n" * 10)
    keep_item_current()
    assert api_client.thread(item["thread"])["state"] == "closed"
    assert person.items() == []


def test_with_no_newer_file_every_card_warns_before_and_after_the_resume(
    rig, item, lost_time, person, admin_user, client
):
    with lost_time(moved_to=None):
        person.approve(item)
    assert "may have run already" in person.item()["warning"]
    assert "No newer audit file" in resume_all(rig, person)["detail"]
    client.force_login(admin_user)
    assert "may have run already" in client.get(f"/review/{item['id']}").text
    assert "may have run already" in client.post("/review/batch", {"items": item["id"], "decision": "approve"}).text
    assert "may have run already" in client.get(f"/admin/review/item/{item['id']}/change/").text
    assert person.approve(item)["warning"] is None


def test_a_call_over_rap_is_answered_and_not_run_again(rig, runtime, receiver, lost_time, person):
    runtime.invoke(operation="refund", arguments=REFUND)
    rig.settle()
    with lost_time():
        person.approve()
        rig.settle()
    resume_all(rig, person)
    assert len(runs()) == 1
    assert "may possibly have happened" in receiver.bodies[-1]["text"]


def test_an_outside_approval_is_never_claimed_twice(rig, lost_time, bot, person):  # noqa: F811
    approved = ask(bot, "approved")
    person.approve()
    waiting, unclaimed = ask(bot, "waiting"), ask(bot, "unclaimed")
    with lost_time():
        for item in person.items():
            person.approve(item)
        act(bot, approved, "claim")
        act(bot, waiting, "claim")
    resume_all(rig, person)
    assert "may have happened" in act(bot, approved, "claim").json()["detail"]
    assert "may have happened" in act(bot, waiting, "claim").json()["detail"]
    assert act(bot, unclaimed, "claim").status_code == 409


def test_an_item_ends_only_if_it_had_all_its_approvals(rig, lost_time, gates, bot):  # noqa: F811
    gates({"*": {"people": 2}})
    ann, bob = member("ann"), member("bob")
    half, whole = ask(bot, "half")["item"], ask(bot, "whole")["item"]
    with lost_time():
        for client, item in ((ann, half), (ann, whole), (bob, whole)):
            decide(client, item)
    keep_item_current()
    assert Item.objects.get(id=whole).state == "withdrawn"
    assert Item.objects.get(id=half).state == "open"
    assert "ann approved this" in Item.objects.get(id=half).warning


def test_a_standing_approval_ends_with_a_restore(rig, gates, bot, person):  # noqa: F811
    gates({"*": {"standing": True}})
    ask(bot)
    person.approve(standing={"for_s": 3600, "uses": 5, "scope": "owner"})
    assert ask(bot, "before")["state"] == "approved"
    hold_restored("default")
    assert ask(bot, "after")["state"] == "open"


def test_another_journals_audit_file_is_not_taken_for_a_newer_one(rig, item, person, lost_time, tmp_path):
    with lost_time(moved_to=None):
        person.approve(item)
    other = Entry(seq=1, at=clock.now(), actor="x", action="review.decided", subject="rv-1", data={}, previous="0" * 64)
    other.hash = other.computed_hash()
    (tmp_path / "staging.jsonl").write_bytes(file.line(other))
    assert "No newer audit file was found" in resume_all(rig, person)["detail"]


def works(token):
    return Api(token).get("/api/threads").status_code == 200


@pytest.mark.parametrize("moved_to", ["audit.jsonl.old", "audit.jsonl"])
def test_tokens_lose_what_they_lost_since_though_no_task_is_held(rig, lost_time, moved_to):
    tokens = {
        name: client_tokens.issue_token(name, actor=SYSTEM) for name in ("kept", "revoked", "rotated", "narrowed")
    }
    client_tokens.issue_token("widened", binding=Binding(tools=("a",)), actor=SYSTEM)
    with lost_time(moved_to):
        client_tokens.revoke_token("revoked", actor=SYSTEM)
        client_tokens.issue_token("rotated", replace=True, actor=SYSTEM)
        tokens["new"] = client_tokens.issue_token("new", actor=SYSTEM)
        for name in ("narrowed", "widened"):
            client_tokens.bind_token(name, Binding(tools=("a", "b")), actor=SYSTEM)
        client_tokens.bind_token("widened", None, actor=SYSTEM)
    before_serving()
    assert [name for name, token in tokens.items() if works(token)] == ["kept", "narrowed"]
    assert [client_tokens.get_client(name).binding.tools for name in ("narrowed", "widened")] == [("a", "b"), ("a",)]


def test_accounts_lose_what_they_lost_since_and_gain_nothing(rig, lost_time):
    roles = dict.fromkeys(("off", "gone", "moved", "ousted", "promoted", "auditing"), "reviewer") | {"demoted": "admin"}
    users = {name: accounts.add(name, role, groups=["finance"], actor=SYSTEM) for name, role in roles.items()}
    accounts.create_group("legal", [users["promoted"]], actor=SYSTEM)
    with lost_time():
        accounts.delete_group(Group.objects.get(name="legal"), actor=SYSTEM)
        accounts.set_active(users["off"], False, actor=SYSTEM)
        accounts.delete(users["gone"], actor=SYSTEM)
        accounts.change(users["moved"], groups=["support"], actor=SYSTEM)
        finance = Group.objects.get(name="finance")
        accounts.change_group(finance, "finance", list(finance.user_set.exclude(username="ousted")), actor=SYSTEM)
        for name, role in (("promoted", "admin"), ("demoted", "reviewer"), ("auditing", "auditor")):
            accounts.change(users[name], role=role, actor=SYSTEM)
    before_serving()
    active = User.objects.filter(is_active=True)
    assert {user.username: sorted(group.name for group in user.groups.all()) for user in active} == {
        "moved": ["reviewer"],
        "ousted": ["reviewer"],
        "promoted": ["finance", "reviewer"],
        "demoted": ["finance", "reviewer"],
        "auditing": ["finance"],
    }
    assert not User.objects.filter(is_staff=True).exists()
    assert not User.objects.filter(is_superuser=True).exists()
    assert audit.verify().fault is None


def test_a_factor_that_was_removed_since_goes_and_leaves_no_password_to_get_in_with(rig, lost_time):
    user = UserFactory(username="fay")
    user.set_password("an old password")
    user.save()
    Authenticator.objects.create(user=user, type="webauthn", data={})
    with lost_time():
        factors.reset(user, actor=SYSTEM)
    before_serving()
    assert not Authenticator.objects.exists()
    assert not User.objects.get(username="fay").has_usable_password()


def test_tickets_that_ended_since_stay_ended(rig, lost_time, api_client, bot, model):  # noqa: F811
    tickets = {(id := api.start()): ticket_for(api, id) for api in (api_client, api_client, bot)}
    with lost_time():
        api_client.request("DELETE", f"/api/threads/{list(tickets)[1]}/tickets")
        client_tokens.revoke_token("bot", actor=SYSTEM)
    before_serving()
    assert [Api(ticket).get(f"/api/threads/{id}").status_code for id, ticket in tickets.items()] == [200, 401, 401]


@pytest.mark.parametrize("had_ended", [False, True])
def test_a_tree_that_was_deleted_since_is_erased_with_its_records(rig, item, lost_time, api_client, person, had_ended):
    person.approve(item)
    rig.settle()
    if had_ended:
        api_client.close(item["thread"])
    with lost_time():
        person.request("DELETE", f"/api/threads/{item['thread']}")
    before_serving()
    assert "A-17" not in api_client.get(f"/api/threads/{item['thread']}").text
    assert person.ok("GET", "/api/decisions")["results"] == []
    rig.run_periodic_jobs()
    assert Task.objects.get(id=item["thread"]).erased_at
    assert audit.verify().fault is None


def test_what_is_given_after_the_restore_is_not_taken_away_again(rig, item, lost_time):
    user = accounts.add("ann", "admin", actor=SYSTEM)
    with lost_time():
        accounts.set_active(user, False, actor=SYSTEM)
    call_command("user", "add", "ann", "--activate")
    before_serving()
    keep_item_current()
    assert User.objects.get(username="ann").is_active


def test_a_journal_that_is_not_restored_heeds_no_file_of_a_restored_copy(rig, lost_time, bot):  # noqa: F811
    with lost_time("drill.jsonl"):
        client_tokens.revoke_token("bot", actor=SYSTEM)
    SignInCache.objects.all().delete()
    before_serving()
    assert AgentToken.objects.get().digest


def test_a_role_that_0_1_0_logged_alone_takes_the_old_one_away(rig, lost_time):
    for name, role in (("ann", "reviewer"), ("bob", "auditor")):
        accounts.add(name, role, groups=["finance"], actor=SYSTEM)
    with lost_time():
        audit.record_and_sync("user.given_role", "ann", actor=SYSTEM, role="auditor")
        audit.record_and_sync("user.given_role", "bob", actor=SYSTEM, role="reviewer")
    before_serving()
    assert [[group.name for group in user.groups.all()] for user in User.objects.all()] == [["finance"], ["finance"]]
    assert not User.objects.filter(is_staff=True).exists()


def test_a_group_that_was_renamed_since_loses_its_members(rig, lost_time):
    user = accounts.add("ann", "reviewer", groups=["finance"], actor=SYSTEM)
    with lost_time():
        accounts.change_group(Group.objects.get(name="finance"), "former finance", [user], actor=SYSTEM)
    before_serving()
    assert not Group.objects.get(name="finance").user_set.exists()


def test_a_webhook_a_sign_in_and_a_share_that_ended_since_stay_ended(rig, lost_time, person, bot):  # noqa: F811
    group = Group.objects.create(name="finance")
    webhook = GroupWebhook.objects.create(group=group, service="slack", url="https://chat.example/secret")
    OAuthRecord.objects.create(key="k", kind="tokens", server="tickets", encrypted="x")
    graph = graphs.share(GraphFactory().id, "bot", True, actor=PERSON)
    with lost_time():
        remove_webhook(webhook, actor=SYSTEM)
        sign_out("tickets", actor=SYSTEM)
        graphs.share(graph.id, "bot", False, actor=PERSON)
    before_serving()
    assert not GroupWebhook.objects.exists()
    assert not OAuthRecord.objects.exists()
    assert not graph.shared_with.exists()
