from prometheus_client.parser import text_string_to_metric_families

from flowrs.core import clock
from flowrs.core.actors import SYSTEM
from journal import runner
from journal.models import Worker
from journal.outbox.models import Delivery
from review import tokens
from tests.support.api import REFUND, Api
from tests.support.fake_provider import call, fail


def metrics(api):
    families = text_string_to_metric_families(api.get("/metrics").text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_metrics_give_the_queue_the_waits_the_spend_and_the_deliveries(rig, api_client, model, ask):
    model.script(call("refund", REFUND, usage={"input": 900, "output": 100}))
    api_client.start()
    ask("lookup")
    api_client.start()
    rig.pass_time(seconds=30)
    Worker.objects.create(id="wk-1", build="first", leased_until=clock.after(8), timings=runner.slice_timings())
    read = metrics(api_client)
    assert read["flowrs_queue_depth",] == 1
    assert 30 <= read["flowrs_queue_age_seconds",] < 90
    assert read["flowrs_waiting_tasks", "person"] == 1
    assert read["flowrs_waiting_tasks", "tool"] == 0
    assert read["flowrs_spent_tokens_total",] == 1000
    assert read["flowrs_deliveries", "delivered"] == 1
    assert read["flowrs_slice_seconds_count", "wk-1"] >= 4
    assert read["flowrs_open_items", "approval"] == 1
    assert 30 <= read["flowrs_open_item_age_seconds", "approval"] < 90
    assert read["flowrs_open_item_age_seconds", "trouble"] == 0
    assert read["flowrs_model_down", "default"] == 0
    assert read["flowrs_delivery_given_up_timestamp_seconds",] == 0


def test_metrics_show_a_model_that_is_down(rig, api_client, model):
    model.script(*[fail(503)] * 3)
    for _ in range(3):
        api_client.start()
    rig.settle()
    assert metrics(api_client)["flowrs_model_down", "default"] == 1


def test_metrics_show_a_delivery_that_is_retried_and_one_that_was_given_up_on(rig, api_client, ask):
    ask("lookup")
    Delivery.objects.update(state="retrying", created_at=clock.after(-600))
    assert 600 <= metrics(api_client)["flowrs_delivery_retrying_age_seconds",] < 660
    Delivery.objects.update(state="given_up", settled_at=(now := clock.now()))
    assert metrics(api_client)["flowrs_delivery_given_up_timestamp_seconds",] == now.timestamp()


def test_metrics_need_a_token_that_sees_all_work(rig):
    assert Api(None).get("/metrics").status_code == 401
    assert Api(tokens.issue_token("ada", actor=SYSTEM)).get("/metrics").status_code == 403
