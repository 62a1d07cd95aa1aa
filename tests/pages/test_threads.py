import re

import pytest
from django.utils.html import strip_tags

from local import parts
from review.deciding import decide
from review.kinds import Decision
from tests.support.api import REFUND, entries
from tests.support.factories import GraphFactory, UserFactory, reviewer
from tests.support.fake_provider import call
from tests.support.tools import runs
from threads import page_rows, pages
from threads.models import Thread


def test_a_person_starts_a_thread_on_a_graph_once(alice, api_client):
    graph = GraphFactory().id
    assert f'value="{graph}" selected' in alice.get(f"/threads/new?graph={graph}").text
    form = {"request": "Two\r\nlines.", "graph": graph, "tokens": 5000, "key": "k"}
    (address,) = {alice.post("/threads/new", form).url for _ in range(2)}
    thread = api_client.thread(address.rpartition("/")[2])
    assert thread["owner"] == "alice"
    assert thread["graph"] == graph
    assert thread["history"][0]["text"] == "Two\nlines."
    refused = alice.post("/threads/new", form | {"graph": "gone", "key": "l"})
    assert refused.status_code == 400
    assert 'id="id_graph_error"' in refused.text
    assert "lines." in refused.text


def test_the_list_nests_trees_and_says_what_each_waits_on(rig, alice, api_client, model, file):
    model.respond = lambda seen: call(
        "sleep", {"seconds": 9000} if "You are the child" in seen.text else {"seconds": 8000}
    )
    model.script(call("spawn_thread", {"instructions": "The child's job."}))
    api_client.start("The root's job.")
    rig.settle()
    rig.pass_time(minutes=5)
    page = alice.get("/threads/").text
    assert re.findall(r'class="depth-(\d)"', page) == ["0", "1"]
    assert "Sleeps" in page
    assert "Waits on its child" in page
    assert "for 5 min" in page
    assert "tokens" in page
    assert "No thread matches" in alice.get("/threads/?state=closed").text
    assert re.findall(r'class="depth-(\d)"', alice.get("/threads/?q=child").text) == ["0", "0"]  # and its spawning call


def test_call_decision_and_result_are_one_row_and_an_event_is_marked(rig, alice, api_client, person, file):
    item = file("refund", subscriptions=["bench"])
    api_client.event(item["thread"], "bench", "<b>approved</b>")
    rig.settle()
    person.approve(text="Fine by me.")
    rig.settle()
    page = alice.get(f"/threads/{item['thread']}").text
    (row,) = re.findall(r'<li id="call-.*?</li>', page, re.S)
    assert "refund" in row
    assert "Approved by person" in row
    assert "Fine by me." in row
    assert "Refunded 250" in row
    assert page.count("Refunded 250") == row.count("Refunded 250")
    assert "Outside data" in page
    assert "<b>" not in page


def approve(item, name, **fields):
    decide(item["id"], Decision("approve", **fields), actor=reviewer(name))


def cents_shown(browser, address):
    """The amounts in the call's row: those shown as its arguments, and those folded away as first proposed."""
    (row,) = re.findall(r'<li id="call-.*?</li>', browser.get(address).text, re.S)
    current, _, proposed = row.partition("As first proposed")
    return [re.findall(r"cents \D*(\d+)", strip_tags(part)) for part in (current, proposed)]


@pytest.fixture
def edited(file, tool_host):
    """A refund of 250 that needs two people. The first has edited it to 100."""
    tool_host.change("refund", people=2)
    item = file(call("refund", REFUND))
    approve(item, "ann", arguments=REFUND | {"cents": 100})
    return item


def test_a_call_that_waits_for_a_second_person_shows_the_first_ones_edit(alice, edited):
    current, proposed = cents_shown(alice, f"/threads/{edited['thread']}")
    assert current == ["100"]
    assert proposed == ["250"]


def test_an_edit_that_is_undone_is_not_shown(alice, edited):
    approve(edited, "bob", arguments=REFUND)
    current, proposed = cents_shown(alice, f"/threads/{edited['thread']}")
    assert current == ["250"]
    assert proposed == []


def test_an_approved_edit_is_shown_before_the_thread_has_read_the_decision(alice, edited):
    approve(edited, "bob")
    current, _ = cents_shown(alice, f"/threads/{edited['thread']}")
    assert current == ["100"]


