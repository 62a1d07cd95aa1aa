"""Each model's settings: those of `default`, from the environment, and the tables of FLOWRS_MODELS."""

import re
import tomllib
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from flowrs.core.config import (
    SIMULATED,
    BadSetting,
    CommaList,
    Config,
    Extra,
    Key,
    Media,
    OutputCap,
    Prices,
    Url,
    Window,
    config,
    expanded,
    variables,
)
from flowrs.core.text import to_json
from threads.machine.state import DEFAULT_MODEL
from threads.providers.wire import dialects

NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
MAX_BYTES = 2**20
OTHER_TOOLS_KEYS = {"base_url": "endpoint", "api_base": "endpoint", "url": "endpoint", "max_tokens": "max_output"}
# Responses refuses these, so an `extra` that has one was written for chat completions.
CHAT_ONLY_FIELDS = (
    *("reasoning_effort", "verbosity", "response_format", "seed", "stop"),
    *("frequency_penalty", "presence_penalty", "logit_bias", "logprobs"),
)


def _sendable(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
            raise ValueError('must have names of letters, digits, - and _. Write headers = { X-Team = "shop" }.')
        if name.lower() in ("content-length", "transfer-encoding", "accept-encoding"):
            raise ValueError(f"may not set {name}, which flowRS sets. Remove that.")
        if not re.fullmatch(r"[ -~]*", value):
            raise ValueError(f"{name} must be one line of printable ASCII. Copy its value again.")
    return {name: value for name, value in headers.items() if value}


class ModelSettings(BaseModel):
    """One model. The fields are the keys of its table."""

    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)

    endpoint: Url | None = Field(None, repr=False)
    model: str | None = Field(None, min_length=1)
    api_key: Key | None = Field(None, repr=False)
    api: Literal["chat", "responses", "anthropic"] | None = None
    window: Window | None = None
    price: Prices = None
    max_output: OutputCap = 8192
    extra: Extra = {}
    events: Literal["call", "text"] | None = None
    headers: Annotated[dict[str, str], AfterValidator(_sendable)] = Field({}, repr=False)
    untagged_reasoning: bool | None = None
    attachments: CommaList[Media] = ("image", "pdf", "text")

    @property
    def wire_format(self) -> str:
        """The key of its provider in `flowrs/wiring.py`."""
        if self.api or not self.endpoint:
            return self.api or SIMULATED
        is_for_chat = any(self.extra.get(field) is not None for field in CHAT_ONLY_FIELDS)
        return "responses" if self._dialect.prefers_responses and not is_for_chat else "chat"

    @property
    def events_as_text(self) -> bool:
        """Whether events are shown as text. By default they are if the model would refuse a made-up call."""
        if self.events:
            return self.events == "text"
        return self._dialect.wants_signatures or self._dialect.wants_reasoning

    @property
    def _dialect(self) -> dialects.Dialect:
        return dialects.of(self.endpoint or "", self.model or "")


class _Table(ModelSettings):
    @field_validator("api", "events", "attachments", mode="before")
    @classmethod
    def _in_any_case(cls, value: Any) -> Any:
        if isinstance(value, list):
            return [str(each).lower() for each in value]
        return value.lower() if isinstance(value, str) else value

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.api == "anthropic" and not self.api_key:
            raise ValueError('api_key: is missing. Write api_key = "${ANTHROPIC_API_KEY}".')
        if self.api != "anthropic" and not self.endpoint and (self.api or self.model != SIMULATED):
            raise ValueError('endpoint: is missing. Give the server\'s URL, or write api = "anthropic".')
        if self.api != "anthropic" and not self.model:
            raise ValueError("model: is missing. Give the name that the server knows the model by.")
        try:
            to_json(self.extra)
        except (TypeError, ValueError):
            raise ValueError("extra: holds a date, inf or nan, which JSON has not. Put it in quotes.") from None
        return self


@cache
def all_models() -> dict[str, ModelSettings]:
    """Every model by its name, read once in each process. Raises BadSetting."""
    given = config()
    listed = _read(given.models) if given.models else {}
    if DEFAULT_MODEL in listed and given.threads_model:
        advice = "Rename the table, or unset FLOWRS_THREADS_MODEL and FLOWRS_THREADS_ENDPOINT."
        raise BadSetting(f"{given.models}: [{DEFAULT_MODEL}]: The settings name that model too. {advice}")
    default = from_environment(given)
    return ({DEFAULT_MODEL: default} if default else {}) | listed


