import base64
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from lab.engines import Fault
from lab.engines.firmware import SAMPLE_GRAPH
from lab.graph.c_names import symbols
from lab.graph.check import problems
from lab.subprocesses import messages
from tests.lab.engines.boards import CACHE, TARGETS, build, graph, on_twin

AWKWARD_NAMES = [
    *("out", "a b", "a_b", "a-b", "int", "main", "sinf", "ldexp", "uint32_t", "INT32_MAX", "flow_advance", "flow"),
    *("_t1", "9", "выход", "*/ #include <x>\n"),
]


def with_sinks(names):
    """Sink `i` gives `i`."""
    nodes = {f"source {index}": {"kind": "constant", "value": index} for index in range(len(names))}
    return graph(**nodes, **{name: {"kind": "scope", "in": f"source {index}"} for index, name in enumerate(names)})


def test_a_sink_keeps_its_name_wherever_that_is_safe():
    names = ["a b", "a_b", "out", "int", "выход", "café", "SysTick_Handler"]
    expected = ["a_b_2", "a_b", "out", "node_int", "scope", "cafe", "node_SysTick_Handler"]
    assert symbols(with_sinks(names)) == dict(zip(names, expected, strict=True))


def test_symbols_do_not_depend_on_the_order_of_the_nodes():
    assert symbols(with_sinks(AWKWARD_NAMES)) == symbols(with_sinks(AWKWARD_NAMES[::-1]))


@pytest.mark.parametrize("target", TARGETS)
def test_awkward_names_build_and_stay_apart(target):
    found = on_twin(with_sinks(AWKWARD_NAMES), 1, target)
    assert found == {name: [index] for index, name in enumerate(AWKWARD_NAMES)}


def test_no_text_of_the_document_reaches_the_c():
    c = build({**with_sinks(AWKWARD_NAMES), "name": "*/ #error title"})["c"]
    assert c.isascii()
    assert re.findall("#include.*|#error", c) == ["#include <stdint.h>"]


def test_a_graph_with_no_sink_is_refused():
    with pytest.raises(Fault, match="no sink"):
        build(graph(x={"kind": "noise"}))


def test_an_unknown_target_is_refused():
    with pytest.raises(Fault, match='no target "z80"'):
        build(SAMPLE_GRAPH, "z80")


@pytest.mark.parametrize(("n", "excess"), [(10_000, "19,904"), (9288, r"\d{1,3}")], ids=["by its lines", "only just"])
def test_a_graph_that_outgrows_ram_is_refused(n, excess):
    delays = {f"d{index}": {"kind": "delay", "in": f"d{index - 1}", "n": n} for index in range(1, 8)}
    with pytest.raises(Fault, match=f"does not fit in 256 KiB of RAM: it is at least {excess} bytes over"):
        build(graph(d0={"kind": "noise"}, **delays, out={"kind": "scope", "in": "d7"}))


def test_a_recording_that_outgrows_flash_is_refused():
    document = graph(x={"kind": "series", "recording": "long"}, out={"kind": "scope", "in": "x"})
    with pytest.raises(Fault, match="does not fit in 1024 KiB of flash"):
        build(document, recordings={"long": [1.0, 2.0] * 135_000})


@pytest.mark.parametrize("target", TARGETS)
def test_a_build_is_reproducible_and_names_no_path_of_this_machine(target):
    first, second = build(SAMPLE_GRAPH, target), build(SAMPLE_GRAPH, target)
    assert first == second
    elf = base64.b64decode(first["elf"])
    assert not [path for path in (sys.prefix, tempfile.gettempdir(), str(Path.cwd())) if path.encode() in elf]


def test_a_build_leaves_nothing_of_its_graph_in_the_cache():
    build(with_sinks(["private_marker"]))
    kept = [path for path in CACHE.rglob("*") if not path.name.startswith("unfinished-")]
    assert {path.name.split("-")[0] for path in kept} <= {"runtime", "demo"}
    assert not [path for path in kept if b"private_marker" in path.read_bytes()]


def test_the_engine_runs_under_its_limits():
    assert not problems(SAMPLE_GRAPH)
    request = {"document": SAMPLE_GRAPH, "recordings": {}, "target": "m0plus", "cache": str(CACHE)}
    *phases, last = messages("firmware", request, 120)
    assert phases == [{"phase": "generating"}, {"phase": "compiling"}]
    assert last["result"] == build(SAMPLE_GRAPH, "m0plus")


def test_the_server_can_read_the_demo_and_the_limits_without_the_lab_extra():
    code = "import sys, lab.engines.firmware, lab.engines.twin.limits; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"unicorn", "ziglang", "elftools"} & set(loaded)
