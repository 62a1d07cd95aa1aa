"""What a model must do for each kind of review item to be filed."""

from tests.support.api import GRAPH, REFUND, cutoff
from tests.support.fake_provider import call, fail

SCENES = {
    "refund": (call("refund", REFUND, text="I will refund it."), {}),
    "proposal": (call("graph_propose", cutoff(7)), {"graph": GRAPH}),
    "question": (call("ask_person", {"question": "Which board?", "choices": ["rev B", "rev C"]}), {}),
    "budget": (call("lookup", {"query": "a"}, usage={"input": 900, "output": 100}), {"budget": {"tokens": 1000}}),
    "trouble": (fail(401), {}),
}
