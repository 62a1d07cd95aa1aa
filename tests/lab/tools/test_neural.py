import json
import re
from types import SimpleNamespace

import pytest
from django.db import transaction

from journal.models import Task
from lab.jobs import building, kind
from lab.jobs.withholding import pad_duration
from lab.models import Graph, Recording
from tests.journal.test_erasure import tables_with
from tests.support.api import GRAPH, results
from tests.support.factories import GraphFactory
from tests.support.fake_provider import call
from toolbox.call import TaskCall

MARKER = 731.25
UNMARK = {"nodes": {"eeg": {"neural": None}}}


def graph(*values):
    source = {"kind": "series", "values": list(values), "neural": True}
    return {"rate_hz": 100, "nodes": {"eeg": source, "out": {"kind": "scope", "in": "eeg"}}}


def without_ids(value):
    return re.sub(r"sha256:\w+|\b(jb|gr|ws|iv|th|rv)-[0-9a-f]+|20\d\d-[-\d]+T[\d:.]+Z|call_\d+", "_", json.dumps(value))


@pytest.fixture(autouse=True)
def quanta(monkeypatch):
    """The quantum that each piece of neural work would have been padded to. Nothing sleeps."""
    waited = []
    monkeypatch.setattr("lab.jobs.withholding.pad_duration", lambda began, quantum_s, *_: waited.append(quantum_s))
    return waited


@pytest.fixture
def open_on(read):
    def open_on(document):
        id = GraphFactory(document=document).id
        return id, {"workspace": read("workspace_open", {"graph": id})["workspace"]}

    return open_on


@pytest.mark.slow
def test_two_recordings_give_a_client_the_same_answers(rig, api_client, person, runtime, open_on, quanta):
    transcripts = []
    for values in ([0, 0, 0], [MARKER, -1e30, 1e30]):
        id, workspace = open_on(graph(*values))
        received = []

        def ask(tool, workspace=workspace, received=received, **arguments):
            call = runtime.invoke(tool, workspace | arguments)
            rig.settle()
            for item in person.items():
                person.approve(item)
                rig.settle()
            received.extend(runtime.messages(call))
            return received[-1]["text"]

        explode = {"nodes": {"big": {"kind": "multiply", "in": ["eeg"] * 30}, "out": {"in": "big"}}}
        ask("graph_read")
        ask("graph_check", patch={"nodes": {"eeg": {"kind": "gain"}}})
        ask("graph_run", seconds=1, patch=explode, plot=True)
        ask("graph_run", seconds=1, patch=UNMARK)
        ask("graph_prove", node="out", low=-1, high=1, patch=UNMARK)
        firmware = json.loads(ask("firmware_build"))["firmware"]
        ask("twin_run", firmware=firmware, seconds=0.1, plot=True)
        ask("rap_watch_twin", firmware=firmware, seconds=0.1, chunk_points=2)
        received.append(json.loads(api_client.get(f"/api/tasks/{firmware}").content)["phase"])
        ask("task_read", {}, task=firmware)
        ask("graph_propose", patch=UNMARK, reason="Drop the mark.")
        ask("graph_run", seconds=1)
        received += [api_client.ok("GET", f"/api/graphs/{id}"), api_client.ok("GET", "/api/graphs")["results"][0]]
        ask("graph_propose", patch={"nodes": {"eeg": {"values": [0, 0, 0]}}}, reason="A guess.")
        transcripts.append(without_ids(received))
        assert person.ok("GET", f"/api/graphs/{id}")["neural"]
    assert transcripts[0] == transcripts[1]
    assert quanta[:7] == quanta[7:]
    assert quanta[2:4] == [32, 5]
    assert transcripts[0].count("withheld") > 12
    assert "image" not in transcripts[0]


def test_a_digest_is_salted_for_each_result(read, open_on):
    _, workspace = open_on(graph(1, 2))
    first, second = (read("graph_run", workspace | {"seconds": 1}) for _ in range(2))
    assert first["samples"] == 100
    assert first["digest"] != second["digest"]


def test_a_person_releases_one_result_to_its_caller_within_a_day(
    rig, ask, read, runtime, person, alice, open_on, audit_file
):
    _, workspace = open_on(graph(MARKER))
    task, other = ({"task": read("graph_run", workspace | {"seconds": 1})["task"]} for _ in range(2))
    assert "withheld from you" in ask("neural_release", task, group_id="another thread")
    id = runtime.invoke("neural_release", task)
    rig.settle()
    assert runtime.messages(id) == []
    assert str(MARKER) in alice.get("/review/").text
    assert person.decide(person.item(), arguments=other).status_code == 400
    person.approve()
    rig.settle()
    assert json.loads(runtime.text(id))["sinks"]["out"]["max"] == MARKER
    log = audit_file.read_text()
    assert "neural.released" in log
    assert str(MARKER) not in log
    assert str(MARKER) not in ask("task_read", task) + ask("graph_run", workspace | {"seconds": 1})
    rig.pass_time(days=1, minutes=1)
    assert "in the last day" in ask("neural_release", other)


def test_no_model_reads_the_values_nor_a_persons_edit_that_holds_some(rig, api_client, person, model):
    constant = {"nodes": {"level": {"kind": "constant", "value": MARKER, "neural": True}}}
    document = graph(MARKER)
    document["nodes"] |= constant["nodes"]
    propose = call("graph_propose", {"patch": {"name": "b"}, "reason": "Why not."})
    model.script(call("graph_read", {}), propose, call("graph_read", {}), call("graph_run", {"seconds": 1}))
    id = person.start(graph=document)
    rig.settle()
    edit = {"nodes": {"more": {"kind": "series", "values": [MARKER]}, "level": {"neural": None}}}
    person.approve(arguments={"patch": edit, "reason": "Mine."})
    rig.settle()
    assert len(results(thread := api_client.thread(id))) == 4
    assert str(MARKER) not in json.dumps(thread) + "".join(seen.text for seen in model.requests)


