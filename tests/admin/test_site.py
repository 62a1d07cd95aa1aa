import re

import pytest
from django.contrib.auth.models import Permission, User
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from flowrs.core import clock
from journal.models import Task
from tests.admin.pages import AUDIT, ITEMS, LISTS, TASKS, THREADS, crawl, listed
from tests.support.api import GRAPH


def test_every_link_leads_to_a_page_with_no_inline_script_or_style(ada, person, open_item):
    item = open_item(graph=GRAPH)
    person.approve(open_item())
    pages = crawl(ada)
    assert {address for address, page in pages.items() if page.status_code != 200} == set()
    assert {"/review/", f"{ITEMS}{item['id']}/change/", f"{THREADS}{item['thread']}/change/"} <= set(pages)
    for address, page in pages.items():
        if "admin" in address and not page.streaming:
            assert not re.search(r"<style|<script(?![^>]* src=)| style=| on\w+=", page.text), address


def test_an_auditor_is_led_only_to_decisions_deliveries_and_the_log(auditor, person, open_item):
    person.approve(open_item())
    pages = crawl(auditor)
    assert {page.status_code for page in pages.values()} == {200}
    assert AUDIT in pages
    assert all(
        re.match(r"/account/|/admin/($|audit/|journal/($|delivery/)|review/($|decisionrecord/))", address)
        for address in pages
    )
    assert {auditor.get(address).status_code for address in (THREADS, TASKS, ITEMS, "/admin/auth/user/")} == {403}


def test_staff_who_may_decide_read_the_work_and_no_more(sign_in, open_item):
    item, client = open_item(), sign_in("alice", "reviewer")
    User.objects.update(is_staff=True)
    pages = crawl(client)
    assert {page.status_code for page in pages.values()} == {200}
    assert f"{ITEMS}{item['id']}/change/" in pages
    assert AUDIT not in pages


def test_no_form_adds_sets_or_deletes_a_row(ada, person, open_item):
    item = open_item()
    for address, id in zip(LISTS, (item["thread"], item["thread"], item["id"], 1), strict=True):
        for form in ("add/", f"{id}/change/", f"{id}/delete/"):
            assert ada.post(address + form, {"state": "approved", "post": "yes"}).status_code == 403
    assert person.item() == item


@pytest.mark.parametrize("address", LISTS)
def test_a_list_makes_as_many_queries_for_many_rows_as_for_few(ada, person, open_item, address):
    def queries():
        with CaptureQueriesContext(connection) as made:
            return len(listed(ada, address)), len(made)

    person.approve(open_item())
    few, before = queries()
    for _ in range(4):
        person.approve(open_item(graph=GRAPH))
    many, after = queries()
    assert many >= few + 4
    assert after == before


def test_lists_are_searched_filtered_and_sorted(ada, person, open_item):
    first, second = open_item(title="Pay Ines"), open_item(title="Pay Olu")
    person.approve(first)
    assert listed(ada, f"{THREADS}?q=olu&place=root&state=waiting") == [second["thread"]]
    assert listed(ada, f"{THREADS}?place=child") == []
    assert listed(ada, f"{TASKS}?kind=thread&mission={first['thread']}") == [first["thread"]]
    assert listed(ada, f"{ITEMS}?state__exact=open") == [second["id"]]
    assert listed(ada, f"{ITEMS}?q={second['thread']}") == [second["id"]]
    assert len(listed(ada, f"{AUDIT}?q={first['thread']}+review.decided")) == 1
    assert all(listed(ada, f"{address}?o={column}") for address in LISTS for column in range(8))


def test_nothing_of_a_task_shows_once_its_erasure_is_due(ada, api_client, person, open_item, configure):
    configure(FLOWRS_KEEP_DECISIONS_S="0")
    item = open_item(arguments={"order": "MARKER", "cents": 1}, request="MARKER", instructions="MARKER")
    person.decide(item, "reject", text="MARKER")
    api_client.close(item["thread"])
    assert "MARKER" in ada.get(f"{ITEMS}{item['id']}/change/").text
    Task.objects.update(erase_at=clock.now())
    assert [
        address for address, page in crawl(ada).items() if "admin" in address and b"MARKER" in page.getvalue()
    ] == []
    assert ada.get(f"{THREADS}{item['thread']}/change/").status_code == 302
    assert listed(ada, f"{THREADS}?q=MARKER") == []


@pytest.mark.parametrize(
    "probe",
    [
        f"{ITEMS}?arguments__contains=A",
        f"{ITEMS}?task__saved_state__contains=A",
        f"{TASKS}?saved_state__contains=A",
        f"{THREADS}?instructions__contains=A",
        "/admin/rap/invocation/?display__contains=A",
        "/admin/review/agenttoken/?digest__contains=A",
    ],
)
def test_content_cannot_be_probed_with_a_filter(ada, bugs, probe):
    assert ada.get(probe).status_code == 400
    bugs.clear()


def test_django_q_has_no_admin_pages(ada):
    assert ada.get("/admin/django_q/schedule/add/").status_code == 404
    assert "django_q" not in ada.get("/admin/").text


def test_admin_checks_no_password_and_sends_people_to_the_sign_in_page(rig):
    User.objects.create_superuser("ada", password="a long enough password")
    client = Client()
    assert client.get(ITEMS, follow=True).redirect_chain[-1][0] == f"/sign-in/?next={ITEMS}"
    client.post("/admin/login/", {"username": "ada", "password": "a long enough password"})
    assert client.get("/admin/").status_code == 302


def test_a_reviewer_who_is_not_staff_gets_a_403_and_no_redirect_loop(sign_in):
    response = sign_in("alice", "reviewer").get("/admin/", follow=True)
    assert response.status_code == 403
    assert len(response.redirect_chain) == 1


def test_staff_who_may_only_view_get_no_button(sign_in, open_item):
    item, client = open_item(), sign_in("omar", "auditor")
    User.objects.get().user_permissions.add(Permission.objects.get(codename="view_item"))
    assert 'name="decision"' not in client.get(f"{ITEMS}{item['id']}/change/").text
    assert 'name="action"' not in client.get(ITEMS).text


def test_a_simulated_model_is_labelled(ada, configure):
    assert "Simulated model" not in ada.get("/admin/").text
    configure(FLOWRS_THREADS_MODEL="simulated")
    assert "Simulated model" in ada.get("/admin/").text
