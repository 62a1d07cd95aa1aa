"""Traces, as a collector gets them from the real server over OTLP."""

import signal

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from flowrs.core import tracing
from tests.support.api import REFUND
from tests.support.fake_provider import call, say
from tests.support.server import eventually

TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


def spans_of(collector):
    batches = [ExportTraceServiceRequest.FromString(each.body) for each in list(collector.received)]
    scopes = [scope for batch in batches for resource in batch.resource_spans for scope in resource.scope_spans]
    return sorted((span for scope in scopes for span in scope.spans), key=lambda span: span.start_time_unix_nano)


def attributes(span):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}


def ask_for_a_refund(server, fake, collector, **settings):
    fake.script(call("refund", REFUND), say("It is paid."))
    server.settings |= {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.origin, **settings}
    server.start().api_client.headers["traceparent"] = f"00-{TRACE}-{CALLER}-01"
    id = server.api_client.start("Pay Ann back.")
    eventually(server.person.items)
    return id


def test_one_trace_follows_a_request_through_a_wait_and_a_restart_to_the_tools_host(server, fake, receiver):
    id = ask_for_a_refund(server, fake, receiver)
    server.stop(signal.SIGTERM)
    server.start().person.approve()
    server.api_client.until(id, "idle")
    server.stop(signal.SIGTERM)
    spans = [span for span in spans_of(receiver) if span.trace_id.hex() == TRACE]
    names = {span.span_id: span.name for span in spans} | {bytes.fromhex(CALLER): "the caller"}
    assert [(span.name, names[span.parent_span_id]) for span in spans] == [
        ("POST /api/threads", "the caller"),
        ("invoke_agent", "POST /api/threads"),
        ("chat fake-model", "invoke_agent"),
        ("wait_for_person approval", "invoke_agent"),
        ("execute_tool refund", "invoke_agent"),
        ("tool_host refund", "execute_tool refund"),
        ("chat fake-model", "invoke_agent"),
    ]
    *_, first, wait, _, _, last = map(attributes, spans)
    tokens = [chat[f"gen_ai.usage.{side}_tokens"] for chat in (first, last) for side in ("input", "output")]
    assert sum(tokens) == fake.billed
    assert wait["flowrs.item.state"] == "approved"
    sent = b"".join(each.body for each in receiver.received)
    assert [text for text in (b"Pay Ann", b"It is paid", b"Refunded", b"cents") if text in sent] == []


def test_content_is_sent_when_the_standard_variable_asks_and_later_words_start_their_own_trace(server, fake, receiver):
    id = ask_for_a_refund(server, fake, receiver, OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="true")
    server.person.approve()
    server.api_client.until(id, "idle")
    server.person.say(id, "Thanks.")
    server.api_client.until(id, lambda thread: thread["reply"] == "Done.")
    server.stop(signal.SIGTERM)
    sent, last = b"".join(each.body for each in receiver.received), spans_of(receiver)[-1]
    assert [text for text in (b"Pay Ann", b"It is paid", b"Refunded") if text not in sent] == []
    later = [span.name for span in spans_of(receiver) if span.trace_id == last.trace_id]
    assert later == ["POST /api/threads/{id}/input", "invoke_agent", "chat fake-model"]


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "http/protobuf"), ("OTEL_BSP_MAX_QUEUE_SIZE", "256", "max_queue_size")],
)
def test_settings_that_cannot_work_turn_traces_off_with_the_cause(monkeypatch, name, value, cause):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:9")
    monkeypatch.setenv(name, value)
    assert cause in tracing.why_unavailable()
    assert not tracing.is_on.__wrapped__()