@pytest.mark.parametrize("query", ["", "?before=3"], ids=["latest page", "page that ends before the decision"])
def test_after_an_edited_approval_the_call_shows_what_ran(rig, alice, edited, query):
    approve(edited, "bob")
    rig.settle()
    current, proposed = cents_shown(alice, f"/threads/{edited['thread']}{query}")
    assert [run["cents"] for run in runs()] == [100]
    assert current == ["100"]
    assert proposed == ["250"]


def test_words_from_a_card_decide_nothing_and_lead_back_only_to_this_site(rig, alice, api_client, person, file):
    item = file("refund")
    say = f"/threads/{item['thread']}/say"
    assert alice.post(say, {"text": "approve", "back": "/review/"}).url == "/review/"
    assert alice.post(say, {"text": "More.", "back": "//evil.test/"}).url == f"/threads/{item['thread']}"
    rig.settle()
    assert [entry["by"] for entry in entries(api_client.thread(item["thread"]), "words")] == ["agent", "alice", "alice"]
    assert person.item()["id"] == item["id"]


def test_a_long_history_is_shown_in_parts(rig, alice, api_client, monkeypatch):
    monkeypatch.setattr(page_rows, "ENTRIES_SHOWN", 3)
    id = api_client.start()
    for number in range(5):
        api_client.say(id, str(number))
    rig.settle()
    assert re.findall(r'id="entry-(\d)"|before=(\d)', alice.get(f"/threads/{id}").text)[0] == ("", "4")
    assert re.findall(r'id="entry-(\d)"', alice.get(f"/threads/{id}?before=4").text) == ["1", "2", "3"]


def test_a_person_resumes_downloads_closes_and_deletes_a_thread(alice, api_client, configure):
    UserFactory(username="alice", role="admin")
    id = api_client.start()
    configure(FLOWRS_BUILD="second")
    assert "Resume" in alice.get(f"/threads/{id}").text
    alice.post(f"/threads/{id}/resume")
    download = alice.get(f"/threads/{id}.json")
    assert download.json() == api_client.thread(id)
    assert download.json()["state"] == "ready"
    assert download["Content-Disposition"].startswith("attachment")
    assert "is closed" in alice.post(f"/threads/{id}/close", follow=True).text
    assert "No threads yet" in alice.post(f"/threads/{id}/delete", follow=True).text


def test_the_browser_page_is_linked_only_once_it_can_be_served(alice, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    absent = alice.get("/local/")
    assert absent.status_code == 503
    assert "export-local" in absent.text
    assert 'href="/local/"' not in alice.get("/threads/").text
    for path in parts.paths().values():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert alice.get("/local/").status_code == 200
    assert 'href="/local/"' in alice.get("/threads/").text


def listed(browser, query):
    return re.findall(r'<li id="thread-(.*?)"', browser.get(f"/threads/?{query}").text)


def test_the_list_finds_words_a_part_of_a_title_and_an_id(alice, api_client):
    by_words, by_title = api_client.start("Drei Äpfel.", title="Fruit"), api_client.start(title="Bratäpfel")
    assert listed(alice, "q=ÄPFEL") == [by_title, by_words]
    assert listed(alice, "q=rui") == [by_words]
    assert listed(alice, f"q={by_title}") == [by_title]
    assert listed(alice, "q=%25") == []
    assert listed(alice, "q=rui&state=closed") == []
    assert alice.get(f"/threads/?q={'x' * 201}").status_code == 400


def test_the_list_shows_agents_and_filters_by_them_and_by_waits(alice, api_client, file):
    asking, other = file("refund")["thread"], api_client.start()
    Thread.objects.filter(task=other).update(agent="support")
    assert '<a href="/threads/?agent=support">' in alice.get("/threads/").text
    assert listed(alice, "agent=support") == [other]
    assert listed(alice, "agent=support&q=jo") == [other]
    assert listed(alice, "waits_on=person") == [asking]
    assert "No thread matches" in alice.get("/threads/?agent=support&waits_on=person").text


def test_the_list_says_when_it_shows_only_the_newest_matches(alice, api_client, monkeypatch):
    monkeypatch.setattr(pages, "MOST_FOUND", 2)
    started = [api_client.start(title=title) for title in ("Kettles", "Kettle", "Kettle", "Kettle", "Kettles")]
    assert listed(alice, "q=kettle") == [started[4], started[3]]
    assert "only the newest matches" in alice.get("/threads/?q=kettle").text
