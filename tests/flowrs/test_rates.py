import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from flowrs.core import rates
from flowrs.core.actors import SYSTEM
from review import tokens
from tests.support.api import Api

ROUTES = ["/api/threads", "/api/decisions", "/metrics", "/ag-ui/support", "/rap/invoke", "/mcp"]


@pytest.fixture
def few_guesses(monkeypatch):
    monkeypatch.setattr(rates, "WRONG_CREDENTIALS", 1)


def test_every_route_counts_towards_the_one_rate_of_a_token(api_client, configure):
    configure(FLOWRS_RATE_REQUESTS=len(ROUTES))
    assert 429 not in [api_client.get(route).status_code for route in ROUTES]
    refusals = [api_client.get(route) for route in ROUTES]
    assert {each.status_code for each in refusals} == {429}
    assert all(1 <= int(each["Retry-After"]) <= 60 for each in refusals)
    assert "FLOWRS_RATE_REQUESTS" in refusals[0].json()["detail"]


def test_a_token_at_its_limit_holds_up_no_other_token_or_session(api_client, person, alice, configure):
    configure(FLOWRS_RATE_REQUESTS=1)
    ada = Api(tokens.issue_token("ada", actor=SYSTEM))
    assert [each.get("/api/threads").status_code for each in (ada, ada, api_client, person)] == [200, 429, 200, 200]
    assert [alice.get("/api/threads").status_code for _ in range(2)] == [200, 200]


def test_a_refused_request_does_nothing_and_may_be_sent_again_when_it_is_told(rig, api_client, model, configure):
    configure(FLOWRS_RATE_REQUESTS=1)
    api_client.get("/api/threads")
    rig.pass_time(seconds=20)
    with CaptureQueriesContext(connection) as queries:
        refusal = api_client.post("/api/threads", {"request": "Hello."})
    assert len(queries) == 0
    assert int(refusal["Retry-After"]) <= 40
    rig.pass_time(seconds=int(refusal["Retry-After"]))
    assert api_client.get("/api/threads").status_code == 200


@pytest.mark.parametrize(
    ("token", "route"),
    [
        ("wrong", "/api/threads"),
        ("wrong", "/api/decisions"),
        ("wrong", "/mcp"),
        ("flowrs_ticket_wrong", "/api/threads/th-1/input"),
        ("flowrs_ticket_wrong", "/api/threads"),
        (None, "/callback/wrong"),
    ],
)
def test_wrong_credentials_are_limited_and_lock_out_no_right_one(api_client, few_guesses, token, route):
    assert Api(token).post(route).status_code in (401, 403, 404)
    assert Api(token).post(route).status_code == 429
    assert api_client.get("/api/threads").status_code == 200


def test_a_customer_hears_that_a_ticket_has_expired_whatever_else_its_address_has_sent(
    rig, api_client, model, few_guesses
):
    path = f"/api/threads/{api_client.start()}"
    customer = Api(api_client.ok("POST", f"{path}/tickets", {"ttl_s": 1})["ticket"])
    rig.pass_time(seconds=2)
    Api("wrong").get(path)
    assert [customer.get(path).status_code for _ in range(2)] == [401, 429]


def test_the_limiter_forgets_idle_keys_and_survives_a_clock_that_is_set_back(time_machine):
    limiter = rates.Limiter()
    time_machine.move_to(1000.0, tick=False)
    limiter.wait_s({("token", "ada"): 1})
    time_machine.move_to(10.0, tick=False)
    assert limiter.wait_s({("token", "ada"): 1}) == 0
    assert limiter.wait_s({("token", "ada"): 1}) == 60
    time_machine.move_to(70.0, tick=False)
    limiter.wait_s({("token", "bob"): 1})
    assert list(limiter._times) == [("token", "bob")]
