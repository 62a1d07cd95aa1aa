import base64
import io
import json
import threading

import psutil
import pytest
from PIL import Image

from flowrs.core.config import config
from journal.models import Artefact, Task
from lab import subprocesses
from lab.engines import Fault
from lab.models import Job
from tests.support.api import GRAPH, cutoff, results, waits
from tests.support.fake_provider import call
from tests.support.server import eventually

PATCH = {"patch": cutoff(7)["patch"]}
CLAIM = {"node": "out", "low": -2, "high": 2}


def is_a_job(operation):
    return operation.kind == "job_run"


@pytest.mark.slow
def test_the_card_shows_the_proofs_and_builds_of_exactly_its_patch(rig, read, runtime, workspace, person, alice):
    proof = read("graph_prove", workspace | CLAIM | PATCH)
    assert proof["verdict"] == "proved"
    assert proof["arithmetic"] == "float32"
    assert read("graph_prove", workspace | CLAIM | PATCH | {"high": 0.25})["verdict"] == "refuted"
    read("graph_prove", workspace | CLAIM | {"low": -77.5})  # of the graph as it is
    build = read("firmware_build", workspace | PATCH | {"target": "m0plus"})
    assert build["symbols"] == {"out": "out"}
    assert build["flash_bytes"] > 100
    assert build["ram_bytes"] > 0
    twin = read("twin_run", {"firmware": build["firmware"], "seconds": 0.2})["series"]["out"]
    own = read("graph_run", workspace | PATCH | {"seconds": 0.2})["sinks"]["out"]
    assert twin["samples"] == 200
    assert twin["max"] == pytest.approx(own["max"], abs=1e-4)
    assert json.loads(read("task_read", {"task": build["task"]})["result"]) == build

    runtime.invoke("graph_propose", workspace | cutoff(7))
    rig.settle()
    card, shown = alice.get("/review/").text, person.item()["shown"]
    in_order = ["refuted in float32", "proved in float32", "Cortex-M0+", "200 ticks"]
    assert sorted(in_order, key=card.index) == in_order
    assert "-77.5" not in card
    elf = f"/files/{Artefact.objects.get(name__endswith='.elf').id}"
    assert elf in card
    assert alice.get(elf).content[:4] == b"\x7fELF"
    assert person.get(elf).status_code == 302
    assert "SysTick_Handler" in alice.get(f"/files/{Artefact.objects.get(name__endswith='.c').id}").text
    assert "flash_bytes" in alice.get(f"/jobs/{build['task']}").text

    read("graph_prove", workspace | CLAIM | PATCH | {"low": -88.5})
    assert "-88.5" in alice.get("/review/").text.partition("since it was proposed")[2]
    rig.pass_time(days=1, minutes=1)
    rig.run_periodic_jobs()
    card = alice.get("/review/").text
    assert person.item()["shown"] == shown
    assert "Cortex-M0+" in card
    assert "/files/" not in card
    assert Artefact.objects.count() == 0
    assert Job.objects.count() == 0


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("graph_prove", CLAIM | {"node": "smoth"}, 'Did you mean "smooth"'),
        ("graph_prove", CLAIM | {"low": 3}, "Swap"),
        ("graph_prove", {"node": "out"}, "low, high or both"),
        ("firmware_build", {"target": "z80"}, "m0plus"),
        ("firmware_build", {"patch": {"nodes": {"out": None}}}, "no sink"),
        ("twin_run", {}, "exactly one"),
        ("twin_run", {"firmware": "jb-0"}, "No finished build"),
        ("twin_run", {"elf_base64": "!"}, "not base64"),
        ("twin_run", {"elf_base64": base64.b64encode(b"MZ").decode()}, "not an ELF"),
        ("twin_run", {"elf_base64": base64.b64encode(b"\x7fELF\1\1\1").decode()}, "ELF"),
        ("twin_run", {"demo": True, "seconds": 601}, "600"),
        ("twin_run", {"demo": True, "rate_hz": 10_001}, "10000"),
        ("twin_run", {"demo": True, "symbols": ["nothing"]}, "nothing"),
        ("rap_watch_twin", {"demo": True, "seconds": 600, "chunk_points": 1}, "10,000 events"),
        ("lsl_list", {}, "FLOWRS_LSL_GATEWAY"),
        ("rap_watch_lsl", {}, "FLOWRS_LSL_GATEWAY"),
    ],
)
def test_bad_input_gets_an_error_that_names_the_cause(ask, workspace, tool, arguments, cause):
    text = ask(tool, workspace | arguments)
    assert text.startswith("Error: "), text
    assert cause in text, text


def test_a_thread_holds_nothing_while_its_job_runs_again_after_a_crash(rig, api_client, model):
    model.script(call("graph_prove", CLAIM | {"node": "none"}), call("graph_prove", CLAIM))
    id = api_client.start(graph=GRAPH)
    rig.settle(holding=is_a_job)
    assert waits(api_client.thread(id)) == ["tool"]
    assert [each.task[:2] for each in rig.operations] == ["jb"]
    rig.crash()
    rig.settle()
    refused, proved = results(api_client.thread(id))
    assert "not a node" in refused
    assert json.loads(proved)["verdict"] == "proved"
    assert api_client.thread(id)["children"] == []


def test_a_thread_gets_the_lab_only_with_a_graph_and_never_an_instrument(api_client, configure):
    configure(FLOWRS_MCP_HTTP_PROFILE="full")

    def start(tool, **more):
        return api_client.post("/api/threads", {"request": "x", "tools": [tool], **more}).status_code

    assert start("twin_run", graph=GRAPH) == 201
    assert start("twin_run") == 400
    assert {start(tool, graph=GRAPH) for tool in ("instrument_read", "instrument_set", "session_acquire")} == {400}


