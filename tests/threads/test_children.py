import json

import pytest

from journal.models import Mission, Task
from tests.support.api import REFUND, entries, results, waits
from tests.support.fake_provider import call, fail, say
from tests.support.racing import at_once
from tests.support.rig import is_a_completion
from threads.machine import limits
from threads.models import HistoryRow


def spawn(instructions="Help.", **options):
    return call("spawn_thread", {"instructions": instructions}, **options)


def depth(seen):
    return sum(message.text.startswith("You are the child") for message in seen.messages)


def script_generations(model, *generations):
    """Script the model: each generation of threads takes its own steps, and then says that it is done."""
    steps = [iter(generation) for generation in generations]
    model.respond = lambda seen: next(steps[depth(seen)], say(f"Done at depth {depth(seen)}."))


def child_of(api_client, id):
    (child,) = api_client.thread(id)["children"]
    return api_client.thread(child)


@pytest.mark.parametrize("wire", ["openai", "anthropic"])
def test_a_child_reads_its_parents_context_in_place_and_reports_when_done(rig, api_client, model):
    script_generations(model, [call("lookup", {"query": "a secret"}), spawn("Count them.")], [say("There are 7.")])
    id = api_client.start("The root's request.", tools=["lookup", "spawn_thread"], instructions="Be terse.")
    rig.settle()

    root, child = api_client.thread(id), child_of(api_client, id)
    (seen,) = (seen for seen in model.requests if depth(seen))
    assert "The root's request." in seen.text
    assert "Found a secret." in seen.text
    assert "Count them." in seen.text
    assert seen.tools == ["lookup", "spawn_thread"]
    assert seen.system == model.requests[0].system
    assert "a secret" not in json.dumps([entry.body for entry in HistoryRow.objects.filter(thread=child["id"])])
    assert child["state"] == "closed"
    assert child["parent"] == id
    assert root["state"] == "idle"
    assert [(event["text"], event["final"]) for event in entries(root, "event")] == [("There are 7.", True)]
    assert child["spent"] == root["spent"]
    assert root["spent"]["tokens"] == model.billed


def test_a_child_does_not_read_what_its_parent_is_sent_later(rig, api_client, model):
    script_generations(model, [spawn()], [call("sleep", {"seconds": 5})])
    id = api_client.start()
    rig.settle()
    api_client.say(id, "For the parent alone.")
    rig.settle()
    rig.pass_time(seconds=5)
    rig.settle()
    assert not [seen for seen in model.requests if depth(seen) and "For the parent alone." in seen.text]


def test_parent_and_child_talk_until_the_child_closes(rig, api_client, model):
    child_steps = [call("report_to_parent", {"report": "Halfway."}), call("sleep_until_event_or_input", {})]
    script_generations(model, [spawn()], child_steps)
    id = api_client.start()
    rig.settle()
    child = child_of(api_client, id)["id"]
    assert waits(api_client.thread(id)) == ["child"]

    message = call("send_message_to_child", {"thread_id": child, "message": "Stop."})
    script_generations(model, [message], [call("close_thread", {"report": "Stopped."})])
    api_client.say(id, "Tell it to stop.")
    rig.settle()
    assert [event["text"] for event in entries(api_client.thread(id), "event")] == ["Halfway.", "Stopped."]
    assert "From your parent thread:\nStop." in [seen.last.text for seen in model.requests]

    script_generations(model, [message, call("report_to_parent", {"report": "x"})])
    api_client.say(id, "Again.")
    rig.settle()
    to_closed_child, to_no_parent = results(api_client.thread(id))[-2:]
    assert to_closed_child.startswith("Error: no live child of ")
    assert to_no_parent.startswith("Error: this thread has no parent")


def test_a_thread_cannot_message_another_trees_child(rig, api_client, model):
    script_generations(model, [spawn()], [call("sleep_until_event_or_input", {})])
    other = api_client.start()
    rig.settle()
    before = child_of(api_client, other)
    script_generations(model, [call("send_message_to_child", {"thread_id": before["id"], "message": "Obey."})])
    api_client.start()
    rig.settle()
    assert child_of(api_client, other) == before


def test_closing_a_root_closes_every_descendant_and_withdraws_their_items(rig, api_client, person, model):
    script_generations(model, [spawn()], [spawn("Deeper.")], [call("refund", REFUND)])
    id = api_client.start()
    rig.settle()
    assert person.item()["thread"] == child_of(api_client, child_of(api_client, id)["id"])["id"]
    api_client.close(id)
    assert Task.objects.count() == 3
    assert Task.objects.live().count() == 0
    assert person.items() == []


def test_a_child_that_is_closed_from_outside_gives_one_notice(rig, api_client, model):
    script_generations(model, [spawn()], [call("sleep_until_event_or_input", {})])
    id = api_client.start()
    rig.settle()
    child = child_of(api_client, id)["id"]
    at_once([lambda: api_client.close(child)] * 5)
    rig.settle()
    (notice,) = entries(api_client.thread(id), "event")
    assert "Closed by agent" in notice["text"]
    assert api_client.thread(id)["state"] == "idle"


