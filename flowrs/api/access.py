"""From a request's credential to its actor."""

import hmac
from typing import Any

from rest_framework.authentication import SessionAuthentication
from rest_framework.request import Request

from flowrs import actors
from flowrs.actors import Actor
from flowrs.config import config, token_digest
from flowrs.refusals import Refusal


def of_tokens(headers: Any) -> Actor | None:
    """None when no token was sent. With both tokens a request is an agent's, and with any wrong one nobody's."""
    tokens = [headers["x-flowrs-agent-token"]] if "x-flowrs-agent-token" in headers else []
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        tokens.append(token)
    holders = [_holder(token.strip()) for token in tokens]
    return actors.AGENT if actors.AGENT in holders else next(iter(holders), None)


def _holder(token: str) -> Actor:
    sent, settings = token_digest(token), config()
    if settings.agent_token and hmac.compare_digest(sent, token_digest(settings.agent_token)):
        return actors.AGENT
    if settings.person_token and hmac.compare_digest(sent, settings.person_token):
        return actors.PERSON
    raise Refusal(401, "That token is not one of this server's. Send FLOWRS_AGENT_TOKEN or the person's token.")


class Credentials(SessionAuthentication):
    """A token decides alone. A session counts only where there is none, and needs Django's CSRF token to write."""

    def authenticate(self, request: Request) -> tuple[Any, Actor]:
        if actor := of_tokens(request.headers):
            return None, actor
        if config().journal and (signed_in := super().authenticate(request)):
            if actor := actors.of_user(signed_in[0]):
                return signed_in[0], actor
            raise Refusal(403, f"Your account lacks the permission {actors.DECIDE}.")
        raise Refusal(401, "Send a token, as `Authorization: Bearer TOKEN` or `x-flowrs-agent-token: TOKEN`.")
