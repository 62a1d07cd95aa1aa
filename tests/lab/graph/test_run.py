import math
import re

import pytest

from lab.graph.run import RunRefused, run
from tests.lab.graph.documents import graph, node

STEADY = {"x": node("constant", value=1), "out": node("scope", "x")}


def advice(document, seconds):
    with pytest.raises(RunRefused) as refusal:
        run(document, seconds)
    bound, value = re.search(r"Set seconds to at (most|least) (.+)\.$", str(refusal.value)).groups()
    return bound, float(value)


def test_a_loop_through_a_delay_counts_whatever_the_order_of_its_nodes():
    nodes = {"out": node("scope", "sum"), "sum": node("add", ["x", "z"]), "z": node("delay", "sum"), "x": STEADY["x"]}
    assert run(graph(1, **nodes), 3) == run(graph(1, **dict(reversed(nodes.items()))), 3) == {"out": [1, 2, 3]}


def test_two_delays_in_a_ring_swap_their_values():
    document = graph(1, a=node("delay", "b", initial=1), b=node("delay", "a", initial=2), out=node("print", "a"))
    assert run(document, 4) == {"out": [1, 2, 1, 2]}


def test_a_diverging_graph_runs_to_the_end():
    document = graph(z=node("delay", "y", initial=2), y=node("multiply", ["z", "z"]), out=node("scope", "y"))
    assert run(document, 0.02)["out"][::19] == [4, math.inf]


def test_a_series_plays_a_recording():
    document = graph(1, x=node("series", recording="rec-1"), out=node("scope", "x"))
    assert run(document, 3, {"rec-1": (7, 8)}) == {"out": [7, 8, 8]}


def test_a_graph_with_no_sink_gives_nothing():
    assert run(graph(), 1) == run(graph(x=STEADY["x"]), 1) == {}


@pytest.mark.parametrize(("seconds", "count"), [(0.01, 1), (0.019, 1), (0.29, 29)])
def test_a_run_has_the_whole_samples_that_fit(seconds, count):
    assert len(run(graph(100, **STEADY), seconds)["out"]) == count


@pytest.mark.parametrize("seconds", [1000.01, math.inf, 10**400], ids=["just over", "infinite", "past a float"])
def test_a_long_run_is_refused_with_the_longest_allowed(seconds):
    assert advice(graph(**STEADY), seconds) == ("most", 1000)


@pytest.mark.parametrize("seconds", [0.0009, 0, -1, math.nan])
def test_a_short_run_is_refused_with_the_shortest_allowed(seconds):
    assert advice(graph(**STEADY), seconds) == ("least", 0.001)


def test_a_long_average_counts_as_many_steps():
    assert advice(graph(**STEADY, mean=node("moving_average", "x", n=776)), 21) == ("most", 20)


@pytest.mark.parametrize("rate_hz", [0.001, 3, 7, 44_100, 999_999])
@pytest.mark.parametrize(("seconds", "count"), [(0, 1), (1e12, 49)])
def test_the_advice_can_be_followed(monkeypatch, rate_hz, seconds, count):
    monkeypatch.setattr("lab.graph.run.MAX_NODE_STEPS", 100)
    document = graph(rate_hz, **STEADY)
    assert len(run(document, advice(document, seconds)[1])["out"]) in (count, count + 1)
