"""What an actor may start a thread with: which agent, models, budget and tools."""

from collections.abc import Sequence
from fnmatch import filter as matching
from typing import Any

from django.db.models import Sum

from flowrs.core import clock
from flowrs.core.actors import Actor
from flowrs.core.config import config
from flowrs.core.errors import ApiError
from flowrs.core.text import digest
from journal.models import Mission
from threads import store
from threads.agents import catalogue
from threads.agents.definition import Agent
from threads.machine import limits, own_tools, reading
from threads.machine.state import DEFAULT_MODEL
from threads.models import AgentSnapshot
from threads.providers import choice, settings
from toolbox import calls, definition, wired


def require_in_reach(agent: str | None, actor: Actor) -> None:
    """Refuse a bound token anything that would set a thread of another agent, or of none, to work."""
    if actor.agents is not None and agent not in actor.agents:
        raise ApiError(
            403, f"agent: This token is bound, and runs only these agents: {', '.join(actor.agents) or 'none'}."
        )


def require_unbound(actor: Actor, fields: Sequence[str]) -> None:
    """Refuse a bound token's request that has these fields, each of which changes what an agent's file says."""
    if actor.is_bound and fields:
        raise ApiError(403, f"{fields[0]}: This token is bound, and runs an agent only as its file stands.")


def agent_for(name: str | None, actor: Actor) -> Agent | None:
    require_in_reach(name, actor)
    agents = catalogue.all_agents()
    if name is not None and name not in agents:
        known = ", ".join(each for each in agents if actor.agents is None or each in actor.agents) or "none"
        raise ApiError(400, f"agent: FLOWRS_AGENTS has no file for {name!r}. The agents are: {known}.")
    return agents.get(name or "")


def require_models(names: Sequence[str], *, needs_price: bool) -> None:
    """Refuse a model that this server lacks. The default may be set later, and a thread waits for it."""
    for name in names:
        if name != DEFAULT_MODEL and not choice.provider(name):
            raise ApiError(400, f"model: {settings.why_unknown(name)}")
        if needs_price and not choice.have_prices([name]):
            advice = settings.with_settings_of(name, "Set FLOWRS_THREADS_PRICE, or give tokens.")
            raise ApiError(400, f"budget.usd_micros: The model's price is unknown. {advice}")


def subscriptions(names: list[str]) -> list[str]:
    if len(distinct := list(dict.fromkeys(names))) > limits.SUBSCRIPTIONS:
        raise ApiError(400, f"subscriptions: A thread has {limits.SUBSCRIPTIONS} at most, its agent's included.")
    return distinct


def admitted_tokens(asked: int | None, actor: Actor, of_agent: int | None = None) -> int:
    """Check that the actor may start a thread, and return its token budget. May be slow, so use no transaction."""
    given = config()
    if actor.kind != "client":
        return asked or of_agent or given.threads_budget
    most = given.threads_agent_max_budget
    if asked and asked > most:
        raise ApiError(403, f"budget.tokens: A client may give at most {most} (FLOWRS_THREADS_AGENT_MAX_BUDGET).")
    now, daily = clock.now(), given.threads_agent_daily_budget
    today = Mission.objects.filter(day=now.toordinal(), owner=actor.name).aggregate(tokens=Sum("day_tokens"))
    if (today["tokens"] or 0) >= daily:
        detail = f"This client's threads have spent their {daily} tokens for today (FLOWRS_THREADS_AGENT_DAILY_BUDGET)."
        raise ApiError(429, detail, retry_after=86_400 - int(now.timestamp()) % 86_400)
    return asked or of_agent or min(given.threads_budget, most)


def snapshot(names: list[str] | None, agent: Agent | None, has_subject: bool, actor: Actor) -> str:
    """Store the system prompt and the tools that a new thread gets, and return their digest."""
    allowed = {
        name: tool
        for name, tool in calls.all_tools().items()
        if tool.for_threads and (actor.kind != "client" or definition.offers_a_clients_thread(tool.profile))
    }
    specs = [tool.spec() for tool in allowed.values() if has_subject or not tool.subject]
    specs += [tool.spec(name) for name, tool in own_tools.TOOLS.items()]
    if agent:
        _require_its_tools(agent, [*allowed, *own_tools.TOOLS])
        specs = [spec for spec in specs if agent.may_use(spec["name"])]
    if names is not None:
        available = [spec["name"] for spec in specs]
        for name in names:
            if name not in available:
                needs_graph = name in allowed and (not agent or agent.may_use(name))
                cause = "needs a graph" if needs_graph else "is no tool that it may have"
                cause = f"is not offered. {wired.unavailable[name][:-1]}" if name in wired.unavailable else cause
                raise ApiError(400, f"tools: {name!r} {cause}. This thread can have: {', '.join(available)}.")
        specs = [spec for spec in specs if spec["name"] in names]
    return _stored(reading.SYSTEM, specs)


def _require_its_tools(agent: Agent, allowed: list[str]) -> None:
    """Refuse to start an agent that would lack a tool, since a thread never gains one later."""
    for glob in agent.tools:
        if matching(allowed, glob) or agent.bars(glob):
            continue
        if matching(calls.all_tools(), glob):
            cause = "which FLOWRS_MCP_HTTP_PROFILE keeps from a client's threads"
            raise ApiError(403, f"agent: {agent.name} needs {glob}, {cause}.")
        if calls.is_remote(glob):
            cause = "which is not offered just now. `flowrs tools` says why"
        else:
            cause = "and this server has no such tool. `flowrs agents` shows the mistake"
        raise ApiError(503, f"agent: {agent.name} needs {glob}, {cause}.", retry_after=30)


def narrowed(original: AgentSnapshot, agent: Agent) -> str:
    """Store a snapshot less the tools that the agent may not use, and return its digest."""
    return _stored(original.system, [spec for spec in original.tools if agent.may_use(spec["name"])])


def _stored(system: str, tools: list[dict[str, Any]]) -> str:
    defaults = {"system": system, "tools": tools}
    if not store.has_snapshot(key := digest(defaults)):
        AgentSnapshot.objects.get_or_create(digest=key, defaults=defaults)
    return key
