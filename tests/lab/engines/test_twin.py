import base64
import random
import struct

import pytest

from lab.engines import Fault, twin
from lab.engines.firmware import SAMPLE_GRAPH
from lab.engines.twin import limits, session
from lab.graph.run import run
from lab.subprocesses import messages
from tests.lab.engines.boards import build, encoded, graph, request, samples, watch


@pytest.fixture(scope="module")
def elf():
    return base64.b64decode(build(SAMPLE_GRAPH)["elf"])


def playing(values):
    return build(graph(x={"kind": "series", "values": values}, out={"kind": "scope", "in": "x"}))["elf"]


def patched(elf, offset, layout, value):
    changed = bytearray(elf)
    struct.pack_into(layout, changed, offset, value)
    return bytes(changed)


def test_the_demo_runs_under_the_engines_limits():
    booting, running, *chunks, last = messages("twin", request(seconds=0.25, chunk_points=100), 120)
    assert booting == {"phase": "booting"}
    assert running == {"phase": "running"}
    spans = [(each["chunk"]["from_s"], each["chunk"]["to_s"], each["chunk"]["samples"]) for each in chunks]
    assert spans == [(0, 0.1, 100), (0.1, 0.2, 100), (0.2, 0.25, 50)]
    result = last["result"]
    assert result["ticks"] == 250
    assert result["samples"] == 250
    assert result["seconds"] == 0.25
    assert result["rate_hz"] == 1000
    assert result["function"] == "flow_main"
    for name, expected in run(SAMPLE_GRAPH, 0.25).items():
        assert result["waveforms"][name] == pytest.approx(expected, abs=1e-5)
        assert result["series"][name]["samples"] == 250


def test_a_lower_rate_samples_the_last_tick_before_each_time():
    assert samples(playing(list(range(20))), rate_hz=300, seconds=0.02) == {"out": [0, 3, 6, 10, 13, 16]}


def test_a_fast_graph_is_sampled_at_1000_hz_by_default():
    _, result = watch(build({**SAMPLE_GRAPH, "rate_hz": 8000})["elf"], seconds=0.01)
    assert result["ticks"] == 80
    assert result["samples"] == 10
    assert result["rate_hz"] == 1000


def test_thinning_keeps_the_spikes():
    values = [0.0] * 1000
    values[333], values[778] = 9, -4
    [chunk], result = watch(playing(values), seconds=1, chunk_points=1000)
    series = chunk["series"]["out"]
    assert series["min"] == -4
    assert series["max"] == 9
    assert len(series["points"]) == 64
    assert len(result["waveforms"]["out"]) == 600
    assert list(filter(None, series["points"])) == list(filter(None, result["waveforms"]["out"])) == [9, -4]


def test_a_signal_that_overflows_shows_as_null():
    document = graph(
        last={"kind": "delay", "in": "grown", "initial": 1},
        grown={"kind": "gain", "in": "last", "k": 2**50},
        out={"kind": "scope", "in": "grown"},
    )
    chunks, result = watch(build(document)["elf"], seconds=0.006, chunk_points=3)
    assert [each["series"]["out"] for each in chunks] == [
        {"min": 2**50, "max": 2**100, "points": [2**50, 2**100, None]},
        {"min": None, "max": None, "points": [None] * 3},
    ]
    assert result["series"]["out"]["diverged_at_s"] == 0.002


def test_a_paced_run_waits_for_the_clock_and_never_catches_up_in_a_burst(monkeypatch):
    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    monkeypatch.setattr(session, "time", clock := Clock())
    moments = []
    for message in twin.run(request(seconds=0.4, chunk_points=100, paced=True)):
        if "chunk" in message:
            moments.append(clock.now)
            clock.sleep(5 if len(moments) == 2 else 0)
    assert moments == pytest.approx([0.1, 0.2, 5.2, 5.3])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"symbols": ["claen"]}, 'no variable "claen". Did you mean "clean"'),
        ({"symbols": ["flow_vectors"]}, "not a single integer or float"),
        ({"symbols": [f"s{index}" for index in range(17)]}, "at most 16 symbols"),
        ({"rate_hz": 1001}, "above the firmware's tick rate. Set it to at most 1000"),
        ({"rate_hz": 0}, "rate_hz must be above 0"),
        ({"rate_hz": 20_000, "tick_hz": 20_000}, "rate_hz must be above 0 and at most 10,000"),
        ({"tick_hz": -1}, "tick_hz must be above 0"),
        ({"seconds": 601}, "seconds must be above 0 and at most 600"),
        ({"seconds": 0.0001}, "too short for one tick"),
        ({"seconds": 100, "tick_hz": 10_000}, "Set seconds to at most 60"),
        ({"chunk_points": 10_001}, "chunk_points must be"),
    ],
)
def test_a_bad_request_is_refused_before_the_boot(fields, cause):
    with pytest.raises(Fault, match=cause):
        next(twin.run(request(**fields)))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda elf: b"", "not an ELF"),
        (lambda elf: b"MZ" + elf, "not an ELF"),
        (lambda elf: elf[:20], "truncated"),
        (lambda elf: elf[: len(elf) // 2], "truncated"),
        (lambda elf: elf[:-1], "truncated"),
        (lambda elf: elf + bytes(limits.MAX_ELF_BYTES), "the limit is 8,388,608"),
        (lambda elf: patched(elf, 18, "<H", 243), "for 32-bit little-endian RISC-V"),
        (lambda elf: patched(elf, 16, "<H", 1), "needs a linked executable"),
        (lambda elf: patched(elf, 52 + 16, "<I", 2**30), "a segment runs past the end"),
        (lambda elf: patched(patched(elf, 52 + 20, "<I", 2**28), 52 + 24, "<I", 7), "more than 64 MiB"),
        (lambda elf: patched(elf, struct.unpack_from("<I", elf, 56)[0] + 4, "<I", 0), "no Cortex-M vector table"),
    ],
)
def test_a_bad_elf_is_refused_before_the_boot(elf, spoil, cause):
    with pytest.raises(Fault, match=cause):
        next(twin.run(request(encoded(spoil(elf)))))


def test_text_that_is_not_base64_is_refused():
    with pytest.raises(Fault, match="not valid base64"):
        watch("f0VMRé")


def test_damage_anywhere_in_an_elf_ends_in_a_fault_or_a_boot(elf):
    draw = random.Random(0)
    outcomes = set()
    for _ in range(100):
        damaged = bytearray(elf)
        for offset in [draw.randrange(200), *draw.sample(range(len(elf)), 5)]:
            damaged[offset] = draw.randrange(256)
        try:
            outcomes.add(next(twin.run(request(encoded(damaged))))["phase"])
        except Fault:
            outcomes.add("refused")
    assert outcomes == {"booting", "refused"}
