"""From a request's credential to its actor."""

import hmac
from typing import Any

from django.apps import apps
from rest_framework.authentication import SessionAuthentication
from rest_framework.request import Request

from flowrs import actors
from flowrs.actors import Actor
from flowrs.config import config, token_digest
from flowrs.refusals import Refusal

NO_TOKEN = "Send a token, as `Authorization: Bearer TOKEN` or `x-flowrs-agent-token: TOKEN`."


def holders(headers: Any) -> list[Actor]:
    """Whose tokens a request carries, the one with the fewest rights first. Any wrong one refuses it."""
    tokens = [headers["x-flowrs-agent-token"]] if "x-flowrs-agent-token" in headers else []
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        tokens.append(token)
    return sorted((_holder(token.strip()) for token in tokens), key=lambda each: (each.is_person, each == actors.AGENT))


def _holder(token: str) -> Actor:
    sent, settings = token_digest(token), config()
    if settings.agent_token and hmac.compare_digest(sent, token_digest(settings.agent_token)):
        return actors.AGENT
    if settings.person_token and hmac.compare_digest(sent, settings.person_token):
        return actors.PERSON
    if settings.journal and (named := apps.get_model("review.AgentToken").objects.filter(digest=sent).first()):
        return Actor("agent", actors.NAMED_AGENT + named.name)
    raise Refusal(401, "That token is not one of this server's. Send an agent's token or the person's.")


class Credentials(SessionAuthentication):
    """A token decides alone. A session counts only where there is none, and needs Django's CSRF token to write."""

    def authenticate(self, request: Request) -> tuple[Any, Actor]:
        if sent := holders(request.headers):
            return None, sent[0]
        if config().journal and (signed_in := super().authenticate(request)):
            if actor := actors.of_user(signed_in[0]):
                return signed_in[0], actor
            raise Refusal(403, f"Your account lacks the permission {actors.DECIDE}.")
        raise Refusal(401, NO_TOKEN)
