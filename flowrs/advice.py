"""What a starting server, and `check --deploy`, tell an operator. Apps add lines from `AppConfig.ready()`."""

from collections.abc import Callable, Iterator
from typing import Any

from django.contrib.auth import get_user_model
from django.core import checks

from flowrs.config import config, unknown_names

from_apps: list[Callable[[], list[str]]] = []


def lines() -> list[str]:
    advice = list(_on_the_settings())
    if not config().journal:
        return advice
    if not get_user_model().objects.exists():
        advice.append("Nobody can sign in yet. Run: flowrs user add NAME")
    return advice + [line for lines in from_apps for line in lines()]


def for_deployment(**options: Any) -> list[checks.CheckMessage]:
    given, advice = config(), list(_on_the_settings())
    if not (given.public_url or "").startswith("https://"):
        advice.append("FLOWRS_PUBLIC_URL is no https:// address. Setting one also answers Django's warnings on TLS.")
    if not given.audit_log:
        advice.append("FLOWRS_AUDIT_LOG is not set, so the audit log has no copy outside the journal.")
    if given.simulated:
        advice.append("FLOWRS_THREADS_MODEL is the simulated model, which only acts out the demo.")
    return [checks.Warning(line, id="flowrs.W001") for line in advice]


def _on_the_settings() -> Iterator[str]:
    given = config()
    yield from (f"{name} is no setting of flowRS, and is ignored." for name in unknown_names())
    if not given.journal:
        yield "FLOWRS_JOURNAL is not set, so every route refuses. Run: flowrs init"
        return
    if not given.agent_token:
        yield "FLOWRS_AGENT_TOKEN is not set, so the API refuses every request."
    if not (given.threads_endpoint or given.anthropic_api_key or given.simulated):
        yield "Threads will wait for a model. Set FLOWRS_THREADS_ENDPOINT or ANTHROPIC_API_KEY."
