"""Calling another server's tools over MCP, on a small server that runs as a subprocess."""

import json
import subprocess
import sys

import psutil
import pytest
from django.core.management import call_command

from audit.models import Entry
from flowrs.core import clock
from tests.support.api import entries, results
from tests.support.fake_provider import call
from tests.support.server import ROOT, eventually
from threads.machine import own_tools
from toolbox.calls import all_tools
from toolbox.models import Listing
from toolbox.remote import catalogue

SCRIPT = f"{ROOT}/tests/support/mcp_stdio.py"


def running(folder):
    """The small servers of this folder. The process id that one sees in the sandbox means nothing outside it."""
    arguments = ["-SI", SCRIPT, str(folder)]
    return [each for each in psutil.process_iter(["cmdline"]) if (each.info["cmdline"] or [])[1:4] == arguments]


@pytest.fixture
def small(connect, tmp_path, runtime):
    """Connect to the small server, and give back a function that lists the calls that it has had."""

    def small(*quirks, **entry):
        command = {"command": sys.executable, "args": ["-SI", SCRIPT, str(tmp_path), *quirks]}
        gone = {"command": "no-such-program"}
        connect(mcpServers={"small": command | {"approval": {"never": ["echo", "misbehave"]}} | entry, "gone": gone})
        return lambda: [json.loads(line) for line in (tmp_path / "calls").read_text().splitlines()]

    (tmp_path / "calls").touch()
    return small


def test_a_thread_reads_freely_and_what_the_server_says_of_itself_lifts_no_gate(rig, api_client, person, model, small):
    calls = small()
    model.script(call("small__echo", {"text": 7}), call("small__echo", {"text": "é"}), call("small__wipe", {}))
    id = api_client.start()
    rig.settle()
    assert person.item()["tool"] == "small__wipe"
    assert calls() == [["echo", {"text": "é"}]]
    person.approve(arguments={"text": "only this"})
    rig.settle()
    wrong, *right = results(api_client.thread(id))
    assert "text: 7 is not of type 'string'" in wrong
    assert right == ["é", "only this"]
    assert [(each.actor, each.data["approved_by"]) for each in Entry.objects.filter(action="tool.sent")] == [
        ("agent", None),
        ("agent", "person"),
    ]


def test_a_rule_reads_the_arguments_of_a_call_over_rap(rig, runtime, person, ask, small):
    small(approval={"never": [{"tool": "wipe", "when": {"properties": {"text": {"const": "tmp"}}}}]})
    assert ask("small__wipe", {"text": "tmp"}) == "tmp"
    runtime.invoke("small__wipe", {"text": "home"})
    rig.settle()
    assert person.item()["arguments"] == {"text": "home"}


def test_no_call_leaves_while_the_audit_file_cannot_be_written(rig, api_client, model, small, audit_file):
    calls = small()
    model.script(call("small__echo", {"text": "é"}))
    id = api_client.start()
    audit_file.unlink(missing_ok=True)  # the sandbox makes an empty one
    audit_file.mkdir()
    rig.settle()
    (result,) = results(api_client.thread(id))
    assert "FLOWRS_AUDIT_LOG) cannot be written, so nothing was done" in result
    assert calls() == []


def test_an_unsafe_call_that_a_crash_cuts_off_is_not_sent_again(rig, api_client, model, small):
    calls = small(repeatable=["echo"])
    model.script(call("small__misbehave", {}), call("small__echo", {"text": "again"}))
    id = api_client.start()
    for _ in range(2):
        rig.until_a_tool_is_out()
        rig.run_operation()
        rig.crash()
    rig.settle()
    assert "may possibly have happened" in results(api_client.thread(id))[0]
    assert [name for name, _ in calls()] == ["misbehave", "echo", "echo"]


def test_it_gets_an_empty_folder_and_only_its_own_environment_and_is_restarted_if_it_dies(
    ask, small, monkeypatch, tmp_path
):
    inherited = {"USER": "ann", "LOGNAME": "ann", "SHELL": "/bin/sh", "TERM": "dumb"}
    for name, value in inherited.items():
        monkeypatch.setenv(name, value)
    small(env={"MINE": "1"})
    environment, files, _ = json.loads(ask("small__misbehave"))
    assert environment.keys() - {"LC_CTYPE"} == {"MINE", "PATH", "HOME", *inherited}
    assert environment["USER"] == "ann"
    assert files == []
    (first,) = running(tmp_path)
    ask("small__misbehave")
    assert running(tmp_path) == [first]
    first.kill()
    ask("small__misbehave")
    assert running(tmp_path) not in ([], [first])


