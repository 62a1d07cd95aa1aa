import cmath
import math
import statistics

import pytest

from lab.graph.check import problems
from lab.graph.kinds import KINDS, reference
from lab.graph.run import run
from tests.lab.graph.documents import graph, node


def played(source, count, rate_hz=1000, **others):
    document = graph(rate_hz, out=node("scope", "y"), y=source, **others)
    assert problems(document) == []
    return run(document, count / rate_hz)["out"]


def response(step, hz):
    """The complex gain at `hz`, from the transform of the impulse response."""
    impulse = played(step, 2000, x=node("series", values=[1, 0]))
    return sum(value * cmath.exp(-1j * math.tau * hz * index / 1000) for index, value in enumerate(impulse))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (node("constant", value=3), [3, 3]),
        (node("sine", hz=250), [0, 1, 0, -1, 0]),
        (node("sine", hz=250, amplitude=2, offset=10, phase=math.pi / 2), [12, 10, 8, 10]),
        (node("sine", hz=250, phase=-math.pi / 2), [-1, 0, 1, 0]),
        (node("square", hz=250, amplitude=2, offset=1), [3, 3, -1, -1, 3]),
        (node("square", hz=500, phase=math.pi), [-1, 1, -1]),
        (node("series", values=[4, 5, 6]), [4, 5, 6, 6, 6]),
    ],
)
def test_a_source_gives_its_known_samples(source, expected):
    assert played(source, len(expected)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (node("gain", "x", k=-2), [-2, 4, -6, 0]),
        (node("add", ["x", "x", "x"]), [3, -6, 9, 0]),
        (node("multiply", ["x", "x"]), [1, 4, 9, 0]),
        (node("clamp", "x", low=-1, high=2), [1, -1, 2, 0]),
        (node("abs", "x"), [1, 2, 3, 0]),
        (node("threshold", "x", level=1), [0, 0, 1, 0]),
        (node("delay", "x"), [0, 1, -2, 3]),
        (node("delay", "x", n=2.0, initial=7), [7, 7, 1, -2]),
        (node("moving_average", "x", n=2), [0.5, -0.5, 0.5, 1.5]),
        (node("integrator", "x", initial=5), [5.1, 4.9, 5.2, 5.2]),
        (node("pid", "x", kp=2, ki=10, kd=0.1), [2 + 1 + 1, -4 - 1 - 3, 6 + 2 + 5, 0 + 2 - 3]),
        (node("print", "x"), [1, -2, 3, 0]),
    ],
)
def test_a_step_gives_its_known_samples(step, expected):
    assert played(step, 4, rate_hz=10, x=node("series", values=[1, -2, 3, 0])) == pytest.approx(expected)


@pytest.mark.parametrize(("hz", "rate_hz"), [(5, 1000), (0.3, 60)])
def test_square_edges_never_slip_by_a_sample(hz, rate_hz):
    assert played(node("square", hz=hz), 10_000, rate_hz) == ([1] * 100 + [-1] * 100) * 50


def test_noise_matches_the_murmur3_hash_of_nothing_with_seed_one():
    seed = (1 - 0x9E3779B9) % 2**32
    assert played(node("noise", seed=seed), 1) == [0x514E28 / 2**23 - 1]


def test_noise_is_uniform_repeatable_and_unrelated_to_the_next_seed():
    first, again, other = (played(node("noise", amplitude=2, seed=seed), 5000) for seed in (0, 0, 1))
    assert first == again
    assert -2 <= min(first) < -1.99 < 1.99 < max(first) < 2
    assert statistics.pstdev(first) == pytest.approx(2 / math.sqrt(3), rel=0.03)
    assert abs(statistics.correlation(first, other)) < 0.05


def test_an_input_sweeps_its_whole_range_and_back():
    assert played(node("input", low=-1, high=3), 251)[::50] == [-1, 1, 3, 1, -1, 1]


@pytest.mark.parametrize("hz", [0, 5, 20, 120, 499])
def test_the_pass_filters_are_first_order_butterworth(hz):
    s = 1j * math.tan(math.pi * hz / 1000) / math.tan(math.pi * 20 / 1000)
    assert response(node("lowpass", "x", cutoff_hz=20), hz) == pytest.approx(1 / (1 + s), abs=1e-9)
    assert response(node("highpass", "x", cutoff_hz=20), hz) == pytest.approx(s / (1 + s), abs=1e-9)


@pytest.mark.parametrize(("hz", "gain"), [(0, 1), (50, 0), (500, 1)])
def test_a_notch_removes_its_frequency_and_keeps_both_ends(hz, gain):
    assert response(node("notch", "x", hz=50), hz) == pytest.approx(gain, abs=1e-9)


@pytest.mark.parametrize("edge", [225, 275])
def test_a_notch_is_hz_over_q_wide_at_half_power(edge):
    assert abs(response(node("notch", "x", hz=250, q=5), edge)) ** 2 == pytest.approx(0.5)


def test_a_moving_average_forgets_a_spike():
    assert played(node("moving_average", "x", n=2), 4, x=node("series", values=[1e30, 1]))[2:] == [1, 1]


def test_the_reference_is_short_and_names_every_kind_and_parameter():
    text = reference()
    assert len(text.encode()) < 700
    assert [word for name, kind in KINDS.items() for word in (name, *kind.parameters) if word not in text] == []
