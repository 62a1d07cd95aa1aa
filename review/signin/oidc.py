"""The exchange with the OpenID provider. Pages import this as they run, since its libraries are slow to load."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from allauth.core.internal.datakit import parse_bool_safely
from allauth.socialaccount.models import SocialApp
from allauth.socialaccount.providers.oauth2.client import OAuth2Error
from allauth.socialaccount.providers.openid_connect.provider import OpenIDConnectProvider
from allauth.socialaccount.providers.openid_connect.views import OpenIDConnectOAuth2Adapter
from django.core.exceptions import PermissionDenied, ValidationError
from django.core.validators import validate_email
from django.http import HttpRequest
from django.urls import reverse

from flowrs.core.config import config, is_safe_for_secrets
from flowrs.core.errors import ApiError
from review.signin.factors import issuer_key
from review.signin.identities import Claims

ENDPOINTS = ("authorization_endpoint", "token_endpoint", "userinfo_endpoint")
SUBJECT = r"[ -~]{1,191}"  # the standard says ASCII, and allauth's column holds this many

log = logging.getLogger(__name__)


class _Provider(OpenIDConnectProvider):  # type: ignore[misc]
    """The one provider that the settings name."""

    def __init__(self, request: HttpRequest) -> None:
        given = config()
        if not given.oidc_issuer:
            raise ApiError(404, "Single sign-on is not set up here. FLOWRS_OIDC_ISSUER turns it on.")
        options = {"server_url": given.oidc_issuer, "oauth_pkce_enabled": True}
        credentials = {"client_id": given.oidc_client_id, "secret": given.oidc_client_secret or ""}
        super().__init__(
            request, SocialApp(provider=self.id, provider_id=issuer_key(), settings=options, **credentials)
        )
        self.exchange = _Exchange(request, self)

    def get_oauth2_adapter(self, request: HttpRequest) -> "_Exchange":
        return self.exchange

    def get_default_scope(self) -> list[str]:
        """Some providers send groups only for a scope of that name, and others refuse a scope that they do not list."""
        offered = self.exchange.openid_config.get("scopes_supported") or []
        return [
            "openid",
            "profile",
            "email",
            *(each for each in {"groups", config().oidc_groups_claim} if each in offered),
        ]


class _Exchange(OpenIDConnectOAuth2Adapter):  # type: ignore[misc]
    def __init__(self, request: HttpRequest, provider: _Provider) -> None:
        super().__init__(request, provider.sub_id)
        self._provider = provider

    def get_provider(self) -> _Provider:
        return self._provider

    def get_callback_url(self, request: HttpRequest, app: SocialApp) -> str:
        path, base = reverse("sso-callback"), config().public_url
        return base + path if base else request.build_absolute_uri(path)

    @cached_property
    def openid_config(self) -> dict[str, Any]:
        found: dict[str, Any] = super().openid_config
        if found["issuer"].rstrip("/") != config().oidc_issuer:
            raise _failure("gives another issuer than FLOWRS_OIDC_ISSUER")
        # The ID token is trusted because it comes straight from the token endpoint, so that needs TLS.
        if not all(is_safe_for_secrets(found[name]) for name in ENDPOINTS):
            raise _failure("has an endpoint that is not https")
        return found


def start(request: HttpRequest, next_url: str, *, link_to: int | None = None) -> str:
    """Begin a sign-in, or a link to the user with that id. Returns the provider's address."""
    provider = _Provider(request)
    with _explaining_failures():
        return str(provider.redirect(request, "login", next_url, data=link_to).url)


def finish(request: HttpRequest) -> tuple[Claims, str, int | None]:
    """Redeem the code in the provider's redirect. Returns the claims, and what `start` was given."""
    provider = _Provider(request)
    try:
        state = provider.unstash_redirect_state(request, request.GET.get("state", ""))
    except PermissionDenied:
        cause = "this sign-in was not begun in this browser, is finished already, or took over 10 minutes"
        raise ApiError(400, f"Nobody was signed in: {cause}. Start again.") from None
    if "error" in request.GET or "code" not in request.GET:
        code = re.fullmatch("[a-z_]{1,40}", request.GET.get("error", ""))
        raise ApiError(403, f"Nobody was signed in: the identity provider refused{f' with {code[0]}' if code else ''}.")
    exchange, app = provider.exchange, provider.app
    with _explaining_failures():
        answer = exchange.get_access_token_data(
            request, app, exchange.get_client(request, app), state["pkce_code_verifier"]
        )
        given = exchange.complete_login(request, app, exchange.parse_token(answer), response=answer).account.extra_data
        return _claims(given["id_token"], given["userinfo"]), state["next"], state["data"]


def _claims(id_token: dict[str, Any], userinfo: dict[str, Any]) -> Claims:
    if id_token["sub"] != userinfo["sub"] or not re.fullmatch(SUBJECT, id_token["sub"]):
        raise _failure("gave a subject that is unusable, or two different ones")
    given = id_token | userinfo
    groups = given.get(config().oidc_groups_claim)
    groups = [groups] if isinstance(groups, str) else groups
    names = frozenset(each for each in groups if isinstance(each, str)) if isinstance(groups, list) else None
    return Claims(given["sub"], str(given.get("preferred_username") or ""), _email(given), names)


def _email(given: dict[str, Any]) -> str:
    """The address, unless the provider says that it is unverified. Some never say either way."""
    address = str(given.get("email"))
    try:
        validate_email(address)
    except ValidationError:
        return ""
    return address if len(address) <= 254 and parse_bool_safely(given.get("email_verified", True)) else ""


@contextmanager
def _explaining_failures() -> Iterator[None]:
    """Turn a failed exchange into a refusal. The libraries' messages may quote a token, so none is shown or logged."""
    try:
        yield
    except OAuth2Error:
        raise _failure("gave no valid token. Check the client's id and secret, and both clocks") from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise _failure("gave an answer that is not OpenID Connect") from None
    except OSError as error:  # which every error of `requests` is
        status = getattr(getattr(error, "response", None), "status_code", None)
        raise _failure(f"answered with status {status}" if status else "cannot be reached. Try again later") from None


def _failure(cause: str) -> ApiError:
    detail = f"Nobody was signed in: the identity provider at {config().oidc_issuer} {cause}."
    log.warning("%s", detail)
    return ApiError(502, detail)
