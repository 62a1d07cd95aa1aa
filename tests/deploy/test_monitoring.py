"""The alert rules and the dashboard, against Prometheus's own tool and what /metrics serves."""

import json
import re
import shutil
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from flowrs.core import clock
from journal import runner
from journal.models import Worker
from tests.support.programs import need
from tests.support.server import ROOT

ALERTS, CASES = ROOT / "deploy/alerts.yml", ROOT / "tests/deploy/alerts_test.yml"
DASHBOARD = ROOT / "deploy/grafana-dashboard.json"


def promtool(*arguments, input=None):
    command = [need(shutil.which("promtool"), "promtool"), *arguments]
    done = subprocess.run(command, input=input, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def served(rig, api_client, model):
    api_client.start()
    rig.settle()
    Worker.objects.create(id="wk-1", build="first", leased_until=clock.after(8), timings=runner.slice_timings())
    return api_client.get("/metrics").text


def test_the_rules_are_valid_and_each_fires_when_it_should():
    assert set(re.findall(r"alert: (\w+)", ALERTS.read_text())) == set(
        re.findall(r"alertname: (\w+)", CASES.read_text())
    )
    promtool("check", "rules", ALERTS)
    promtool("test", "rules", CASES)


def test_the_dashboards_queries_parse(tmp_path):
    queries = [target["expr"] for panel in json.loads(DASHBOARD.read_text())["panels"] for target in panel["targets"]]
    assert queries
    rules = [{"record": f"query{n}", "expr": re.sub(r"\$__\w+", "5m", query)} for n, query in enumerate(queries)]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.yml")


def test_the_metrics_follow_prometheuss_conventions(served):
    promtool("check", "metrics", input=served)


def test_every_metric_and_label_value_that_is_named_is_served_and_every_metric_is_documented(served):
    families = list(text_string_to_metric_families(served))
    samples = [sample for family in families for sample in family.samples]
    shipped = ALERTS.read_text() + DASHBOARD.read_text().replace('\\"', '"')
    assert set(re.findall(r"flowrs_\w+", shipped)) - {sample.name for sample in samples} == set()
    choices = re.findall(r'(flowrs_\w+)\{[^}]*?(\w+)=~"([\w|]+)"', shipped)
    named = {(name, label, value) for name, label, values in choices for value in values.split("|")}
    assert named
    assert named - {(sample.name, *pair) for sample in samples for pair in sample.labels.items()} == set()
    docs = (ROOT / "docs/how-to/monitoring.md").read_text()
    assert [family.name for family in families if f"`{family.name}" not in docs] == []
