"""One attempt on the network: one lookup, one POST to an address that it gave, and only the answer's head read."""

import ssl
import time
from contextlib import closing
from typing import NamedTuple

import httpx

from flowrs.core import clock
from flowrs.core.http_client import Deadline, tls_context
from flowrs.core.retry_after import seconds_to_wait
from journal.outbox import egress
from journal.outbox.models import Error
from journal.outbox.policy import DeliveryPolicy
from journal.outbox.urls import Target, bracketed

DEADLINE_S = 20.0
CONNECT_S = 5.0
# No `Connection: close`: given that, a Node server that answers before it reads drops the body.
HEADERS = {"Content-Type": "application/json", "User-Agent": "flowRS"}


class AttemptResult(NamedTuple):
    error: str = ""  # an `Error`, or blank if the message was delivered
    status: int | None = None
    duration_ms: int | None = None
    retry_after_s: float = 0  # how long the receiver asked us to wait


def post(target: Target, policy: DeliveryPolicy, body: bytes, headers: dict[str, str]) -> AttemptResult:
    began = time.monotonic()
    deadline = Deadline(DEADLINE_S)
    try:
        outcome = _post(target, policy, body, HEADERS | headers, deadline)
    finally:
        deadline.cancel()
    return outcome._replace(duration_ms=round((time.monotonic() - began) * 1000))


def _post(
    target: Target, policy: DeliveryPolicy, body: bytes, headers: dict[str, str], deadline: Deadline
) -> AttemptResult:
    if proxy := policy.proxy(target.origin):
        return _exchange(
            httpx.Request("POST", target.origin + target.path, content=body, headers=headers), deadline, proxy
        )
    if not (found := egress.resolve(target)):
        return AttemptResult(Error.DNS)
    if egress.forbidden(target, policy, found):
        return AttemptResult(Error.ADDRESS)
    for address in found:  # a name often has an IPv6 address on which nothing listens
        request = httpx.Request(
            "POST",
            f"{target.scheme}://{bracketed(str(address))}:{target.port}",
            content=body,
            headers=headers | {"Host": target.host_header},
            extensions={"target": target.path.encode(), "sni_hostname": target.host.removesuffix(".")},
        )
        if (outcome := _exchange(request, deadline)).error != Error.CONNECT:
            return outcome
    return AttemptResult(Error.CONNECT)


def _exchange(request: httpx.Request, deadline: Deadline, proxy: str | None = None) -> AttemptResult:
    """Send one request. Unlike a client, a transport has no redirect, cookie or log, and no proxy but the one given."""
    if (left_s := deadline.left_s) <= 0:
        return AttemptResult(Error.TIMEOUT)
    timeout = httpx.Timeout(left_s, connect=min(CONNECT_S, left_s / 2))  # TCP and TLS may each take `connect`
    request.extensions = {**request.extensions, "timeout": timeout.as_dict(), "trace": deadline.trace}
    try:
        with (
            httpx.HTTPTransport(verify=tls_context(), proxy=proxy) as transport,
            closing(transport.handle_request(request)) as response,
        ):
            if response.is_success:
                return AttemptResult("", response.status_code)
            wait_s = seconds_to_wait(response.headers.get("Retry-After"), clock.now().timestamp()) or 0
            return AttemptResult(Error.STATUS, response.status_code, retry_after_s=wait_s)
    except httpx.TransportError as error:
        return AttemptResult(_classify(error, deadline))


def _classify(error: httpx.TransportError, deadline: Deadline) -> Error:
    if deadline.sent:
        return Error.TIMEOUT if deadline.passed or isinstance(error, httpx.TimeoutException) else Error.BROKEN
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLError):
        cause = cause.__cause__ or cause.__context__
    return Error.TLS if cause else Error.CONNECT