def from_environment(given: Config) -> ModelSettings | None:
    """The model that FLOWRS_THREADS_* and ANTHROPIC_* name, if any."""
    fields = {key: getattr(given, f"threads_{key}") for key in ModelSettings.model_fields if key != "headers"}
    if given.simulated:
        fields["api"] = None
    elif not given.threads_endpoint:
        if not given.anthropic_api_key:
            return None
        fields |= {"api": "anthropic", "endpoint": given.anthropic_base_url, "api_key": given.anthropic_api_key}
    return ModelSettings(**fields)


def why_unknown(name: str) -> str:
    listed = ", ".join(all_models()) or "none"
    return f"No model is named {name[:80]!r}. Add it to FLOWRS_MODELS, or choose one of this server's: {listed}."


def with_settings_of(name: str, advice: str) -> str:
    """Reword advice that names the settings of `default`, for a model whose settings are a table of the file."""
    if not isinstance(all_models().get(name), _Table):
        return advice
    keys = {f"FLOWRS_THREADS_{key.upper()}": key for key in ModelSettings.model_fields}
    keys |= {"ANTHROPIC_API_KEY": "api_key", "ANTHROPIC_BASE_URL": "endpoint"}
    return re.sub(rf"\b({'|'.join(keys)})\b", lambda found: f"{name}.{keys[found[0]]} in FLOWRS_MODELS", advice)


def _read(path: Path) -> dict[str, ModelSettings]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise BadSetting(f"{path}: is larger than {MAX_BYTES:,} bytes. Is FLOWRS_MODELS the right file?")
        if not (text := path.read_text(encoding="utf-8-sig")).strip():
            raise BadSetting(f"{path}: is empty. Give it a table for each model, or unset FLOWRS_MODELS.")
        tables = tomllib.loads(text.replace("\xa0", " "))  # text that is copied from a page has no-break spaces
    except OSError as error:
        raise BadSetting(f"FLOWRS_MODELS: {path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise BadSetting(f"{path}: byte {error.start + 1} is not UTF-8 text. Save the file as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadSetting(f'{path}: is not TOML: {error}. A line reads like: model = "qwen3"') from None
    try:
        return {name: _table(name, table) for name, table in tables.items()}
    except ValueError as error:
        raise BadSetting(f"{path}: {error}") from None


def _table(name: str, table: Any) -> ModelSettings:
    if isinstance(table, list) and table and isinstance(table[0], dict):
        raise ValueError(f"[[{name[:80]}]]: Each model has a table of its own, in single brackets, such as [fast].")
    if not isinstance(table, dict):
        raise ValueError(f"{name[:80]}: is outside any table. Put a model's name above it, such as [fast].")
    if not re.fullmatch(NAME, name):
        raise ValueError(f"[{name[:80]}]: A model's name is 1 to 64 letters, digits, dots, - and _.")
    given = {}
    for key, value in table.items():
        if key not in ModelSettings.model_fields:
            raise ValueError(f"[{name}] {key[:80]}: is no key of a model. {_cure_for_key(name, key, value)}")
        try:
            _require_braces(value if key != "extra" else "")
            given[key] = expanded(value, variables(), keeps_own=False)
        except ValueError as error:
            raise ValueError(f"[{name}] {key}: {error}") from None
    try:
        return _Table(**{key: value for key, value in given.items() if value != ""})
    except ValidationError as error:
        problem = error.errors()[0]
        where = "".join(f"{key}: " for key in problem["loc"][:1])
        cause = problem["msg"].removeprefix("Value error, ").replace("FLOWRS_THREADS_MAX_OUTPUT", "max_output")
        raise ValueError(f"[{name}] {where}{cause}") from None


def _require_braces(value: Any) -> None:
    """Refuse another tool's way to name a variable, which would be sent to the provider as it stands."""
    for text in map(str, value.values() if isinstance(value, dict) else [value]):
        if re.search(r"(^|\s)(\$[A-Z_][A-Z0-9_]*$|%\w+%$|os\.environ/|\{?env:)|\$\{[^}]*$", text):
            raise ValueError("names a variable in a way that is not expanded. Write ${NAME}.")


def _cure_for_key(name: str, key: str, value: Any) -> str:
    if meant := OTHER_TOOLS_KEYS.get(key):
        return f"Write {meant}."
    if close := get_close_matches(key.lower().removeprefix("flowrs_threads_"), ModelSettings.model_fields, 1, 0.75):
        return f"Write {close[0]}."
    if isinstance(value, dict):
        return f'Each model has a table of its own. Write [{key}] or, for a name with a dot, ["{name}.{key}"].'
    return f"The keys are: {', '.join(ModelSettings.model_fields)}."
