"""Streams that share their reading, the limits on streams, and a history in pages."""

import asyncio

import pytest
from django.db import connection
from django.test import RequestFactory
from django.test.utils import CaptureQueriesContext

from flowrs.core.actors import SYSTEM
from flowrs.core.errors import ApiError
from review import tokens
from tests.support.api import REFUND, Api
from tests.support.fake_provider import call
from threads import following, streaming
from threads.customers.visible import CustomerViewer
from threads.following import Follower


@pytest.fixture
def id(rig, api_client, model):
    """A thread that waits for an approval."""
    model.script(call("refund", REFUND))
    id = api_client.start()
    rig.settle()
    return id


@pytest.fixture
def open_streams(monkeypatch):
    monkeypatch.setattr(streaming, "open_streams", streaming.OpenStreams())
    return streaming.open_streams


def customer_of(api_client, id):
    return Api(api_client.ok("POST", f"/api/threads/{id}/tickets")["ticket"])


def follower(api, id, viewer=streaming.StaffViewer):
    return Follower(viewer(RequestFactory().get("/", headers=api.headers), id), 0, deltas=False)


def read(*followers):
    """Each one's updates, or the status of its refusal."""
    return [each.status if isinstance(each, ApiError) else each[0] for each in following._read_together(followers)]


def queries_of(*followers):
    with CaptureQueriesContext(connection) as queries:
        read(*followers)
    return len(queries)


def test_a_crowd_costs_the_queries_of_one_reader_and_one_query_while_nothing_changes(api_client, id):
    crowd = [follower(api_client, id) for _ in range(50)]
    assert queries_of(*crowd) == queries_of(follower(api_client, id))
    assert queries_of(*crowd) == 1


def test_a_customer_who_reads_together_with_staff_gets_only_the_customers_view(api_client, id):
    customer = customer_of(api_client, id)
    (alone,) = read(follower(customer, id, CustomerViewer))
    staff, together, later_staff = read(
        follower(api_client, id), follower(customer, id, CustomerViewer), follower(api_client, id)
    )
    assert "refund" in str(staff)
    assert "refund" not in str(together)
    assert together == alone
    assert later_staff == staff


def test_a_credential_that_ends_stops_its_own_reader_and_no_other(rig, api_client, model):
    ada = Api(tokens.issue_token("ada", actor=SYSTEM))
    id, other = ada.start(), api_client.start()
    customers = [follower(customer_of(api_client, each), each, CustomerViewer) for each in (id, other)]
    followers = [follower(api_client, id), follower(ada, id), *customers]
    assert all(isinstance(each, list) for each in read(*followers))
    tokens.revoke_token("ada", actor=SYSTEM)
    api_client.request("DELETE", f"/api/threads/{id}/tickets")
    assert read(*followers) == [[], 401, 401, []]


def test_a_client_gets_nothing_of_anothers_thread_that_was_read_beside_it(api_client, id):
    ada = Api(tokens.issue_token("ada", actor=SYSTEM))
    assert read(follower(api_client, id), follower(ada, id))[1] == 404


def test_streams_past_the_limit_get_503_and_tickets_never_get_every_place(api_client, id, open_streams, configure):
    configure(FLOWRS_MAX_STREAMS=4)
    other = api_client.start()
    first, second = customer_of(api_client, id), customer_of(api_client, other)
    open_streams.add(id, 2)
    assert first.get(f"/api/threads/{id}/events").status_code == 429
    assert second.get(f"/api/threads/{other}/events").status_code == 200
    open_streams.add(other, 1)
    assert second.get(f"/api/threads/{other}/events").status_code == 503
    assert api_client.get(f"/api/threads/{id}/events").status_code == 200
    open_streams.add(None, 1)
    refusal = api_client.get(f"/api/threads/{id}/events")
    assert refusal.status_code == 503
    assert refusal["Retry-After"] == "5"
    assert "FLOWRS_MAX_STREAMS" in refusal.json()["detail"]
    assert api_client.post("/ag-ui/any", {"threadId": "t", "runId": "r", "messages": []}).status_code == 503


def test_of_streams_that_open_together_only_the_limit_pass_and_a_place_comes_free(open_streams, configure):
    async def run():
        statuses, is_over = [], asyncio.Event()

        async def events():
            await is_over.wait()
            yield "data: 1\n\n"

        async def send(message):
            statuses.extend([message["status"]] if "status" in message else [])

        streams = [streaming.EventStream(events, None) for _ in range(2)]
        for stream in streams:
            stream.base_send = send
            await stream.http_request({})
        await streams[1].sending
        is_over.set()
        await streams[0].sending
        return statuses

    configure(FLOWRS_MAX_STREAMS=1)
    assert asyncio.run(run()) == [200, 503]
    assert asyncio.run(run()) == [200, 503]


@pytest.mark.parametrize("has_ticket", [False, True])
def test_limit_pages_a_history(rig, api_client, person, id, has_ticket):
    person.approve()
    rig.settle()
    reader = customer_of(api_client, id) if has_ticket else api_client
    whole, pages, address = reader.thread(id), [], f"/api/threads/{id}?limit=1"
    while address:
        page = reader.ok("GET", address)
        pages.append(page["history"])
        address = page["next"]
    assert len(pages) > 1
    assert pages == [[entry] for entry in whole["history"]]
    assert "next" not in whole
    assert reader.get(f"/api/threads/{id}?limit=0").status_code == 400
