"""The providers that are reached over HTTP."""

import math
import threading
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace
from functools import cache
from types import ModuleType
from typing import Any
from urllib.parse import quote

import pydantic_core

from flowrs.core.config import config
from flowrs.core.retry_after import seconds_to_wait
from flowrs.core.text import from_json, to_json
from threads.machine.transcript import Failure, Prompt, Reply
from threads.providers import choice, prices
from threads.providers.base import OnStream
from threads.providers.connection import Server
from threads.providers.reading import Response, TransportError
from threads.providers.settings import ModelSettings
from threads.providers.wire import anthropic, dialects, failures, listings, openai, responses, stream

LOOKUP_TIMEOUT_S = 20.0
MAX_ERROR_BYTES = 2**16


class _Unavailable(Exception):
    """A lookup failed, and may work later."""

    def __init__(self, failure: Failure) -> None:
        self.failure = replace(failure, kind="busy")


class _Remote(ABC):
    simulated = False

    _wire: ModuleType  # its format, from `threads/providers/wire`
    _format: str

    def __init__(self, settings: ModelSettings, model: str, server: Server, listed_at: str | None) -> None:
        self.name = f"{self._format}:{model}"
        self.window: int | None = None
        self.output_limit: int | None = None
        self.price = cache(lambda: prices.find(settings, model, listed_at))  # not yet, since the first lookup is slow
        self.settings = settings
        self._model = model
        self._server = server
        self._listed_at = listed_at  # the URL that genai-prices knows it by, or None for Anthropic
        self._lock = threading.Lock()
        self._lookup_count = 0
        self._lookup_failure: Failure | None = None
        self._lookup_refusal = ""
        by_name = dialects.of(server.url, model).may_think_untagged
        self._may_think_untagged = by_name if settings.untagged_reasoning is None else settings.untagged_reasoning
        # Only a whole reply shows whether a model reasons with no opening tag, so its first is not streamed.
        self._may_stream = settings.untagged_reasoning is not None or self._wire is not openai

    @abstractmethod
    def _fetch_limits(self) -> listings.Limits: ...

    def encode(self, prompt: Prompt) -> bytes:
        url, extra = self._server.url, self.settings.extra
        return pydantic_core.to_json(self._wire.request(prompt, model=self._model, endpoint=url, extra=extra))

    def send(self, body: bytes, on_stream: OnStream | None = None) -> Reply | Failure:
        outcome = failures.redacted(self._complete(body, on_stream), self._server.secrets)
        if isinstance(outcome, Reply) and openai.has_untagged_thought(outcome):
            self._may_think_untagged = True
        self._may_stream |= isinstance(outcome, Reply) and outcome.stop == "end"
        return outcome

    def close_idle_connections(self) -> None:
        self._server.close_idle()

    def discover(self) -> Failure | None:
        lookups = self._lookup_count
        with self._lock:
            # Callers that queued behind a lookup share its failure. The next to come asks again.
            if self.window is None and self._lookup_count == lookups:
                failure = self._discover_once()
                self._lookup_failure = failure and failures.redacted(failure, self._server.secrets)
                self._lookup_count += 1
            return self._lookup_failure

    def _complete(self, body: bytes, on_stream: OnStream | None) -> Reply | Failure:
        url = self._server.url + self._wire.PATH
        try:
            with self._server.exchange(url, body, config().threads_timeout_s) as response:
                context = self._context(response, body)
                if response.status != 200:
                    return self._failure(response, context)
                reader: stream.Reader = self._wire.Reader(replace(context, may_think_untagged=self._may_think_untagged))
                words_so_far = reader.words_so_far if self._may_stream else lambda: ""
                is_watched = on_stream(words_so_far) if on_stream else threading.Event()
                limit_s = config().threads_silence_s
                for chunk in response.stream(is_watched, lambda: limit_s if reader.is_writing() else math.inf):
                    reader.feed(chunk)
                    if reader.done:
                        break
                return reader.finish()
        except TransportError as error:
            if not error.sent:
                return self._unreachable(error)
            return Failure("cut_off", f"The provider's answer was cut off: {error}. {error.advice}".strip())

    def _discover_once(self) -> Failure | None:
        self.price()
        self._lookup_refusal = ""
        configured = self.settings.window
        try:
            limits = listings.Limits(configured) if configured else self._fetch_limits()
        except _Unavailable as unavailable:
            return unavailable.failure
        window = limits.window
        if window is None and (entry := prices.listed(self._model, self._listed_at)):
            window = entry.context_window
        if window is None:
            unknown = f"The window of {self._model} is unknown. Set FLOWRS_THREADS_WINDOW to its size in tokens."
            return Failure("refused", f"{unknown} {self._lookup_refusal}".strip(), refused="account")
        self.output_limit = limits.output
        self.window = window
        return None

    def _look_up(self, url: str, body: bytes | None = None, timeout_s: float = LOOKUP_TIMEOUT_S) -> Any:
        """The JSON at a URL, or None where the server has none to give."""
        try:
            with self._server.exchange(url, body, min(timeout_s, config().threads_timeout_s)) as response:
                if response.status == 200:
                    with suppress(ValueError):
                        return from_json(b"".join(response.chunks()), sanitise=True)
                elif response.status not in (404, 405, 501):
                    failure = self._failure(response, self._context(response))
                    if failure.kind in ("busy", "cut_off"):
                        raise _Unavailable(failure)
                    # A key may be allowed to complete and not to list, so a refusal is only kept as a hint.
                    self._lookup_refusal = failure.detail
        except TransportError as error:
            raise _Unavailable(self._unreachable(error)) from None
        return None

    def _context(self, response: Response, sent: bytes = b"") -> failures.Context:
        wait = seconds_to_wait(response.headers.get("Retry-After"), time.time())
        context: failures.Context = self._wire.context(wait, self._wire.MEDIA_MARK in sent)
        return context

    def _failure(self, response: Response, context: failures.Context) -> Failure:
        body = b""
        with suppress(TransportError):  # the status already says whether the model ran
            for chunk in response.chunks():
                if len(body := body + chunk) > MAX_ERROR_BYTES:
                    break
        return failures.from_status(response.status, body, context)

    def _unreachable(self, error: TransportError) -> Failure:
        advice = f"Check that it is running, and {self._wire.URL_SETTING}."
        return Failure("busy", f"The provider cannot be reached: {error}. {advice}")


