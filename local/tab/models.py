"""The model that the person chose. This code never stores its key."""

import re
import time
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlsplit

from flowrs.core.retry_after import seconds_to_wait
from flowrs.core.text import excerpt, from_json, to_json
from local.tab.browser import StorageError, UserError
from local.tab.outbound import RequestLog
from local.tab.wording import reword
from threads.machine import budget
from threads.machine.transcript import Failure, Prompt, Reply
from threads.providers.wire import anthropic, dialects, failures, listings, openai, responses
from threads.providers.wire.untrusted_json import dig

MAX_OUTPUT = 8192
WINDOWS = range(1024, 10**8)
URL = re.compile(r"https?://[^\s/?#@\\\[\]]*(\[[\w:]+\])?[:\d]*(/[^\s?#]*)?")
CORS = "Check the URL, that its server is running, and that it allows this page's origin (CORS)."
IF_UNLISTED = "If it is right, tick “Use it even if the server does not list it”."


class Model:
    def __init__(
        self, log: RequestLog, kind: str, model: str, url: str = "", key: str = "", window: str = "", unlisted: str = ""
    ) -> None:
        """`kind` is anthropic, openai or file, and the rest are the form's fields."""
        self._log, self._kind, self._key = log, kind, key.strip()
        self._may_be_unlisted = bool(unlisted)
        self._url = url.strip().rstrip("/")
        if kind == "anthropic":
            self._url = self._url.removesuffix("/v1") or "https://api.anthropic.com"
        self._model = model.strip() or (anthropic.DEFAULT_MODEL if kind == "anthropic" else "")
        self.name = f"{kind}:{self._model}"
        self._validate(window := window.strip().replace(",", ""))
        self.window, self._output_limit = int(window or 0), 0
        self._wire: Any = anthropic if kind == "anthropic" else openai
        if kind == "openai" and dialects.of(self._url, self._model).prefers_responses:
            self._wire, self.name = responses, f"responses:{self._model}"

    def _validate(self, window: str) -> None:
        if self._kind != "file" and not URL.fullmatch(self._url):
            raise UserError("The URL must start with http:// or https://, and have no password or query.")
        if not self._model:
            raise UserError("Give the model's name.")
        if self._kind == "anthropic" and not self._key:
            raise UserError("Give your Anthropic key.")
        if not re.fullmatch("[!-~]*", self._key):
            raise UserError("The key holds a space or a character that no key has. Copy it again.")
        if window and not (window.isdecimal() and int(window) in WINDOWS):
            raise UserError(f"The window must be a whole number of tokens, from {WINDOWS.start:,}.")

    @property
    def label(self) -> str:
        return f"{self._model}, " + (f"at {urlsplit(self._url).netloc}" if self._url else "in this page")

    @property
    def max_output(self) -> int:
        return budget.output_cap(MAX_OUTPUT, self.window, self._output_limit)

    async def look_up(self) -> None:
        """Ask the server for the model's window. That also shows a wrong URL, name or key before any charge."""
        path = f"/v1/models/{quote(self._model, safe='')}" if self._kind == "anthropic" else "/models"
        answer = await self._log.exchange(self._url + path, self._headers(), None)
        if not answer["status"]:
            raise UserError(f"{self._url} cannot be reached. {CORS}")
        if answer["body"].lstrip().startswith("<"):
            raise UserError("That URL answers with a web page, and not as a model's server. Check its path, often /v1.")
        if answer["status"] == 401:
            raise UserError(self._why_refused(answer))
        listing = None
        with suppress(ValueError):
            listing = from_json(answer["body"], sanitise=True)
        if not self._may_be_unlisted and (doubt := self._why_unlisted(answer, listing)):
            raise UserError(f"{doubt} {IF_UNLISTED}")
        is_anthropic = self._kind == "anthropic"
        limits = listings.from_anthropic(listing) if is_anthropic else listings.from_models(listing, self._model)
        self.window, self._output_limit = self.window or limits.window or 0, limits.output or 0
        if not self.window:
            raise UserError("The server does not say how many tokens this model can read. Give its window.")

    def _why_unlisted(self, answer: dict[str, Any], listing: Any) -> str:
        """Why the answer to a look-up does not show that the server has this model, or the empty string."""
        if self._kind == "anthropic":
            return "" if answer["status"] == 200 else self._why_refused(answer)
        if answer["status"] not in (200, 404, 405):
            return self._why_refused(answer)
        entries = listing if isinstance(listing, list) else dig(listing, "data")
        if not isinstance(entries, list):
            return f"There is no list of models at {self._url}/models. Check the URL, which often ends in /v1."
        names = [str(dig(entry, "id")) for entry in entries]
        if {self._model, f"{self._model}:latest", f"models/{self._model}"} & set(names):  # as Ollama and Gemini do
            return ""
        listed = excerpt(", ".join(names), 300) or "none"
        return f"The server does not list {self._model}. It lists {listed}. Check the model's name."

    def _why_refused(self, answer: dict[str, Any]) -> str:
        return reword(failures.redacted(self._failure(answer), {self._key}).detail).removesuffix(".") + "."

    def encode(self, prompt: Prompt) -> str:
        where = {} if self._kind == "anthropic" else {"endpoint": self._url}
        return to_json(self._wire.request(prompt, model=self._model, extra={}, **where))

    async def send(self, body: str, thread: str) -> Reply | Failure:
        if self._kind == "file":
            answer = await self._log.send(thread, body=body)
        else:
            url = self._url + self._wire.PATH
            try:
                answer = await self._log.exchange(url, self._headers(), body, thread)
            except StorageError as error:
                return Failure("busy", f"It was not sent, since it could not be logged. {error}")
        outcome: Reply | Failure
        if answer.get("aborted"):  # only a thread that is still live reads this
            outcome = Failure("cut_off", "you stopped using the model before the reply ended.")
        elif not answer["status"]:  # a browser does not say whether the request left, so it is charged in full
            outcome = Failure("cut_off", f"No answer came ({answer['error']}). {CORS}")
        elif answer["status"] != 200:
            outcome = self._failure(answer)
        else:
            reader = self._wire.Reader(self._context(answer))
            reader.feed(answer["body"].encode())
            outcome = reader.finish()
        return failures.redacted(outcome, {self._key})

    def _headers(self) -> dict[str, str]:
        if self._kind != "anthropic":
            return {"Authorization": f"Bearer {self._key}"} if self._key else {}
        from_a_page = {"anthropic-dangerous-direct-browser-access": "true"}
        return {"x-api-key": self._key, "anthropic-version": anthropic.VERSION, **from_a_page}

    def _context(self, answer: dict[str, Any]) -> failures.Context:
        context: failures.Context = self._wire.context(seconds_to_wait(answer.get("retry_after"), time.time()))
        return context

    def _failure(self, answer: dict[str, Any]) -> Failure:
        return failures.from_status(answer["status"], answer["body"][: 2**16].encode(), self._context(answer))
