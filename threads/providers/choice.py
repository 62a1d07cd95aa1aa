"""The provider that the settings choose."""

from functools import cache

from flowrs.config import config
from threads.machine import budget
from threads.providers.base import Provider


@cache
def provider() -> Provider | None:
    # Imported here, so that a command that needs no model does not load httpx.
    from threads.providers.remote import Anthropic, OpenAICompatible, Responses
    from threads.providers.simulated import Simulated

    settings = config()
    if settings.threads_endpoint:
        return (Responses if settings.threads_api == "responses" else OpenAICompatible)(settings)
    if settings.simulated:
        return Simulated(settings.threads_window or 200_000)
    return Anthropic(settings) if settings.anthropic_api_key else None


def has_a_price() -> bool:
    return bool((chosen := provider()) and chosen.price())


def output_cap(model: Provider) -> int:
    assert model.window
    return budget.output_cap(config().threads_max_output, model.window, model.output_limit)
