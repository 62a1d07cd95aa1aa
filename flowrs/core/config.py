"""The operator's settings, from the environment and then `.env`. One that cannot be read stops the start."""

import base64
import hashlib
import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cache
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar
from urllib.parse import urlsplit

from dotenv import dotenv_values
from dotenv.parser import Binding, parse_stream
from pydantic import AfterValidator, BeforeValidator, Field, IPvAnyAddress, ValidationError, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from flowrs.core.text import MAX_AMOUNT, from_json

SIMULATED = "simulated"  # as FLOWRS_THREADS_MODEL, with no endpoint: the built-in stand-in for a model
MAX_RETENTION_S = 100 * 365 * 86_400
MAKE_A_SECRET = "This makes one: echo whsec_$(openssl rand -base64 32)"
# Fields of a request to a model that hold its prompt, add to that on the provider's side, or ask for several replies.
_RESERVED_FIELDS = {
    *("model", "stream", "messages", "system", "input", "instructions", "tools", "functions"),
    *("prompt", "previous_response_id", "conversation", "mcp_servers", "n", "n_cmpl", "best_of"),
}
# Read on import, before the `flowrs` command points the variable at flowRS's own settings.
_OPERATORS_DJANGO = {
    name: value for name, value in os.environ.items() if name == "DJANGO_SETTINGS_MODULE" and value != "flowrs.settings"
}


class BadSetting(Exception):
    """A setting that cannot be used. The message names it, and never shows a secret."""