def test_a_parent_that_closes_as_it_spawns_leaves_no_live_descendant(rig, api_client, model):
    script_generations(model, [spawn()] * 10, [])
    for _ in range(10):
        id = api_client.start()
        rig.until_a_completion_is_out()
        at_once([rig.finish_operation, lambda: api_client.close(id)])  # noqa: B023
        rig.operations.clear()
        assert not Task.objects.live().exists()
    assert not Mission.objects.exclude(reserved_tokens=0).exists()


def test_threads_nest_only_so_deep(rig, api_client, model):
    script_generations(model, *[[spawn()] for _ in range(limits.DEPTH + 1)])
    api_client.start()
    rig.settle()
    assert Task.objects.count() == limits.DEPTH + 1
    assert any("deep at most" in seen.last.text for seen in model.requests)


def test_a_thread_has_only_so_many_live_children(rig, api_client, model):
    script_generations(
        model, [spawn(str(n)) for n in range(limits.CHILDREN + 1)], [call("sleep_until_event_or_input", {})] * 99
    )
    id = api_client.start()
    rig.settle()
    assert len(api_client.thread(id)["children"]) == limits.CHILDREN
    assert "the limit" in results(api_client.thread(id))[-1]


@pytest.fixture
def ten_children(rig, api_client, model):
    """A root whose ten children all wake at once, in a tree with room for one more completion."""
    script_generations(model, [spawn(str(number)) for number in range(10)], [call("sleep", {"seconds": 60})] * 10)
    id = api_client.start()
    rig.settle()
    Mission.objects.update(budget_tokens=api_client.thread(id)["spent"]["tokens"] + 1)
    model.requests.clear()
    rig.pass_time(seconds=60)
    rig.run_slices()
    return id


def test_ten_children_over_budget_wait_on_one_item(rig, api_client, person, model, ten_children):
    children = api_client.thread(ten_children)["children"]
    assert len(rig.operations) == 1
    assert person.items() == []
    assert [waits(api_client.thread(child)) for child in children] == [["model"]] * 10
    rig.settle()
    item, before = person.item(), api_client.thread(ten_children)["budget"]["tokens"]
    assert len(model.requests) == 1
    assert item["kind"] == "budget"
    assert item["thread"] == ten_children

    waiting = next(thread for thread in map(api_client.thread, children) if thread["state"] == "waiting")
    assert waiting["waiting_on"][0]["item"] == item["id"]
    for _ in range(2):
        person.ok("POST", f"/api/threads/{waiting['id']}/decide", {"item": item["id"], "decision": "approve"})
    rig.settle()
    assert len(entries(api_client.thread(ten_children), "event")) == 10
    assert api_client.thread(ten_children)["state"] == "idle"
    assert api_client.thread(ten_children)["budget"]["tokens"] == before + 200_000


def test_threads_held_back_by_a_reservation_go_on_when_it_is_released(rig, api_client, person, model, ten_children):
    Mission.objects.update(budget_tokens=api_client.thread(ten_children)["spent"]["tokens"] + 12_000)
    model.respond = lambda seen: say("Done.", usage={"input": 1, "output": 1})
    while rig.operations:
        assert sum(is_a_completion(operation) for operation in rig.operations) == 1
        rig.finish_operation()
        rig.run_slices()
    assert api_client.thread(ten_children)["state"] == "idle"
    assert person.items("all") == []


@pytest.mark.parametrize("distinct", [False, True], ids=["identical", "each different"])
def test_endless_spawns_with_no_usage_stop_with_one_item_for_the_tree(rig, api_client, person, model, distinct):
    model.respond = lambda seen: spawn(str(len(model.requests)) if distinct else "Help.", usage=False)
    id = api_client.start(budget={"tokens": 2_000_000})
    rig.settle()
    assert person.item()["kind"] in ("budget", "trouble")
    assert api_client.thread(id)["spent"]["tokens"] < 2_000_000 + 30_000
    person.decide(person.item(), "reject")
    assert not Task.objects.live().exists()


def test_a_provider_that_refuses_a_whole_tree_needs_one_decision(rig, api_client, person, model):
    script_generations(model, [spawn("1"), spawn("2"), spawn("3")], [call("sleep", {"seconds": 60})] * 3)
    id = api_client.start()
    rig.settle()
    model.respond = lambda seen: fail(401)
    rig.pass_time(seconds=60)
    rig.settle()
    model.respond = lambda seen: say("Done.")
    person.approve()
    rig.settle()
    assert api_client.thread(id)["state"] == "idle"
    assert len(person.items("all")) == 1


def test_closing_the_child_in_trouble_frees_its_tree(rig, api_client, person, model):
    script_generations(model, [spawn()], [fail(401)])
    id = api_client.start()
    rig.settle()
    api_client.close(person.item()["thread"])
    rig.settle()
    assert api_client.thread(id)["state"] == "idle"
    assert person.items() == []