class OpenAICompatible(_Remote):
    _wire: ModuleType = openai
    _format = "openai"

    def __init__(self, settings: ModelSettings) -> None:
        assert settings.endpoint
        assert settings.model
        headers = {"Authorization": f"Bearer {settings.api_key}"} if settings.api_key else {}
        server = Server(settings.endpoint, settings.api_key, headers, settings.headers)
        super().__init__(settings, settings.model, server, server.url)

    def _fetch_limits(self) -> listings.Limits:
        limits = listings.from_models(self._look_up(f"{self._server.url}/models"), self._model)
        if limits.window or prices.listed(self._model, self._listed_at):  # a listed host is no Ollama
            return limits
        root = self._server.url.removesuffix("/v1")
        loaded = self._look_up(f"{root}/api/ps")
        if listings.is_ollama(loaded) and not listings.from_ollama(loaded, self._model).window:
            # Given no prompt, Ollama loads the model and generates nothing.
            load = to_json({"model": self._model}).encode()
            self._look_up(f"{root}/api/generate", load, config().threads_timeout_s)
            loaded = self._look_up(f"{root}/api/ps")
        return listings.from_ollama(loaded, self._model)


class Responses(OpenAICompatible):
    _wire = responses
    _format = "responses"


class Anthropic(_Remote):
    _wire = anthropic
    _format = "anthropic"

    def __init__(self, settings: ModelSettings) -> None:
        assert settings.api_key
        headers = {"x-api-key": settings.api_key, "anthropic-version": anthropic.VERSION}
        url = (settings.endpoint or "https://api.anthropic.com").removesuffix("/v1")
        server = Server(url, settings.api_key, headers, settings.headers)
        super().__init__(settings, settings.model or anthropic.DEFAULT_MODEL, server, None)

    def _fetch_limits(self) -> listings.Limits:
        return listings.from_anthropic(self._look_up(f"{self._server.url}/v1/models/{quote(self._model, safe='')}"))


def close_idle_connections() -> None:
    for model in choice.providers().values():
        if isinstance(model, _Remote):
            model.close_idle_connections()
