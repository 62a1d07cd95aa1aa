"""`flowrs agents`, `flowrs check`, the start of a server, and the pages."""

import io
import json
from datetime import UTC, datetime

import pytest
from django.core.management import CommandError, call_command
from django.test import Client

from tests.support.fake_provider import call
from tests.support.server import eventually
from threads.models import Thread

NIGHTLY = """description: Checks refunds.
tools: [refund, "look*"]
schedule: {cron: 0 2 * * *, timezone: Europe/Berlin, request: Check them.}"""


def run(*arguments, **options):
    call_command(*arguments, stdout=(out := io.StringIO()), **options)
    return out.getvalue()


def test_the_command_lists_models_tools_gates_and_the_next_run(rig, write):
    rig.traveller.move_to(datetime(2027, 1, 5, 12, tzinfo=UTC))
    write(NIGHTLY)
    assert run("agents").splitlines() == [
        "support  Checks refunds.",
        "  Models    default",
        "  Tools     refund, lookup",
        "  Gates     refund: always",
        "  Schedule  At 02:00 every day (Europe/Berlin)",
        "  Next run  2027-01-06 02:00 CET",
    ]
    assert json.loads(run("agents", "--json"))["agents"][0]["next_run"] == "2027-01-06T01:00:00.000000Z"


@pytest.mark.parametrize(("tools", "has_it"), [("ask_person", True), ('"*"', True), ("sleep", False)])
def test_an_author_is_told_that_ask_person_goes_to_staff(alice, write, tools, has_it):
    write(f"tools: {tools}")
    for shown in (run("agents"), alice.get("/agents/").text, alice.get("/agents/support").text):
        assert ("never to the customer" in shown) is has_it


def test_the_command_lists_the_sound_agents_and_then_fails(write):
    write("")
    write("modle: fast", name="misspelt")
    write("tools: refnud", name="unknown")
    with pytest.raises(CommandError):
        call_command("agents", "--json", stdout=(out := io.StringIO()))
    listed = json.loads(out.getvalue())
    assert [each["name"] for each in listed["agents"]] == ["support"]
    assert len(listed["mistakes"]) == 2


def test_the_command_says_how_to_write_a_first_agent(write):
    assert f"NAME.md in {write.folder}" in run("agents")


def test_a_files_text_suits_any_terminal(write):
    write('description: "\\e[2Jé"\n"\\e[2J": 1')
    call_command("agents", stdout=(out := io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)))
    assert b"\x1b" not in out.buffer.getvalue()


def test_a_mistake_fails_the_check_but_not_the_list_of_tools(rig, write):
    write("tools: refnud")
    with pytest.raises(CommandError, match=r"support\.md: tools: No tool matches"):
        run("check")
    assert "refund" in run("tools", skip_checks=False)


@pytest.mark.slow
@pytest.mark.parametrize("command", [["serve", "--port", "0"], ["worker"]], ids=["serve", "worker"])
def test_a_mistake_stops_the_start(server, write, command):
    path = write("tools: refnud")
    server.settings["FLOWRS_AGENTS"] = str(write.folder)
    done = server.run(*command)
    assert done.returncode == 1
    assert f"flowrs cannot start.\n{path}: tools: No tool matches 'refnud'" in done.stderr


@pytest.mark.slow
def test_a_server_that_reloads_takes_up_a_new_file(server, fake, write):
    write("color: red")
    server.settings["FLOWRS_AGENTS"] = str(write.folder)
    server.start("--reload")
    write("", "You are new.", name="newcomer")
    server.api_client.until(server.api_client.start(agent="newcomer"), "idle")
    assert "You are new." in fake.requests[-1].system
    assert eventually(lambda: "are ignored: color" in server.log)


def test_the_page_counts_an_agents_threads_and_their_spend_once(rig, api_client, alice, model, write):
    write(NIGHTLY.replace("refund,", "refund, spawn_thread,"))
    model.script(call("spawn_thread", {"instructions": "Help."}))
    id = api_client.start(agent="support")
    rig.settle()
    api_client.ok("POST", f"/api/threads/{id}/fork", {"at": 1})
    api_client.start()
    rig.settle()
    page = alice.get("/agents/").text
    assert '<a href="/threads/?agent=support">2 threads</a>' in page
    assert f"{api_client.thread(id)['spent']['tokens']:,} tokens" in page
    assert "asks a person: <bdi>always" in page
    assert "At 02:00 every day (Europe/Berlin)" in page


def test_the_page_starts_one_thread_for_a_double_click(alice, model, write):
    write("", name="gpt-4.1")
    first, second = (alice.post("/agents/gpt-4.1", {"request": "Hello.", "key": "once"}) for _ in range(2))
    assert first.url == second.url == f"/threads/{Thread.objects.get(agent='gpt-4.1').pk}"


def test_a_start_that_is_refused_keeps_what_was_typed(alice, model, write):
    write("tools: gone")
    response = alice.post("/agents/support", {"request": "My long request."})
    assert response.status_code == 400
    assert "My long request." in response.text


@pytest.mark.parametrize("path", ["/agents/", "/agents/support"])
def test_a_files_text_stays_text_and_is_for_persons_only(alice, write, path):
    write("description: <b>bold\ntools: [<b>]\nmodel: <b>\n<b>: 1", "<b>bold")
    page = alice.get(path).text
    assert "&lt;b&gt;bold" in page
    assert "<b>" not in page
    assert Client().get(path).status_code == 302


def test_the_page_says_how_to_write_a_first_agent(alice, write):
    assert "No agents yet" in alice.get("/agents/").text
    assert alice.get("/agents/nobody").status_code == 404