def test_only_so_many_run_at_once_and_a_cancelled_one_makes_way(rig, api_client, runtime, workspace, configure):
    configure(FLOWRS_LAB_JOBS=1)
    first = runtime.invoke("graph_prove", workspace | CLAIM)
    rig.run_slices()
    second = runtime.invoke("graph_prove", workspace | CLAIM)
    watch = runtime.invoke("rap_watch_task", {"call": second})
    rig.settle(holding=is_a_job)
    jobs = [task for task in api_client.ok("GET", "/api/tasks")["results"] if task["kind"] == "job"]
    assert [job["phase"] for job in jobs] == ["queued", "running"]
    assert len(rig.operations) == 1
    runtime.cancel(first)
    rig.settle()
    assert "cancelled" in runtime.text(first)
    assert "proved" in runtime.text(second)
    assert {"queued", "running", "closed"} <= {event["phase"] for event in runtime.events(watch)}
    assert not Task.objects.live().filter(kind="job").exists()


@pytest.mark.slow
def test_a_job_that_waits_for_room_starts_when_the_running_one_finishes(rig, runtime, workspace, configure):
    configure(FLOWRS_LAB_JOBS=1)
    calls = [runtime.invoke("graph_prove", workspace | CLAIM) for _ in range(2)]
    rig.settle(holding=is_a_job)
    assert len(rig.operations) == 1
    rig.settle()
    assert [json.loads(runtime.text(id))["verdict"] for id in calls] == ["proved", "proved"]


def test_a_job_is_resumed_with_its_thread(rig, api_client, person, model, configure):
    model.script(call("graph_prove", CLAIM))
    id = api_client.start(graph=GRAPH)
    rig.settle(holding=is_a_job)
    configure(FLOWRS_BUILD="second")
    rig.crash()
    person.ok("POST", f"/api/tasks/{id}/resume", {"migrate": True})
    rig.settle()
    assert "proved" in results(api_client.thread(id))[0]


@pytest.mark.slow
def test_an_engine_is_stopped_when_unwanted_late_or_too_large(monkeypatch, configure):
    request = {"demo": True, "symbols": None, "rate_hz": None, "tick_hz": None, "seconds": 600, "chunk_points": 100}
    request |= {"paced": True, "cache": str(config().lab_cache)}
    unwanted = threading.Event()
    with pytest.raises(Fault, match="cancelled"):
        [unwanted.set() for _ in subprocesses.messages("twin", request, 300, lambda: not unwanted.is_set())]
    with pytest.raises(Fault, match="limit of 1 s"):
        list(subprocesses.messages("twin", request, 1))
    monkeypatch.setattr(subprocesses, "MEMORY_BYTES", 2**20)
    with pytest.raises(Fault, match="1 MiB"):
        list(subprocesses.messages("twin", request, 300))
    eventually(lambda: not [each for each in psutil.Process().children() if "lab.engines" in each.cmdline()])


def test_a_watched_twin_sends_chunks_and_then_how_it_ended(rig, runtime):
    id = runtime.invoke("rap_watch_twin", {"demo": True, "seconds": 0.5, "chunk_points": 100})
    rig.settle()
    *chunks, last = runtime.events(id)
    assert [chunk["seq"] for chunk in chunks] == [1, 2, 3, 4, 5]
    assert last["ended"] == "finished"
    assert last["final"] is True
    for series in (series for chunk in chunks for series in chunk["series"].values()):
        assert len(series["points"]) <= 64
        assert series["min"] <= min(series["points"]) < series["max"]


def test_a_restart_cuts_a_watched_twin_off_even_under_a_new_build(rig, runtime, configure):
    id = runtime.invoke("rap_watch_twin", {"demo": True})
    rig.settle(holding=is_a_job)
    configure(FLOWRS_BUILD="second")
    rig.crash()
    rig.settle()
    (last,) = runtime.events(id)
    assert last["ended"] == "cut_off"
    assert "restarted" in last["reason"]
    assert last["final"] is True


def test_an_event_past_the_result_limit_says_so(rig, runtime, receiver, configure):
    configure(FLOWRS_RAP_MAX_RESULT_BYTES=600)
    id = runtime.invoke("rap_watch_twin", {"demo": True, "seconds": 0.1})
    rig.settle()
    assert "cut" in runtime.events(id)[0]
    assert max(len(each.body) for each in receiver.received) <= 600


@pytest.mark.parametrize(("tool", "arguments"), [("graph_run", {}), ("twin_run", {"demo": True})])
def test_a_run_can_carry_its_plot(rig, runtime, workspace, tool, arguments):
    id = runtime.invoke(tool, workspace | arguments | {"seconds": 0.3, "plot": True})
    rig.settle()
    (message,) = runtime.messages(id)
    text, image = message["content"]
    picture = Image.open(io.BytesIO(base64.b64decode(image["data"])))
    assert text["text"] == message["text"]
    assert image["mediaType"] == "image/png"
    assert picture.format == "PNG"
    assert picture.tobytes().count(bytes.fromhex("4f46e5")) > 600  # the trace


@pytest.mark.slow
def test_no_number_of_jobs_pushes_a_refutation_off_the_card(rig, read, runtime, workspace, alice, monkeypatch):
    monkeypatch.setattr("lab.jobs.evidence.MAX_SHOWN", 1)
    for high in (0.125, -1, 2):
        read("graph_prove", workspace | CLAIM | PATCH | {"high": high})
    runtime.invoke("graph_propose", workspace | cutoff(7))
    rig.settle()
    card = alice.get("/review/").text
    assert "0.125" in card
    assert "2 refuted" in card
    assert "1 proved" in card