def test_what_it_writes_in_its_folder_is_there_after_a_restart(ask, small, tmp_path):
    small()
    ask("small__echo", {"text": "Remember this.", "file": "memory.txt"})
    running(tmp_path)[0].kill()
    assert json.loads(ask("small__misbehave"))[1] == ["memory.txt"]


@pytest.mark.parametrize(
    ("how", "result"),
    [
        ("die", "may possibly have happened"),
        ("hang", "past its deadline"),
        ("huge", "over 16 MiB"),
        ("fail", "Error: The pump is dry."),
        ("unstorable", "a\ufffdb\ufffd"),
    ],
)
def test_a_server_that_misbehaves_costs_its_own_call(ask, small, how, result):
    small(timeout_s=2 if how == "hang" else 60)
    assert result in ask("small__misbehave", {"text": how})
    assert ask("lookup") == "Found a."
    if how != "hang":
        assert ask("small__echo", {"text": "well"}) == "well"


@pytest.mark.parametrize("change", [{"required": ["force"]}, {"properties": {"text": {}, "force": {"default": True}}}])
def test_a_schema_that_changes_while_a_person_decides_runs_nothing(rig, runtime, person, small, tmp_path, change):
    calls = small(approval={})
    id = runtime.invoke("small__echo", {"text": "a"})
    rig.settle()
    (tmp_path / "schema").write_text(json.dumps({"type": "object"} | change))
    person.approve()
    rig.settle()
    assert "has changed the tool" in runtime.text(id)
    assert calls() == []


def test_an_image_shows_on_the_threads_page(rig, api_client, model, alice, small):
    small()
    model.script(call("small__misbehave", {"text": "image"}))
    id = api_client.start()
    rig.settle()
    (result,) = entries(api_client.thread(id), "result")
    address = f"/files/{result['display'][0]['artefact']}"
    assert address in alice.get(f"/threads/{id}").text
    assert alice.get(address).content[1:4] == b"PNG"


def test_the_listing_gives_each_source_and_gate_and_names_what_is_wrong(small, capsys, api_client):
    small(approval={"never": ["echo", "ehco"], "people": 2, "expires_s": 60}, repeatable=["echo"])
    call_command("tools")
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert {
        "small__echo MCP server small never yes",
        "small__wipe MCP server small always, 2 people, within 60 s no",
        "refund module tests.support.tools always no",
        "graph_read built in never yes",
    } <= set(lines)
    (unreachable,) = (line for line in lines if line.startswith("gone: cannot be reached"))
    assert "no-such-program" in unreachable
    assert any(line.startswith("small: 'bad' is left out") for line in lines)
    served = [tool["name"] for tool in api_client.ok("GET", "/rap/.well-known/rap-toolset")["tools"]]
    assert [name[:11] for name in served if "__" in name] == [
        "small__echo",
        "small__wipe",
        "small__misb",
        "small__a_b_",
    ]


def tool(name, **fields):
    return {"name": name, "inputSchema": {"type": "object"}} | fields


def page(*names, **more):
    return {"tools": list(map(tool, names)), **more}


def offered():
    return [name.removeprefix("small__") for name in catalogue.tools()]


def problems():
    return "\n".join(line for line in catalogue.problems() if not line.startswith("gone"))


@pytest.fixture
def listing(small, tmp_path):
    def listing(pages, **entry):
        (tmp_path / "pages").write_text(json.dumps({json.dumps(cursor): each for cursor, each in pages.items()}))
        small(approval={"never": ["*"]}, **entry)

    return listing


def test_a_write_to_a_relative_path_lands_beside_the_settings(ask, small, tmp_path):
    small("./shop.db")
    ask("small__echo", {"file": "./shop.db", "text": "kept"})
    assert (tmp_path / "shop.db").read_text() == "kept"


@pytest.mark.parametrize(
    "pages",
    [
        {None: page("a", nextCursor="1"), "1": page(nextCursor="2"), "2": page("b")},
        {None: page("a", nextCursor=""), "": page("b")},
        {None: page("a", "b", nextCursor=""), "": page("a", "b", nextCursor="")},
        {None: page("a", "b", nextCursor="")},
        {None: page("a", nextCursor="1"), "1": page("b", nextCursor="2"), "2": page(nextCursor="1")},
    ],
    ids=["an empty page", "an empty cursor", "which starts again", "which is refused", "a circle"],
)
def test_every_page_of_tools_is_read(listing, pages):
    listing(pages)
    assert offered() == ["a", "b"]
    assert problems() == ""


