"""One scenario, with a crash at each named crash point in turn: the first time it is reached, the second, and so on."""

import itertools
from collections import Counter
from contextlib import suppress

import pytest

from audit.log import verify
from flowrs.core import crash_points
from flowrs.core.actors import PERSON
from flowrs.core.crash_points import Point
from journal import erasure
from journal.models import Mission
from tests.support.api import REFUND, entries
from tests.support.fake_provider import call, say
from tests.support.tools import runs
from threads import kind
from threads.models import HistoryRow


class Crash(BaseException):
    """Nothing catches it, and an open transaction rolls back, as when a process is killed."""


def respond(seen):
    made = [name for message in seen.messages for _, name, _ in message.calls]
    for tool, arguments in [("lookup", {"query": "a"}), ("send_mail", {"to": "a"}), ("refund", REFUND)]:
        if tool not in made:
            return call(tool, arguments)
    return say("Finished.")


def run_scenario(rig, api_client, person, model):
    billed, before = model.billed, len(runs())
    id = api_client.start()
    api_client.say(id, "Kept.")

    def go_on():
        rig.run_periodic_jobs()
        rig.settle()
        for item in person.items():
            person.approve(item)
        rig.settle()

    for _ in range(3):
        with suppress(Crash):
            go_on()
        rig.crash()

    thread, ran = api_client.thread(id), runs()[before:]
    counts = Counter(run["tool"] for run in ran)
    assert thread["state"] == "idle"
    assert thread["reply"] == "Finished."
    assert len(entries(thread, "words")) == 2
    assert thread["spent"]["tokens"] >= model.billed - billed
    assert Mission.objects.get(id=id).reserved_tokens == 0
    assert len({run["id"] for run in ran if run["tool"] == "lookup"}) == 1
    assert [result["tool"] for result in entries(thread, "result")] == ["lookup", "send_mail", "refund"]
    for result in entries(thread, "result")[1:]:
        assert counts[result["tool"]] in ((0, 1) if "possibly have happened" in result["text"] else (1,))
    assert len(entries(thread, "decision")) == 1

    with suppress(Crash):
        erasure.erase_tree(id, actor=PERSON)
    rig.run_periodic_jobs()
    assert not HistoryRow.objects.exists()
    assert verify().fault is None
    assert verify().copied == verify().entries


# test_schedules.py crashes at the remaining one.
@pytest.mark.parametrize("point", [point for point in Point if point is not Point.SCHEDULE_FIRED])
def test_a_crash_at_a_crash_point_loses_and_repeats_nothing(rig, api_client, person, model, monkeypatch, point):
    model.respond = respond
    monkeypatch.setattr(kind, "ROWS_PER_BATCH", 4)
    for occasion in itertools.count(1):
        reached = Counter()

        def crash(at, reached=reached, occasion=occasion):
            reached[at] += 1
            if at is point and reached[at] == occasion:
                raise Crash

        monkeypatch.setattr(crash_points, "watchers", [crash])
        run_scenario(rig, api_client, person, model)
        if reached[point] < occasion:
            break
    assert occasion > 1, "the scenario never reaches this point"
