"""From a request's credential, a token or a session, to its actor."""

import hmac
from importlib import import_module
from typing import Any

from django.conf import settings
from django.contrib.auth import get_user
from django.contrib.auth.middleware import AuthenticationMiddleware
from django.http import HttpRequest
from django.utils.functional import SimpleLazyObject
from rest_framework.authentication import SessionAuthentication
from rest_framework.request import Request

from flowrs.core import actors, rates, wired
from flowrs.core.actors import Actor
from flowrs.core.config import config, token_digest
from flowrs.core.errors import ApiError
from flowrs.core.rates import WrongCredential

DECIDE: str = settings.DECIDE_PERMISSION
SIGNED_IN_WITH = "signed_in_with"  # a key of the session, and an attribute of its user
TICKET_PREFIX = "flowrs_ticket_"
NO_TOKEN = "Send a token, as `Authorization: Bearer TOKEN` or `x-flowrs-agent-token: TOKEN`."


def tokens_in(headers: Any) -> list[str]:
    """The tokens and tickets that a request carries, right or wrong. With any, its session counts for nothing."""
    scheme, _, bearer = headers.get("authorization", "").partition(" ")
    sent = bearer if scheme.lower() == "bearer" else None, headers.get("x-flowrs-agent-token")
    return [token.strip() for token in sent if token is not None]


def token_actors(headers: Any) -> list[Actor]:
    """Whose tokens a request carries, the one with the fewest rights first. A wrong token is refused with 401."""
    found = map(_actor_of_token, reversed(tokens_in(headers)))
    return sorted(found, key=lambda each: (each.is_person, each == actors.CLIENT, not each.is_bound))


def admit(headers: Any) -> list[Actor]:
    """Like `token_actors`, for a request that has just come, and so counts towards its token's rate."""
    if found := token_actors(headers):
        rates.count_token(found[0])
    return found


def ticket_in(headers: Any) -> str | None:
    """A request's customer ticket, live or not. It makes no actor, so only the views that ask for one take it."""
    return next((token for token in tokens_in(headers) if token.startswith(TICKET_PREFIX)), None)


def _actor_of_token(token: str) -> Actor:
    sent, given = token_digest(token), config()
    if given.agent_token and hmac.compare_digest(sent, token_digest(given.agent_token)):
        return actors.CLIENT
    if given.person_token and hmac.compare_digest(sent, given.person_token):
        return actors.PERSON
    if given.journal and (client := wired.find_client(sent)):
        return client
    if token.startswith(TICKET_PREFIX):
        raise WrongCredential(403, "A ticket only reads its own thread, and sends it words.")
    raise WrongCredential(401, "That token is not one of this server's. Send a client's token or the person's.")


def actor_of_user(user: Any) -> Actor | None:
    """The person that a signed-in user is, or None if they lack the permission to decide."""
    return Actor("person", name_of(user), getattr(user, SIGNED_IN_WITH, ())) if user.has_perm(DECIDE) else None


def why_factor_is_needed(actor: Actor) -> str | None:
    """Why this person's credential is too weak to decide with, if it is."""
    if not config().require_mfa or actors.FACTORS.intersection(actor.signed_in_with):
        return None
    advice = "A token has none, so sign in." if actor == actors.PERSON else "Use or add one at /account/."
    return f"On this server a decision needs a passkey, a one-time code or single sign-on. {advice}"


def require_factor(actor: Actor) -> None:
    """Under FLOWRS_REQUIRE_MFA, refuse an admin's change from a session that could not decide either."""
    if why_factor_is_needed(actor):
        raise ApiError(403, "Nothing was done. First sign in with a factor of your own, or add one at /account/.")


def _user_of(request: HttpRequest) -> Any:
    user = get_user(request)
    setattr(user, SIGNED_IN_WITH, tuple(request.session.get(SIGNED_IN_WITH, ())))
    return user


def actor_of_session(cookies: dict[str, str]) -> Actor | None:
    """The actor of a session, read afresh: during a long connection its user may sign out or lose the role."""
    request = HttpRequest()
    request.session = import_module(settings.SESSION_ENGINE).SessionStore(cookies.get(settings.SESSION_COOKIE_NAME))
    return actor_of_user(_user_of(request))


def authenticate_again(request: Request) -> Actor:
    """The actor of a long-lived request. Raises ApiError if its token or its session has ended since."""
    if not (actor := next(iter(token_actors(request.headers)), None) or actor_of_session(request.COOKIES)):
        raise ApiError(401, NO_TOKEN)
    return actor


def name_of(user: Any) -> str:
    """A user's name as an actor. A reserved name, such as "system", gets a prefix."""
    name: str = user.get_username()
    return f"user:{name}" if name in actors.RESERVED_NAMES else name


def username_of(name: str) -> str:
    """The reverse of `name_of`."""
    return name.removeprefix("user:")


class SessionUserMiddleware(AuthenticationMiddleware):
    """Django's own, with a `request.user` that knows how its session signed in."""

    def process_request(self, request: HttpRequest) -> None:
        super().process_request(request)
        request.user = SimpleLazyObject(lambda: _user_of(request))  # type: ignore[assignment]


class TokenOrSession(SessionAuthentication):
    """The API's authentication: a token if there is one, or else a session, which needs a CSRF token to write."""

    def authenticate(self, request: Request) -> tuple[Any, Actor]:
        if sent := admit(request.headers):
            return None, sent[0]
        if config().journal and (signed_in := super().authenticate(request)):
            if actor := actor_of_user(signed_in[0]):
                return signed_in[0], actor
            raise ApiError(403, f"Your account lacks the permission {DECIDE}.")
        raise ApiError(401, NO_TOKEN)