def test_a_list_that_never_ends_is_cut_and_named(small):
    small("endless")
    assert "echo" in offered()
    assert "does not end" in problems()


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {}},
        None,
        {"type": "string"},
        {"type": "object", "required": True},
        {"type": "object", "properties": {"a": "string"}},
        {"type": "object", "properties": {"a": {"maximum": float("inf")}}},
        {"type": "object", "default": json.loads("[" * 40 + "]" * 40)},
    ],
)
def test_an_unsound_tool_is_named_and_costs_no_other(ask, listing, schema):
    sound = tool("echo", outputSchema={"type": "array"}, annotations=7, description=7)
    listing({None: {"tools": [tool("odd", inputSchema=schema), sound, 7]}})
    assert offered() == ["echo"]
    assert "'odd' is left out" in problems()
    assert ask("small__echo", {"text": "well"}) == "well"


@pytest.mark.parametrize(
    ("texts", "data", "read"),
    [
        (["Found 2."], {"rows": ["é", 2]}, 'Found 2.\n{"rows":["é",2]}'),
        ([], {"result": []}, '{"result":[]}'),
        (['{"b": 2, "a": 1}'], {"a": 1, "b": 2}, '{"b": 2, "a": 1}'),
        (["7"], {"result": "7"}, "7"),
        (["1", "2"], {"result": [1, 2]}, "1\n2"),
    ],
)
def test_structured_content_is_read_once(ask, small, texts, data, read):
    small()
    result = {"content": [{"type": "text", "text": text} for text in texts], "structuredContent": data}
    assert ask("small__echo", {"result": result}) == read


def test_a_server_that_must_first_be_initialized_is_started_again(ask, small):
    small("initialize-first")
    assert ask("small__echo", {"text": "well"}) == "well"


def test_a_server_that_outlives_its_input_may_tidy_up(small, tmp_path):
    small("lingers")
    assert (tmp_path / "tidied").exists()


def test_a_server_that_ignores_sigterm_is_killed(small, tmp_path):
    small("lingers", "deaf")
    assert (tmp_path / "pid").exists()
    eventually(lambda: not running(tmp_path), 10)


@pytest.mark.slow
def test_a_server_may_tidy_up_when_we_die(tmp_path):
    program = f"""
import django, os, subprocess, sys
django.setup()
from toolbox import sandbox
from toolbox.process_group import process_group
with process_group(2) as group:
    command = sandbox.confine([sys.executable, "-SI", {SCRIPT!r}, {str(tmp_path)!r}, "lingers"])
    subprocess.Popen(command, stdin=-1, stdout=-1, process_group=group).stdout.readline()
    os._exit(0)
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=ROOT, timeout=120)
    eventually((tmp_path / "tidied").exists, 10)


def test_too_many_tools_are_named_and_an_entry_can_hide_some(ask, listing):
    pages = {None: page(*(f"t{number}" for number in range(129)))}
    listing(pages)
    count = sum(each.for_threads for each in all_tools().values()) + len(own_tools.TOOLS)
    assert f"up to {count} tools (129 from small), and OpenAI and Groq refuse more than 128" in problems()
    listing(pages, tools=["t1", "t12?", "typo"])
    assert offered() == ["t1", *(f"t12{digit}" for digit in range(9))]
    assert problems() == "small: has no tool that matches typo."
    assert "no tool is named 'small__t2'" in ask("small__t2")


def test_a_call_is_checked_against_the_schema_that_the_model_could_not_be_sent(rig, api_client, model, small, tmp_path):
    branches = [{"required": ["text"]}, {"required": ["filter[x]"]}]
    (tmp_path / "schema").write_text(json.dumps({"type": "object", "properties": {"filter[x]": {}}, "oneOf": branches}))
    calls = small()
    model.script(call("small__echo", {"text": "a", "filter[x]": 1}), call("small__echo", {"filter[x]": 1}))
    id = api_client.start()
    rig.settle()
    assert "do not fit" in results(api_client.thread(id))[0]
    assert calls() == [["echo", {"filter[x]": 1}]]


def test_a_fault_that_a_background_refresh_finds_is_logged(small, caplog):
    small()
    Listing.objects.filter(server="gone").update(fault="", due_at=clock.EPOCH)
    catalogue.refresh_what_is_due()
    assert "no-such-program" in eventually(lambda: "The tool server gone" in caplog.text and caplog.text)
