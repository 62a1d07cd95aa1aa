import math
import random

import numpy
import pytest
from scipy import signal

from lab.graph.c_arithmetic import CArithmetic
from lab.graph.check import problems
from lab.graph.kinds import KINDS
from lab.graph.run import run
from tests.lab.engines.boards import TARGETS, build, graph, on_twin
from tests.lab.engines.random_graphs import random_graph

# Of the larger of 1 and the sink's peak.
TOLERANCE = 1e-4


def scope(source):
    return {"kind": "scope", "in": source}


def assert_close(found, expected, tolerance=TOLERANCE):
    assert found == pytest.approx(list(expected), rel=0, abs=tolerance * max(1, *map(abs, expected)))


@pytest.mark.parametrize("seed", range(20))
def test_a_random_graph_gives_its_own_waveforms_on_both_targets(seed):
    document = random_graph(seed)
    assert not problems(document)
    assert {node["kind"] for node in document["nodes"].values()} == set(KINDS)
    soft, hard = (on_twin(document, 250, target) for target in TARGETS)
    assert soft == hard
    for name, expected in run(document, 250 / document["rate_hz"]).items():
        assert_close(hard[name], expected)


@pytest.mark.parametrize(
    ("node", "coefficients"),
    [
        ({"kind": "lowpass", "cutoff_hz": 40}, signal.butter(1, 40, fs=1000)),
        ({"kind": "highpass", "cutoff_hz": 5}, signal.butter(1, 5, "highpass", fs=1000)),
        ({"kind": "notch", "hz": 50, "q": 10}, signal.iirnotch(50, 10, fs=1000)),
        ({"kind": "moving_average", "n": 25}, ([1 / 25] * 25, [1])),
    ],
    ids=["lowpass", "highpass", "notch", "moving_average"],
)
def test_a_filter_matches_scipy(node, coefficients):
    draw = random.Random(1)
    values = [draw.uniform(-1, 1) for _ in range(500)]
    document = graph(x={"kind": "series", "values": values}, y={**node, "in": "x"}, out=scope("y"))
    assert_close(on_twin(document, 500)["out"], signal.lfilter(*coefficients, values), 1e-5)


@pytest.mark.parametrize(
    "source",
    [
        {"kind": "noise", "seed": 2**32 - 1},
        {"kind": "square", "hz": 50},
        {"kind": "square", "hz": 500, "phase": math.pi},
        {"kind": "input", "low": -0.3, "high": 7},
        {"kind": "series", "recording": "taken"},
    ],
    ids=lambda source: source["kind"],
)
def test_a_source_gives_the_float32_nearest_to_the_runs_sample(source):
    document, recordings = graph(x=source, out=scope("x")), {"taken": [0.1, -1e-60, 1e30, 1 / 3]}
    expected = numpy.float32(run(document, 0.45, recordings)["out"]).tolist()
    assert on_twin(document, 450, "m0plus", recordings)["out"] == expected


def test_a_sine_is_accurate_and_stays_within_its_amplitude():
    document = graph(x={"kind": "sine", "hz": 0.5}, out=scope("x"))
    found = on_twin(document, 2000)["out"]
    assert_close(found, run(document, 2)["out"], 1e-6)
    assert max(map(abs, found)) <= 1


def test_delays_that_feed_each_other_swap_their_samples():
    first, second = {"kind": "delay", "in": "b", "initial": 1}, {"kind": "delay", "in": "a", "initial": 2}
    assert on_twin(graph(a=first, b=second, out=scope("a")), 4)["out"] == [1, 2, 1, 2]


def test_a_sample_read_before_its_line_moves_is_kept_in_a_temporary():
    calc = CArithmetic()
    line, result = calc.line(2, 0), calc.cell(0)
    oldest = line[0]
    line.append(calc.number(1))
    result.value = oldest + line[1]
    before, after = calc.trace.render()
    assert [text.split("(")[0] for text in before] == ["const float _t1 = flow_at", "flow_append"]
    assert "= _t1 + flow_at(" in after[0]


def test_the_longest_lines_take_little_code():
    document = graph(
        x={"kind": "constant", "value": 1},
        late={"kind": "delay", "in": "x", "n": 10_000, "initial": 3},
        mean={"kind": "moving_average", "in": "late", "n": 10_000},
        out=scope("mean"),
    )
    built = build(document, "m0plus")
    assert built["flash_bytes"] < 4000
    assert built["ram_bytes"] > 80_000
    assert on_twin(document, 3, "m0plus")["out"] == pytest.approx([3e-4, 6e-4, 9e-4])


def test_the_longest_series_fits():
    document = graph(x={"kind": "series", "values": list(range(100_000))}, out=scope("x"))
    assert on_twin(document, 5)["out"] == [0, 1, 2, 3, 4]


def test_values_beyond_float32_are_infinite():
    document = graph(x={"kind": "series", "recording": "wild"}, out=scope("x"))
    assert on_twin(document, 3, recordings={"wild": [1e39, 2, -1e300]})["out"] == [None, 2, None]


def test_a_graph_too_slow_for_systick_still_takes_one_sample_a_tick():
    document = graph(0.01, x={"kind": "series", "values": [1, 2, 3]}, out=scope("x"))
    assert on_twin(document, 4)["out"] == [1, 2, 3, 3]