def _split(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _json(value: Any) -> Any:
    return from_json(value) if isinstance(value, str) else value


def _http_url(value: str) -> str:
    with suppress(ValueError):  # whose own message would quote a password that it took for a port
        parts = urlsplit(value)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not re.search(r"[\s?#]", value):
            return value.rstrip("/")
    raise ValueError("must be an http:// or https:// address with no query, such as http://127.0.0.1:8000")


def is_safe_for_secrets(url: str) -> bool:
    """Whether an address is https, or on this machine."""
    parts = urlsplit(url)
    is_local = parts.hostname in ("localhost", "127.0.0.1", "::1")
    return parts.scheme == "https" or (parts.scheme == "http" and is_local)


def _issuer(value: str) -> str:
    if not is_safe_for_secrets(value) or "/.well-known/" in value or "@" in urlsplit(value).netloc:
        raise ValueError(
            "must be the provider's issuer, with no user or /.well-known/, and https:// unless on loopback"
        )
    return value


def _page_origin(value: str) -> str:
    """Normalise an origin to what a browser writes in the Origin header."""
    if not (parts := re.fullmatch(r"([a-z][a-z0-9+.-]*://[^\s/?#@*]+)/?", value.lower())):
        raise ValueError("must list origins, each a scheme and a host with no path, such as https://app.example")
    return parts[1].removesuffix(":443" if parts[1].startswith("https:") else ":80")


def _one_host(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]*", value):
        raise ValueError("must list hosts, each a name or an IPv4 address with no scheme or port, such as 127.0.0.1")
    if re.fullmatch(r"[0-9.]+", value) and IPv4Address(value) >= IPv4Address("224.0.0.0"):
        raise ValueError("must not list a multicast or broadcast address")
    return value


def _header_safe(value: str) -> str:
    if not re.fullmatch(r"[!-~]+", value):
        raise ValueError("must be printable ASCII with no spaces, because it travels in a header")
    return value


def _webhook_secret(value: str) -> str:
    shape = re.fullmatch(r"whsec_([A-Za-z0-9+/]+)={0,2}", value)
    if not shape or len(shape[1]) % 4 == 1 or len(base64.b64decode(shape[1] + "==")) < 16:
        raise ValueError(f"must be whsec_ and then 16 or more bytes in base64. {MAKE_A_SECRET}")
    return value


def _as_digest(token: str) -> str:
    if not token.startswith("sha256:"):
        return token_digest(token)
    if not re.fullmatch("sha256:[0-9a-fA-F]{64}", token):
        raise ValueError("sha256: must be followed by 64 hexadecimal digits")
    return token.lower()


def _path_or_postgres(value: str) -> str:
    if value == ":memory:" or ("://" in value and not re.match("postgres(ql)?://", value)):
        raise ValueError("must be the path of a SQLite file or a postgres:// URL")
    return value


def _two_prices(value: Any) -> Any:
    if value is not None and not (isinstance(value := _split(value), list | tuple) and len(value) == 2):
        raise ValueError("must be two numbers, dollars per million tokens in and out, such as 3,15")
    return value


def _seconds_or_forever(value: Any) -> float:
    if str(value).strip().lower() == "forever":
        return math.inf
    with suppress(ValueError):
        if 0 <= (seconds := float(value)) <= MAX_RETENTION_S:
            return seconds
    raise ValueError(f"must be a number of seconds, from 0 to {MAX_RETENTION_S} (100 years), or the word forever")


def _a_second_or_more(seconds: float) -> float:
    if seconds < 1:
        raise ValueError("must be 1 or more, or work is erased before it can be read. For no limit, write forever")
    return seconds


def _no_reserved_keys(value: dict[str, Any]) -> dict[str, Any]:
    """Refuse the fields by which a completion could cost more than was reserved for it."""
    if caps := sorted(set(_output_caps(value))):
        raise ValueError(f"may not set {', '.join(caps)}. A reply's length is set by FLOWRS_THREADS_MAX_OUTPUT.")
    if taken := sorted(_RESERVED_FIELDS & value.keys()):
        raise ValueError(f"may not set {', '.join(taken)}, which flowRS sets or counts the cost by. Remove that.")
    if isinstance(passed_on := value.get("extra_body"), dict):  # a gateway merges it into its own request
        _no_reserved_keys(passed_on)
    return value


def _output_caps(fields: dict[str, Any]) -> Iterator[str]:
    for key, value in fields.items():
        if re.fullmatch("max_?(completion|output|new)?_?tokens|(n|num)_predict", key, re.IGNORECASE):
            yield key
        elif isinstance(value, dict) and key != "reasoning":  # whose `max_tokens` is a share of the reply's
            yield from _output_caps(value)


def wrong_folder_hint() -> str:
    """A sentence to append where a missing setting may only mean that the command was run in the wrong folder."""
    return "" if Path(".env").exists() else " This folder has no .env. If yours is in another, run the command there."


def token_digest(token: str) -> str:
    return "sha256:" + hashlib.sha256(token.encode()).hexdigest()


T = TypeVar("T")
CommaList = Annotated[tuple[T, ...], NoDecode, BeforeValidator(_split)]
FixedPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
Url = Annotated[str, AfterValidator(_http_url)]
Key = Annotated[str, AfterValidator(_header_safe)]
Token = Annotated[str, Field(min_length=16), AfterValidator(_header_safe)]
Amount = Annotated[int, Field(gt=0, le=MAX_AMOUNT)]
Seconds = Annotated[float, Field(gt=0, le=86_400)]
Retention = Annotated[float, BeforeValidator(_seconds_or_forever)]  # seconds; `forever` is infinity
Dollars = Annotated[Decimal, Field(ge=0, le=100_000)]
Window = Annotated[int, Field(ge=512, le=10**9)]
OutputCap = Annotated[int, Field(ge=16, le=10**9)]
Prices = Annotated[tuple[Dollars, Dollars] | None, NoDecode, BeforeValidator(_two_prices)]
Extra = Annotated[dict[str, Any], NoDecode, BeforeValidator(_json), AfterValidator(_no_reserved_keys)]
Media = Literal["image", "pdf", "text"]
WebhookEvent = Literal[
    "review.requested", "review.settled", "thread.answered", "thread.idle", "thread.closed", "audit.head"
]


class Config(BaseSettings):
    """Every setting. `tools/docs/generate` copies each field's docstring to docs/reference/settings.md."""

    model_config = SettingsConfigDict(
        env_prefix="FLOWRS_",
        env_file=".env",
        env_file_encoding="utf-8-sig",
        env_ignore_empty=True,
        extra="ignore",
        str_strip_whitespace=True,
    )

    agent_token: Token | None = Field(None, repr=False)
    """The shared client token, which programs send to start work. If unset, every `/api` route answers 401."""
    person_token: Annotated[Token, AfterValidator(_as_digest)] | None = Field(None, repr=False)
    """The person's token, which can decide items, or `sha256:` and its hex digest. It must differ from the shared
    client token."""
    journal: Annotated[str, AfterValidator(_path_or_postgres)] | None = Field(None, repr=False)
    """The database: the path of a SQLite file, or a `postgres://` URL, which needs the `postgres` extra. If unset,
    routes answer 503 to a caller that has a token."""
    audit_log: FixedPath | None = None
    """The path of a JSONL file that gets a copy of the audit log. If unset, the log is only in the journal."""
    keep_ended_s: Annotated[Retention, AfterValidator(_a_second_or_more)] = 86_400
    """Seconds that a task is kept after it ends. The value is from 1 second to 100 years, or `forever`."""
    keep_quiet_s: Annotated[Retention, AfterValidator(_a_second_or_more)] = 30 * 86_400
    """Seconds that an inactive tree of threads is kept. The value is from 1 second to 100 years, or `forever`."""
    keep_decisions_s: Retention = 400 * 86_400
    """Seconds that the record of a decision is kept, up to 100 years, or `forever`. With 0, no record is made."""
    public_url: Url | None = None
    """The address at which people and other servers reach flowRS, used in every link. If unset, `flowrs serve` uses the
    address that it listens on. With `https://`, cookies are marked secure."""
    allowed_hosts: CommaList[str] = ()
    """More names to accept in the `Host` header. Loopback names and the public URL's host are always accepted."""
    secret_key: str | None = Field(None, min_length=32, repr=False)
    """The key that signs sessions and encrypts stored credentials. PostgreSQL requires it. If unset on SQLite, a key is
    made and kept in a file beside the journal."""
    build: str | None = Field(None, max_length=64)
    """A name for this version of the server. A task runs only under its own build. If unset, it is a digest of flowRS's
    source."""
    workers: int | None = Field(None, ge=1, le=64)
    """The number of worker processes. If unset, it is 1 on SQLite and 2 on PostgreSQL."""
    drain_s: Seconds = 10
    """Seconds that a stopping server waits for work that can be repeated, such as a request to a model."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least severe level that is logged."""
    log_format: Literal["text", "json"] = "text"
    """The format of the log. With `json`, each line is one JSON object."""
    rate_requests: int | None = Field(None, ge=1, le=10**7)
    """Requests a minute that each token may make to each web process. If unset, there is no limit."""
    max_streams: int = Field(2000, ge=1, le=10**6)
    """Event streams that each web process may have open at once."""
    rate_agent_max_body_bytes: int = Field(4 * 2**20, ge=1024)
    """The largest request body, in bytes, on every route."""
    tools: CommaList[str] = ()
    """The Python modules that define your own tools."""
    tools_python: str | None = None
    """The Python interpreter that runs your tools. If unset, it is the server's."""
    tools_sandbox: Literal["auto", "required", "off"] = "auto"
    """Whether your tools and stdio MCP servers run in a sandbox. `auto` uses it where the system allows, and `required`
    refuses to start without it."""
    tool_servers: FixedPath | None = None
    """The path of a JSON file that lists MCP and RAP servers whose tools flowRS offers."""
    gates: FixedPath | None = None
    """The path of a JSON file that says who is asked to approve the calls of agents that run elsewhere."""
    agents: FixedPath | None = None
    """The path of a folder of agent files."""
    models: FixedPath | None = None
    """The path of a TOML file that defines more models, one in each table."""

    oidc_issuer: Annotated[Url, AfterValidator(_issuer)] | None = None
    """The issuer URL of an OpenID Connect provider, which turns single sign-on on. It must be `https://` unless it is
    on loopback."""
    oidc_client_id: str | None = None
    """flowRS's client id at that provider. It is required with an issuer."""
    oidc_client_secret: str | None = Field(None, repr=False)
    """flowRS's client secret at that provider. Leave it unset for a public client."""
    oidc_groups_claim: str = "groups"
    """The top-level claim that lists a person's groups, in the user info or else in the ID token."""
    require_mfa: bool = False
    """Whether a person must have signed in with a passkey, a one-time code or single sign-on before deciding."""

    threads_endpoint: Url | None = Field(None, repr=False)
    """The base URL of an OpenAI-compatible server, such as `http://127.0.0.1:11434/v1`."""
    threads_api: Literal["chat", "responses"] | None = None
    """The API to use at that endpoint: chat completions or Responses. If unset, flowRS chooses by the host."""
    threads_model: str | None = None
    """The provider's name for the model. It is required with an endpoint. On Anthropic it is `claude-sonnet-5-5` if
    unset. `simulated`, with no endpoint, selects the demo's stand-in for a model."""
    threads_api_key: Key | None = Field(None, repr=False)
    """The API key for the endpoint, if it needs one."""
    anthropic_api_key: Key | None = Field(None, validation_alias="ANTHROPIC_API_KEY", repr=False)
    """An Anthropic API key. The default model is Anthropic's if this is set and no endpoint is."""
    anthropic_base_url: Url = Field("https://api.anthropic.com", validation_alias="ANTHROPIC_BASE_URL")
    """The base URL of Anthropic's API or of a gateway to it, without `/v1`."""
    threads_window: Window | None = None
    """The model's context window, in tokens. If unset, flowRS looks it up."""
    threads_price: Prices = None
    """The prices of a million input tokens and a million output tokens, in dollars, such as `3,15`. Each is from 0 to
    100,000. If unset, flowRS looks them up."""
    threads_max_output: OutputCap = 8192
    """The most tokens in one reply, reasoning included."""
    threads_in_flight: int = Field(1000, ge=1, le=10**6)
    """Requests to models that may run at once, over all hosts."""
    threads_timeout_s: Seconds = 600
    """Seconds that one request to a model may take in all, however slowly its reply streams."""
    threads_silence_s: Seconds = 120
    """Seconds that a model's stream may be silent once the model is writing."""
    threads_extra: Extra = {}
    """A JSON Merge Patch to apply to each request, such as `{"temperature": 0}`. It may not set the model, the prompt,
    the tools, or the number or length of replies."""
    threads_events: Literal["call", "text"] | None = None
    """How an event is shown to the model: as a made-up tool call with its result, or as labelled text. If unset, flowRS
    chooses by the model."""
    threads_untagged_reasoning: bool | None = None
    """Whether the model starts to reason with no opening `<think>` tag. If unset, flowRS goes by the model's name and
    its earlier replies."""
    threads_attachments: CommaList[Media] = ("image", "pdf", "text")
    """The kinds of attachment that the model accepts. Any other kind is refused with 400."""
    threads_budget: Amount = 200_000
    """The budget, in tokens, of a tree of threads that is started without one."""
    threads_agent_max_budget: Amount = 2_000_000
    """The largest budget, in tokens, that a client may give a tree."""
    threads_agent_daily_budget: Amount = 50_000_000
    """Tokens that one client's trees may spend in a UTC day. After that, the client can start no more that day."""

    chat_origins: CommaList[Annotated[str, AfterValidator(_page_origin)]] = ()
    """The origins of the web pages that may use a customer's chat ticket, such as `https://shop.example`."""

    lab_jobs: int = Field(2, ge=1, le=256)
    """Firmware builds, proofs and twin runs that may run at once, over all hosts."""
    lab_cache: FixedPath = Field(Path("~/.cache/flowrs"), validate_default=True)
    """The folder in which the firmware compiler keeps its runtime."""
    lsl_gateway: CommaList[Annotated[str, AfterValidator(_one_host)]] = ()
    """The hosts to ask for Lab Streaming Layer streams, by name or IPv4 address."""

    webhook_url: str | None = Field(None, repr=False)  # checked as the apps load, by the parser that sends to it
    """The URL to which notices of events are posted. It may be a private address. If unset, none are sent."""
    webhook_secret: Annotated[str, AfterValidator(_webhook_secret)] | None = Field(None, repr=False)
    """The secret that signs each notice: `whsec_` and 16 or more bytes in base64. It is required with the URL."""
    webhook_old_secret: Annotated[str, AfterValidator(_webhook_secret)] | None = Field(None, repr=False)
    """A second secret to sign with, while you rotate the first."""
    webhook_events: CommaList[WebhookEvent] = ()
    """More events to post. `review.requested` and `review.settled` are always posted."""
    email_url: str | None = Field(None, repr=False)  # this and the next are checked as the apps load, like webhook_url
    """The mail server, such as `smtp+tls://USER:PASSWORD@mail.example`. If unset, nobody is mailed."""
    email_from: str | None = None
    """The sender's address, with or without a name. It is required with the mail server."""
    notice_content: bool = False
    """Whether mail and chat posts include an item's content, such as a call's arguments."""

    rap_callback_origins: CommaList[str] = Field((), repr=False)  # checked as the apps load, like webhook_url
    """The origins to which RAP results may be sent. If unset, every RAP call is refused."""
    rap_callback_addrs: CommaList[IPvAnyAddress] = ()
    """IP addresses that are not public, but to which the name of a listed origin may resolve. An origin that is itself
    an IP address needs no entry."""
    rap_max_result_bytes: int = Field(2**20, ge=512, le=2**28)
    """The largest RAP callback, in bytes. A longer result is truncated."""
    rap_subscriptions: int = Field(8, ge=0, le=100_000)
    """RAP subscriptions that may be live at once on the server."""
    rap_queue: int = Field(10_000, ge=1, le=10**7)
    """Unfinished RAP and MCP calls that the server may hold. It is also the most unclaimed approvals that one client
    may have."""
    mcp_http_profile: Literal["off", "critic", "neuro", "plan", "full"] = "plan"
    """Which tools RAP and MCP offer. Each profile includes those before it, and your own tools need `plan` or `full`.
    With `off`, both endpoints answer 404."""
    mcp_http_origins: CommaList[Annotated[str, AfterValidator(_page_origin)]] = ()
    """The origins of the web pages that may call RAP and MCP."""
    rap_attempts: int = Field(8, ge=1, le=1000)
    """Attempts to deliver a RAP callback before flowRS gives up on it."""
    rap_keep_failed_s: float = Field(0, ge=0, le=30 * 86_400)
    """Seconds to keep a RAP callback that was given up on, so that an admin can resend it."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.agent_token and self.person_token == token_digest(self.agent_token):
            raise ValueError("FLOWRS_PERSON_TOKEN: must differ from FLOWRS_AGENT_TOKEN, or a client could approve")
        if self.oidc_issuer and not self.oidc_client_id:
            raise ValueError("FLOWRS_OIDC_CLIENT_ID: must be set when FLOWRS_OIDC_ISSUER is")
        if not self.oidc_issuer and (self.oidc_client_id or self.oidc_client_secret):
            raise ValueError("FLOWRS_OIDC_ISSUER: must be set when a client's id or secret is")
        if self.threads_endpoint and not self.threads_model:
            raise ValueError("FLOWRS_THREADS_MODEL: must name a model when FLOWRS_THREADS_ENDPOINT is set")
        if self.webhook_url and not self.webhook_secret:
            raise ValueError(f"FLOWRS_WEBHOOK_SECRET: must be set when FLOWRS_WEBHOOK_URL is. {MAKE_A_SECRET}")
        if self.on_postgres and not self.secret_key:
            raise ValueError("FLOWRS_SECRET_KEY: must be set, alike on every host, when the journal is PostgreSQL")
        return self

    @property
    def simulated(self) -> bool:
        return self.threads_model == SIMULATED and not self.threads_endpoint

    @property
    def on_postgres(self) -> bool:
        return "://" in (self.journal or "")


@cache
def config() -> Config:
    """The settings, read once in each process. Raises BadSetting."""
    try:
        _refuse_unreadable_lines()
        return Config()  # type: ignore[call-arg]
    except ValidationError as error:
        raise BadSetting("\n".join(_describe(problem["loc"], problem["msg"]) for problem in error.errors())) from None
    except UnicodeDecodeError as error:
        raise BadSetting(f".env: byte {error.start + 1} is not UTF-8 text. Save the file as UTF-8.") from None
    except OSError as error:
        raise BadSetting(f".env: cannot be read: {error.strerror}") from None


def unknown_names() -> list[str]:
    """Variables that look like settings and are none, which is most likely a misspelling."""
    of_clients = "FLOWRS_URL", "FLOWRS_TOKEN"
    known = {*of_clients, *(f"FLOWRS_{field.upper()}" for field in Config.model_fields)}
    return sorted(name for name in variables() if name.startswith("FLOWRS_") and name not in known)


def variables() -> dict[str, str]:
    """Everything in the environment and `.env`, settings or not."""
    return {each.key: each.value for each in _env_file() if each.key and each.value is not None} | dict(os.environ)


def expanded(value: Any, known: dict[str, str], keeps_own: bool = True) -> Any:
    """Replace ${NAME} and ${NAME:-default} in every string of a value. Raises ValueError for one with no value.

    With `keeps_own`, flowRS's own settings are left as they are written, so that no other program is given one.
    """

    def replacement(found: re.Match[str]) -> str:
        name, fallback = found["name"], found["fallback"]
        if keeps_own and name.upper().startswith("FLOWRS_"):
            return found[0]
        if name not in known and fallback is None:
            advice = "Write ${NAME} in its place, and set that" if ":" in name else "Set it"
            raise ValueError(f"${{{name}}} has no value. {advice} in the environment or in .env.")
        return known.get(name) or fallback or ""

    if isinstance(value, str):
        return re.sub(r"\$\{(env:)?(?P<name>[^}]+?)(:-(?P<fallback>[^}]*))?\}", replacement, value)
    if isinstance(value, dict):
        return {key: expanded(each, known, keeps_own) for key, each in value.items()}
    return [expanded(each, known, keeps_own) for each in value] if isinstance(value, list) else value


def environment_for_tools() -> dict[str, str]:
    """The environment as flowRS found it, on top of `.env`, and without any of flowRS's settings."""
    written = dotenv_values(".env", encoding="utf-8-sig") if _env_file() else {}
    from_file = {name: value and os.fsdecode(value.encode()) for name, value in written.items()}  # in any locale
    given = from_file | {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
    given |= _OPERATORS_DJANGO
    if config().on_postgres and not urlsplit(config().journal or "").password:
        given.pop("PGPASSWORD", None)  # it is the journal's
    return {
        name: value for name, value in given.items() if value is not None and not name.upper().startswith("FLOWRS_")
    }


def _env_file() -> list[Binding]:
    if not Config.model_config["env_file"] or not Path(".env").is_file():
        return []
    with open(".env", encoding="utf-8-sig") as file:
        return list(parse_stream(file))


def _refuse_unreadable_lines() -> None:
    """Raise for a malformed line of .env. python-dotenv skips it, which would leave a budget at its default unseen."""
    for binding in _env_file():
        if binding.error:
            text = binding.original.string
            line = binding.original.line + text[: len(text) - len(text.lstrip())].count("\n")
            name = re.search(r"\b(FLOWRS|ANTHROPIC)_[A-Z_]+", text)
            raise BadSetting(f"{name[0] if name else '.env'}: line {line} of .env is not NAME=value, or lacks a quote")


def _describe(location: tuple[int | str, ...], message: str) -> str:
    message = message.removeprefix("Value error, ")
    if not location:
        return message
    name = str(location[0]).upper()
    return f"{name if name.startswith('ANTHROPIC_') else 'FLOWRS_' + name}: {message}"
