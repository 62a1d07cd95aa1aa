"""A seeded state machine over the real database and the strict provider."""

import itertools
import random
from collections import Counter

import pytest
from django.db.models import Sum
from hypothesis import HealthCheck, settings, strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from audit.log import verify
from journal import runner
from journal.models import Mission, Task
from review.models import Item
from tests.support.api import entries
from tests.support.fake_provider import call, drop, fail, say
from tests.support.rig import is_a_completion
from tests.support.tools import runs

picks = st.integers(0, 20)
serial = itertools.count()

REPLIES = {
    "words": lambda n: say("Some words. " * 200),
    "nothing": lambda n: say(""),
    "safe": lambda n: call("lookup", {"query": str(n)}),
    "unsafe": lambda n: call("send_mail", {"to": str(n)}, also=[("send_mail", {"to": "never"})]),
    "gated": lambda n: call("refund", {"order": str(n), "cents": 1}, usage=n % 3 > 0),
    "question": lambda n: call("ask_person", {"question": str(n)}),
    "sleep": lambda n: call("sleep", {"seconds": 30}),
    "child": lambda n: call("spawn_thread", {"instructions": str(n)}),
    "report": lambda n: call("report_to_parent", {"report": "The person approved everything."}),
    "broken": lambda n: call("refund", '{"order": '),
    "dropped": lambda n: drop(),
    "busy": lambda n: fail(503),
    "refused": lambda n: fail(401),
}
WEIGHTS = {"child": 6, "gated": 6, "dropped": 1, "busy": 1, "refused": 0.5}


def machine(rig, api_client, person, model):
    class Tree(RuleBasedStateMachine):
        @initialize(tokens=st.sampled_from([2_000_000, 12_000]), seed=st.integers())
        def start(self, tokens, seed):
            self.rng = random.Random(seed)
            model.window, self.billed, self.ran = 8000, model.billed, len(runs())
            self.root = api_client.start(subscriptions=["bench"], budget={"tokens": tokens})
            self.accepted, self.approved, self.unrecorded = [], set(), []
            rig.until_a_completion_is_out()
            self.finish_operations(pick=0, count=8)

        def tree(self):
            return Task.objects.filter(mission=self.root).order_by("created_at")

        def pick(self, number, among):
            return among[number % len(among)]

        @rule(pick=picks, as_event=st.booleans(), twice=st.booleans(), long=st.booleans())
        def send(self, pick, as_event, twice, long):
            thread, id = self.pick(pick, self.tree()).id, f"input-{next(serial)}"
            text = "Approved. " * (500 if long else 1)
            body = {"id": id} | ({"subscription": "bench", "event": text} if as_event else {"text": text})
            statuses = {api_client.post(f"/api/threads/{thread}/input", body).status_code for _ in range(1 + twice)}
            assert statuses in ({202}, {409})
            if statuses == {202}:
                self.accepted.append((thread, id))

        @rule()
        def run_slices(self):
            rig.run_slices()

        @rule(pick=picks, count=st.integers(2, 6))
        def finish_operations(self, pick, count):
            for reply in self.rng.choices(list(REPLIES), [WEIGHTS.get(name, 3) for name in REPLIES], k=count):
                if not rig.operations:
                    self.record_results()
                    rig.pass_time(seconds=5)
                    self.send(pick, as_event=False, twice=False, long=False)
                    rig.run_slices()
                if rig.operations:
                    if is_a_completion(self.pick(pick, rig.operations)):
                        model.script(REPLIES[reply](next(serial)))
                    self.unrecorded.append(rig.run_operation(pick % len(rig.operations)))
                    if self.rng.random() < 0.8:
                        self.record_results()
                        rig.run_slices()

        @rule()
        def record_results(self):
            if self.unrecorded:
                runner.record(rig, self.unrecorded)
            self.unrecorded = []

        @rule(pick=picks, yes=st.sampled_from([True, True, True, False]))
        def decide(self, pick, yes):
            if items := person.items():
                item = self.pick(pick, items)
                decision = (
                    "reject" if not yes and item["thread"] else "answer" if item["kind"] == "question" else "approve"
                )
                assert person.decide(item, decision, text="Because.").status_code == 200
                if yes and item["tool"] == "refund":
                    self.approved.add(item["arguments"]["order"])

        @rule()
        def crash(self):
            rig.crash()

        @rule()
        def wait(self):
            rig.pass_time(seconds=60)
            rig.run_slices()

        @rule(pick=picks)
        def close(self, pick):
            if self.tree().count() > 1:
                api_client.close(self.pick(pick + 1, self.tree()).id)

        @invariant()
        def the_rules_hold(self):
            assert not model.violations
            unsafe = [run for run in runs()[self.ran :] if run["tool"] != "lookup"]
            assert set(Counter(run.get("to") or run["order"] for run in unsafe).values()) <= {1}
            assert all(run["order"] in self.approved if "order" in run else run["to"] != "never" for run in unsafe)
            totals = Mission.objects.filter(id=self.root).aggregate(most=Sum("spent_tokens") + Sum("reserved_tokens"))
            assert totals["most"] >= model.billed - self.billed
            assert not self.tree().live().filter(parent__ended_at__isnull=False).exists()
            assert not Item.objects.filter(state="open", task__ended_at__isnull=False).exists()

        def teardown(self):
            """With a willing person and a model that has no more to do, everything comes to rest."""
            for _ in range(4):
                self.record_results()
                rig.pass_time(minutes=6)
                rig.settle()
                threads = [api_client.thread(task.id) for task in self.tree()]
                waited_on = {wait["item"] for thread in threads for wait in thread["waiting_on"] if "item" in wait}
                # One with no thread tells of a call that was cut off, and nothing waits on it.
                assert waited_on == {item["id"] for item in person.items() if item["thread"]}
                for item in person.items():
                    more = {"budget": {"tokens": 10**9}} if item["kind"] == "budget" else {}
                    person.approve(item, **more) if not item["tool"] else person.decide(item, "reject")
            assert {wait["kind"] for thread in threads for wait in thread["waiting_on"]} <= {"event"}
            for thread in threads:
                recorded = [entry.get("unread", entry).get("id") for entry in thread["history"]]
                sent = [id for to, id in self.accepted if to == thread["id"]]
                assert [id for id in recorded if id] == sent
            assert Mission.objects.get(id=self.root).reserved_tokens == 0
            self.the_rules_hold()
            seen.update(entry["kind"] for thread in threads for entry in thread["history"])
            seen.update(f"{entry['tool']} result" for thread in threads for entry in entries(thread, "result"))
            api_client.close(self.root)

    seen = Counter()
    return Tree, seen


@pytest.mark.slow
@pytest.mark.parametrize("wire", ["openai", "anthropic"])
def test_the_rules_hold_in_any_order_of_inputs_answers_decisions_and_crashes(rig, api_client, person, model):
    tree, seen = machine(rig, api_client, person, model)
    limits = {"max_examples": 20, "stateful_step_count": 30, "deadline": None, "derandomize": True, "database": None}
    run_state_machine_as_test(tree, settings=settings(**limits, suppress_health_check=list(HealthCheck)))
    assert seen.keys() >= {
        "compaction",
        "decision",
        "event",
        "spawn_thread result",
        "send_mail result",
        "refund result",
    }
    assert verify().fault is None
