"""Which tools an agent's door offers. Each profile includes those before it."""

from typing import Literal, get_args

from flowrs.config import config

Profile = Literal["critic", "neuro", "plan", "full"]

_ORDER = ("off", *get_args(Profile))


def offers(least: Profile) -> bool:
    return _ORDER.index(least) <= _ORDER.index(config().mcp_http_profile)


def offers_an_agents_thread(least: Profile) -> bool:
    """A thread must be no way round a narrow profile. With the doors off there is none to get round."""
    return config().mcp_http_profile == "off" or offers(least)
