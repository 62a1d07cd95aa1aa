"""What a starting server tells its operator. Apps add their own lines from `AppConfig.ready()`."""

from collections.abc import Callable

from django.contrib.auth import get_user_model

from flowrs.config import config, unknown_names

from_apps: list[Callable[[], list[str]]] = []


def lines() -> list[str]:
    given, advice = config(), [f"{name} is no setting of flowRS, and is ignored." for name in unknown_names()]
    if not given.journal:
        return [*advice, "FLOWRS_JOURNAL is not set, so every route refuses. Run: flowrs init"]
    if not given.agent_token:
        advice.append("FLOWRS_AGENT_TOKEN is not set, so the API refuses every request.")
    if not (given.threads_endpoint or given.anthropic_api_key or given.simulated):
        advice.append("Threads will wait for a model. Set FLOWRS_THREADS_ENDPOINT or ANTHROPIC_API_KEY.")
    if not get_user_model().objects.exists():
        advice.append("Nobody can sign in yet. Run: flowrs user add NAME")
    return advice + [line for lines in from_apps for line in lines()]
