"""Django system checks: what `flowrs check --deploy` and a starting server tell an operator."""

from collections.abc import Iterator
from typing import Any

from django.contrib.auth import get_user_model
from django.core import checks
from django.db import DatabaseError

from flowrs.core import tracing
from flowrs.core.config import config, unknown_names, wrong_folder_hint
from journal.outbox import smtp
from lab import subprocesses
from review.webhook import WebhookPolicy
from threads.agents import checking as agents
from threads.providers.settings import all_models
from toolbox import approvals, outside, sandbox
from toolbox.hosts import current as hosts
from toolbox.remote import catalogue

AT_START = "flowrs_start"  # the tag of the checks that `flowrs serve` prints
OF_TOOLS = "flowrs_tools"  # and of those that `flowrs tools` runs


@checks.register(OF_TOOLS)
def check_tools(**options: Any) -> list[checks.CheckMessage]:
    """Have a tool host import the operator's modules. A mistake in one raises BadSetting."""
    hosts.start()
    return []


@checks.register()
def check_agents(**options: Any) -> Iterator[checks.CheckMessage]:
    """Name each mistake in the agents' files, and what they hold that is ignored."""
    found = agents.check_all()
    yield from (checks.Error(line, id="flowrs.E001") for line in found.mistakes)
    yield from (checks.Warning(line, id="flowrs.W006") for line in found.warnings)
    yield from (checks.Info(line, id="flowrs.I002") for line in found.notes)


@checks.register(AT_START, OF_TOOLS)
def check_approver_groups(**options: Any) -> list[checks.CheckMessage]:
    """Name each group and client that a gate names in vain. A journal that is not set up yet has none to check."""
    try:
        problems = approvals.group_problems() + outside.unknown_names() if config().journal else []
    except DatabaseError:
        return []
    return [checks.Warning(line, id="flowrs.W005") for line in problems]


@checks.register(AT_START, deploy=True)
def check_settings(**options: Any) -> Iterator[checks.CheckMessage]:
    given, lines = config(), [f"{name} is no setting of flowRS, and is ignored." for name in unknown_names()]
    if not given.journal:
        lines.append(f"FLOWRS_JOURNAL is not set, so every route refuses. Run `flowrs init`.{wrong_folder_hint()}")
    if given.journal and not given.agent_token:
        lines.append("FLOWRS_AGENT_TOKEN is not set, so the API refuses every request.")
    if given.journal and not all_models():
        lines.append("Threads will wait for a model. Set FLOWRS_THREADS_ENDPOINT or ANTHROPIC_API_KEY.")
    if cause := tracing.why_unavailable():
        lines.append(f"No traces are sent to OTEL_EXPORTER_OTLP_ENDPOINT. {cause}")
    return (checks.Warning(line, id="flowrs.W001") for line in lines)


@checks.register(AT_START, deploy=True)
def check_journal(**options: Any) -> Iterator[checks.CheckMessage]:
    """Check users, tool servers, the webhook and the lab. Like Django's own, it runs only when given a database."""
    if not (options.get("databases") and config().journal):
        return
    if not (get_user_model().objects.exists() or config().oidc_issuer):
        yield checks.Warning("Nobody can sign in yet. Run: flowrs user add NAME", id="flowrs.W002")
    yield from (checks.Warning(line, id="flowrs.W003") for line in catalogue.problems())
    if cause := WebhookPolicy().why_disabled():
        yield checks.Warning(cause, id="flowrs.W007")
    if cause := subprocesses.why_unavailable():
        yield checks.Info(f"{cause} So it offers no builds, twins, proofs, instruments or LSL.", id="flowrs.I001")


@checks.register(AT_START, deploy=True)
def check_sandbox(**options: Any) -> Iterator[checks.CheckMessage]:
    given = config()
    if given.tools_sandbox == "auto" and (given.tools or given.tool_servers) and (cause := sandbox.why_unavailable()):
        line = f"Tools and stdio servers can reach the journal and .env, because {cause}."
        yield checks.Warning(f"{line} Set FLOWRS_TOOLS_SANDBOX=off to accept that.", id="flowrs.W004")


@checks.register(deploy=True)
def check_deployment(**options: Any) -> Iterator[checks.CheckMessage]:
    given, lines = config(), []
    if not (given.public_url or "").startswith("https://"):
        lines.append("FLOWRS_PUBLIC_URL is no https:// address. Setting one also answers Django's warnings on TLS.")
    if not given.audit_log:
        lines.append("FLOWRS_AUDIT_LOG is not set, so the audit log has no copy outside the journal.")
    if (mail := smtp.server()) and mail.password and mail.scheme == "smtp":
        lines.append("FLOWRS_EMAIL_URL sends its password unencrypted. Start it with smtp+tls:// or smtps://.")
    if given.simulated:
        lines.append(
            "FLOWRS_THREADS_MODEL is the simulated model, which follows a few fixed rules and understands nothing."
        )
    return (checks.Warning(line, id="flowrs.W001") for line in lines)
