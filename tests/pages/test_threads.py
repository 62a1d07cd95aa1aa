import re

from local import parts
from tests.support.api import GRAPH, entries
from tests.support.fake_provider import call
from threads import pages


def test_a_person_starts_a_thread_on_a_graph_once(alice, agent):
    graph = agent.ok("POST", "/api/graphs", {"document": GRAPH})["id"]
    assert f'value="{graph}" selected' in alice.get(f"/threads/new?graph={graph}").text
    form = {"request": "Two\r\nlines.", "graph": graph, "tokens": 5000, "key": "k"}
    (address,) = {alice.post("/threads/new", form).url for _ in range(2)}
    thread = agent.thread(address.rpartition("/")[2])
    assert (thread["owner"], thread["graph"], thread["history"][0]["text"]) == ("alice", graph, "Two\nlines.")
    refused = alice.post("/threads/new", form | {"graph": "gone", "key": "l"})
    assert (refused.status_code, 'id="id_graph_error"' in refused.text, "lines." in refused.text) == (400, True, True)


def test_the_list_nests_trees_and_says_what_each_waits_on(rig, alice, agent, model, file):
    model.respond = lambda seen: call(
        "sleep", {"seconds": 9000} if "You are the child" in seen.text else {"seconds": 8000}
    )
    model.script(call("spawn_thread", {"instructions": "The child's job."}))
    agent.start("The root's job.")
    rig.settle()
    rig.pass_time(minutes=5)
    page = alice.get("/threads/").text
    assert re.findall(r'class="depth-(\d)"', page) == ["0", "1"]
    assert all(text in page for text in ("Sleeps", "a child", "for 5 min", "tokens"))
    assert "No thread matches" in alice.get("/threads/?state=closed").text
    assert re.findall(r'class="depth-(\d)"', alice.get("/threads/?q=child").text) == ["0"]


def test_call_decision_and_result_are_one_row_and_an_event_is_marked(rig, alice, agent, person, file):
    item = file("refund", subscriptions=["bench"])
    agent.event(item["thread"], "bench", "<b>approved</b>")
    rig.settle()
    person.approve(text="Fine by me.")
    rig.settle()
    page = alice.get(f"/threads/{item['thread']}").text
    (row,) = re.findall(r'<li id="call-.*?</li>', page, re.S)
    assert all(text in row for text in ("refund", "Approved by person", "Fine by me.", "Refunded 250"))
    assert (page.count("Refunded 250") == row.count("Refunded 250"), "Outside data" in page, "<b>" in page) == (
        True,
        True,
        False,
    )


def test_words_from_a_card_decide_nothing_and_lead_back_only_to_this_site(rig, alice, agent, person, file):
    item = file("refund")
    say = f"/threads/{item['thread']}/say"
    assert alice.post(say, {"text": "approve", "back": "/review/"}).url == "/review/"
    assert alice.post(say, {"text": "More.", "back": "//evil.test/"}).url == f"/threads/{item['thread']}"
    rig.settle()
    assert [entry["by"] for entry in entries(agent.thread(item["thread"]), "words")] == ["agent", "alice", "alice"]
    assert person.item()["id"] == item["id"]


def test_a_long_history_is_shown_in_parts(rig, alice, agent, monkeypatch):
    monkeypatch.setattr(pages, "ENTRIES_SHOWN", 3)
    id = agent.start()
    for number in range(5):
        agent.say(id, str(number))
    rig.settle()
    assert re.findall(r'id="entry-(\d)"|before=(\d)', alice.get(f"/threads/{id}").text)[0] == ("", "4")
    assert re.findall(r'id="entry-(\d)"', alice.get(f"/threads/{id}?before=4").text) == ["1", "2", "3"]


def test_resume_download_close_and_delete(alice, agent, configure):
    id = agent.start()
    configure(FLOWRS_BUILD="second")
    assert "Resume" in alice.get(f"/threads/{id}").text
    alice.post(f"/threads/{id}/resume")
    download = alice.get(f"/threads/{id}.json")
    assert (download.json(), download.json()["state"]) == (agent.thread(id), "ready")
    assert download["Content-Disposition"].startswith("attachment")
    assert "is closed" in alice.post(f"/threads/{id}/close", follow=True).text
    assert "No threads yet" in alice.post(f"/threads/{id}/delete", follow=True).text


def test_the_browser_page_is_linked_only_once_it_can_be_served(alice, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    absent = alice.get("/local/")
    assert (absent.status_code, "export-local" in absent.text) == (503, True)
    assert 'href="/local/"' not in alice.get("/threads/").text
    for path in parts.paths().values():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert (alice.get("/local/").status_code, 'href="/local/"' in alice.get("/threads/").text) == (200, True)
