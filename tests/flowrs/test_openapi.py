"""Requests that schemathesis makes from our own OpenAPI document, valid and invalid, are answered as it says."""

import os

import hypothesis
import pytest
import schemathesis
from django.core.handlers.wsgi import WSGIHandler
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.support.scenes import SCENES

CHECKS = [not_a_server_error, checks.status_code_conformance, checks.content_type_conformance]
CHECKS += [checks.response_schema_conformance, checks.negative_data_rejection]


@pytest.mark.slow
def test_no_request_gets_a_500_or_an_answer_that_the_document_does_not_allow(rig, api_client, person, model):
    for step, fields in SCENES.values():
        model.script(step)
        api_client.start(subscriptions=["bench"], **fields)
        rig.settle()
    lists = ("threads", "tasks", "review", "graphs")
    ids = {name: [each["id"] for each in person.ok("GET", f"/api/{name}")["results"]] for name in lists}
    schema = schemathesis.openapi.from_wsgi("/api/schema", WSGIHandler(), headers=person.headers)
    schema.config.generation.update(with_security_parameters=False, allow_extra_parameters=False)
    operations = [each.ok() for each in schema.get_all_operations() if each.ok().path != "/healthz"]  # no worker: 503
    ends = ("delete", "close", "cancel")
    statuses = set()
    for operation in sorted(operations, key=lambda each: any(word in each.label.lower() for word in ends)):
        for mode in schemathesis.GenerationMode:
            if mode.is_negative and not (operation.body or list(operation.iter_parameters())):
                continue

            @hypothesis.settings(
                max_examples=int(os.environ.get("TEST_EXAMPLES", 10)),
                derandomize=True,
                database=None,
                deadline=None,
                suppress_health_check=list(hypothesis.HealthCheck),
                phases=[hypothesis.Phase.generate],
            )
            @hypothesis.given(operation.as_strategy(generation_mode=mode), hypothesis.strategies.integers(0, 99))
            def send_request(case, pick):
                if not (case.headers or {}).get("Last-Event-ID", "1"):
                    return  # an empty one means that there is none, as server-sent events have it
                if pick % 4 and "{id}" in case.path and (known := ids.get(case.path.split("/")[2])):
                    case.path_parameters |= {"id": known[pick % len(known)]}
                statuses.add(case.call_and_validate(headers=person.headers, checks=CHECKS).status_code)

            send_request()
    assert {200, 201, 400, 404} <= statuses
