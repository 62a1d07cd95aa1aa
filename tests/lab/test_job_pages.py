"""What the pages say of a job. The engines are replaced by their results, since tests/lab/engines covers them."""

import json

import pytest

from journal.models import Artefact
from lab import subprocesses
from lab.jobs import withholding
from lab.models import Graph, Job
from tests.support.api import GRAPH, cutoff, entries
from tests.support.factories import ThreadFactory
from tests.support.fake_provider import call

PATCH = {"patch": cutoff(7)["patch"]}
CLAIM = {"node": "out", "high": 0.25}
RESULTS = {
    "prover": {"verdict": "refuted", "arithmetic": "float32", "method": "search", "trace": {"steps": 9, "value": 0.3}},
    "firmware": {"c": "", "linker_script": "", "elf": "", "flash_bytes": 1, "ram_bytes": 1},
}


@pytest.fixture(autouse=True)
def _engines(monkeypatch):
    def messages(engine, *_):
        yield {"result": RESULTS[engine]}

    monkeypatch.setattr(subprocesses, "messages", messages)
    monkeypatch.setattr(withholding, "pad_duration", lambda *_: None)


@pytest.fixture
def prove(rig, api_client, model):
    """Have a thread ask for a proof with a patch, and return the thread."""

    def prove(graph):
        model.script(call("graph_prove", CLAIM | PATCH))
        id = api_client.start(graph=graph)
        rig.settle()
        return api_client.thread(id)

    return prove


def test_a_patched_proof_says_so_and_links_to_its_thread_and_version(prove, alice, person):
    thread = prove(GRAPH)
    address, graph = f"/jobs/{Job.objects.get().pk}", thread["graph"]
    page = alice.get(address).text
    assert f'a patched copy of <a href="/graphs/{graph}/1">' in page
    assert "cutoff_hz" in page
    assert f'href="/threads/{thread["id"]}"' in page
    assert "same as the latest" not in page
    (link,) = entries(thread, "result")[0]["display"]
    assert link["label"] == "refuted with a patch"
    assert link["tone"] == "bad"
    assert '"badge bad">refuted with a patch<' in alice.get(f"/threads/{thread['id']}").text

    patched = json.loads(json.dumps(GRAPH).replace('"cutoff_hz": 20', '"cutoff_hz": 7'))
    person.ok("PUT", f"/api/graphs/{graph}", {"document": patched, "version": 1})
    assert "same as the latest" in alice.get(address).text
    person.close(thread["id"])
    person.request("DELETE", f"/api/graphs/{graph}")
    assert "a patched copy of a graph that has been deleted" in alice.get(address).text


def test_a_withheld_verdict_stays_out_of_what_a_client_reads(prove):
    thread = prove(GRAPH | {"nodes": GRAPH["nodes"] | {"wave": {"kind": "constant", "value": 1, "neural": True}}})
    assert entries(thread, "result")[0]["display"][0]["label"] == "withheld with a patch"


def test_builds_of_different_documents_or_targets_have_different_file_names(ask, workspace):
    for more in ({}, {"target": "m0plus"}, PATCH, {"patch": cutoff(8)["patch"]}):
        ask("firmware_build", workspace | more)
    names = set(Artefact.objects.filter(name__endswith=".elf").values_list("name", flat=True))
    assert len(names) == 4
    assert {name for name in names if "patched" not in name} == {"smoothing-v1-m4f.elf", "smoothing-v1-m0plus.elf"}


def test_a_runtime_cannot_pass_its_job_off_as_one_of_our_threads(ask, runtime, workspace, alice):
    runtime.group = ThreadFactory().pk
    page = alice.get(f"/jobs/{json.loads(ask('graph_prove', workspace | CLAIM))['task']}").text
    assert f"/threads/{runtime.group}" not in page
    assert "patched" not in page


def test_the_list_has_each_job_newest_first_until_it_is_erased(rig, ask, runtime, workspace, alice, client):
    ask("graph_prove", workspace | CLAIM | PATCH)
    runtime.invoke("firmware_build", workspace)
    rig.settle(holding=lambda operation: operation.kind == "job_run")
    page = alice.get("/jobs/", {"graph": Graph.objects.get().id}).text
    assert page.index(">running<") < page.index('"badge bad">refuted with a patch<')
    assert "There are no jobs" in alice.get("/jobs/", {"graph": "gr-other"}).text
    assert client.get("/jobs/").status_code == 302
    rig.settle()
    rig.pass_time(days=1, minutes=1)
    assert "There are no jobs" in alice.get("/jobs/").text