def test_a_recording_enters_a_graph_only_by_approval_and_is_then_kept(
    rig, ask, api_client, person, runtime, alice, workspace
):
    for id in ("rec-used", "rec-unused"):
        Recording.objects.create(id=id, owner="agent", values=[MARKER])
    patch = {"nodes": {"eeg": {"kind": "series", "recording": "rec-used"}, "out": {"in": "eeg"}}}
    document = GRAPH | {"nodes": {"eeg": patch["nodes"]["eeg"]}}
    assert "approved patch" in ask("graph_run", workspace | {"seconds": 1, "patch": patch})
    assert "approved patch" in ask("workspace_open", {"graph": document})
    assert api_client.post("/api/graphs", {"document": document}).status_code == 403
    assert api_client.post("/api/threads", {"request": "x", "graph": document}).status_code == 403
    runtime.invoke("graph_propose", workspace | {"patch": patch, "reason": "Play it."})
    rig.settle()
    for decided in (False, True):
        rig.pass_time(days=2)
        rig.run_periodic_jobs()
        assert list(Recording.objects.values_list("id", flat=True)) == ["rec-used"]
        if not decided:
            assert "731" in alice.get("/review/").text
            person.approve()
    assert Graph.objects.get().neural == ["eeg"]


@pytest.mark.parametrize(("took", "ends"), [(0.1, 3), (2.9, 3), (3.1, 6)])
def test_a_duration_is_padded_to_the_next_multiple_of_its_quantum(monkeypatch, took, ends):
    now = [took]
    clock = SimpleNamespace(monotonic=lambda: now[-1], sleep=lambda seconds: now.append(now[-1] + seconds))
    monkeypatch.setattr("lab.jobs.withholding.time", clock)
    pad_duration(0, 3)
    assert now[-1] == pytest.approx(ends)


@pytest.mark.slow
def test_a_late_mark_covers_an_earlier_build_and_a_release_shows_the_patch(rig, person, runtime, read, open_on, alice):
    unmarked = graph(MARKER, 2)
    del unmarked["nodes"]["eeg"]["neural"]
    id, workspace = open_on(unmarked)
    patch = {"nodes": {"scaled": {"kind": "gain", "in": "eeg", "k": 0.125}, "out": {"in": "scaled"}}}
    firmware = read("firmware_build", workspace | {"patch": patch})["firmware"]
    person.ok("PUT", f"/api/graphs/{id}", {"document": graph(MARKER, 2), "version": 1})
    ran = read("twin_run", {"firmware": firmware, "seconds": 0.05})
    assert ran["withheld"] == "neural"
    assert "series" not in ran
    runtime.invoke("neural_release", {"task": ran["task"]})
    rig.settle()
    card = alice.get("/review/").text
    assert "0.125" in card
    assert "Edit before approving" not in card


@pytest.fixture
def forever(configure):
    configure(FLOWRS_KEEP_ENDED_S="forever", FLOWRS_KEEP_QUIET_S="forever")


def test_no_setting_keeps_a_withheld_result_past_a_day(rig, forever, read, open_on):
    read("graph_run", open_on(graph(MARKER))[1] | {"seconds": 1})
    assert tables_with(str(MARKER)).count("lab_job") == 1
    rig.pass_time(days=1, seconds=1)
    rig.run_periodic_jobs()
    assert "lab_job" not in tables_with(str(MARKER))


def test_no_setting_keeps_a_neural_job_past_a_day(rig, forever, api_client):
    with transaction.atomic():
        job = kind.start(TaskCall("call", task=api_client.start()), building.JOB_TYPES[0], {}, is_neural=True)
    api_client.post(f"/api/tasks/{job}/cancel")
    rig.pass_time(days=1, seconds=1)
    assert Task.objects.get(id=job).is_erased


@pytest.mark.parametrize(("end", "days"), [("left quiet", 30), ("forked", 30), ("closed by its model", 1)])
def test_no_setting_keeps_a_released_result_longer_than_the_defaults(rig, forever, person, model, end, days):
    model.script(call("graph_run", {"seconds": 1}))
    id = person.start(graph=graph(MARKER))
    rig.settle()
    model.script(call("neural_release", {"task": json.loads(results(person.thread(id))[0])["task"]}))
    person.say(id, "Ask for it.")
    rig.settle()
    if end == "closed by its model":
        model.script(call("close_thread", {}))
    person.approve()
    rig.settle()
    if end == "forked":
        person.ok("POST", f"/api/threads/{id}/fork", {"at": person.thread(id)["history"][-1]["seq"]})
        rig.settle()
    assert {"threads_entry", "review_item"} <= set(tables_with(str(MARKER)))
    rig.pass_time(days=days, seconds=1)
    rig.run_periodic_jobs()
    assert set(tables_with(str(MARKER))) == {"lab_graph", "lab_version"}


def test_no_setting_keeps_a_proposal_for_a_neural_graph_past_30_days(rig, forever, person, model):
    model.script(call("graph_propose", {"patch": {"name": "b"}, "reason": "Why not."}))
    person.start(graph=graph(MARKER))
    rig.settle()
    rig.pass_time(days=24)
    assert "cancelled and erased" in person.item()["warning"]
