"""What an error from a provider means. Both formats use statuses alike, and gateways mix their error bodies."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

from flowrs.core.retry_after import MAX_RETRY_AFTER_S
from flowrs.core.text import from_json, sanitised, to_json
from threads.machine.transcript import Failure, Reply
from threads.providers.wire.untrusted_json import dig, sanitise

MAX_DETAIL = 700

Outcome = TypeVar("Outcome", bound=Reply | Failure)


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# Nothing as loose as "too many tokens", which is also how Bedrock words a rate limit.
_OVERFLOW = _any_of(
    "context[_ ](length|window|size)[_ ](has been )?exceed|exceed_context_size_error",
    "(prompt|input) (is )?too long|prompt exceeds max length|exceeded model token limit",
    "max(imum)? (context|prompt|model|allowed input) length",
    "(exceeds?|exceeded|longer than|greater than) (the )?(available |model's )?context",
    "(input|prompt) token count .{0,24}exceeds",
    "reduce the length of the messages|range of input length|tokens_limit_reached",
    r"`inputs` tokens \+ `max_new_tokens`",
)
# Waiting does not advice this one: the request alone is more than a minute's allowance.
_OVER_THE_RATE = _any_of(r"request too large for .{0,200}tokens per min")
# The bare word "quota" is no sign: Gemini uses it for a limit by the minute, which waiting cures.
_OUT_OF_CREDIT = _any_of(
    "insufficient[_ ](quota|balance|credit)|credit balance|billing_(error|hard_limit|not_active)",
    "spend(ing)?[_ ](limit|cap)|API usage limits|exceeded_current_quota|usage_limit_reached|budget_exceeded",
)
_POLICY = _any_of(
    "content[_ ](filter|policy|management policy|exists risk)|(usage|cyber|bio)[_ ]policy|policy_violation",
    "invalid_prompt|was flagged|data_inspection_failed|prohibited_content",
)
_BAD_KEY = _any_of("api[_ ]key[_ ](not valid|invalid|expired)|(incorrect|invalid|valid)[_ ]api[_ ]key")
_NO_SUCH_MODEL = _any_of(r"model[_ ](not[_ ](found|exist)|decommissioned)|invalid[_ ]model\b|not a valid model")
_STALE_REASONING = _any_of(
    r"invalid .?(signature|data).? in .?(redacted_)?thinking|thinking.{0,80}cannot be modified",
    "invalid_encrypted_content|encrypted content .{0,80}could not be|type .?reasoning.? was provided without",
    "(corrupted|invalid) thought.signature|thought.signature is (not valid|invalid)",
    r"messages\W{1,4}\d.{0,160}\breasoning(_content|_details)?\b.{0,40}(unsupported|not permitted)",
)
# These are looked for only when the request had an image or a PDF. A model's name may hold such a word too.
_ATTACHMENT = _any_of(
    r"(?<![\w/:-])(images?|image_url|vision|multi-?modal|modality|mmproj|pdfs?)(?![\w-]|:\w)|application/pdf",
    r"input_(image|file)|file_data|document_url|\.(image|document|pdf)\.|content(\[\]\.| part | )type",
    r"""(type|variant|value):? \W{0,3}(file|document)\b|\bfile (input|content|part)|invalid message format""",
    r"content\W{0,3} (must|should) be a (valid )?string",
)
_BAD_GENERATION = _any_of("tool_use_failed|output_parse_failed")
_OUR_FIELDS = re.compile(r'\b(stream_options|parallel_tool_calls)\b|(?<="param":")include(?=")')
# Refusals that a setting cures, each with its cause and that advice.
_CURES = {
    _any_of("'tools' ?: (array too long|maximum number of items)"): (
        'this thread has too many tools. List those to offer under "tools" in the entries of FLOWRS_TOOL_SERVERS, '
        "and start a new thread."
    ),
    _any_of("v1/responses|use 'max_completion_tokens'"): (
        "this model needs the Responses API. Set FLOWRS_THREADS_API to responses."
    ),
    _any_of("missing a thought.signature|reasoning_content.{0,40}(missing|passed back)|missing .?reasoning_content"): (
        "it refuses a turn that it did not write. Set FLOWRS_THREADS_EVENTS to text."
    ),
    _any_of("not support tools|support tool use|enable-auto-tool-choice|requires --jinja"): (
        "it cannot call tools. Turn that on at its server, or change FLOWRS_THREADS_MODEL."
    ),
    _any_of(r"max_(completion_|output_)?tokens.{0,60}(>|less than|too large|at most|range|exceed|maximum)"): (
        "the model cannot write so long a reply. Lower FLOWRS_THREADS_MAX_OUTPUT."
    ),
}
# The status that an error inside a 200 would have had, by its type or its code. The first that matches counts.
_STATUSES = {
    _any_of("rate_limit|too_many_requests|resource_exhausted"): 429,
    _any_of("authentication|unauthenticated|permission"): 401,
    _any_of("not_?found"): 404,
    _any_of("request_too_large"): 413,
    _any_of("timeout|deadline_exceeded"): 504,
    _any_of("invalid|bad_?request|unsupported"): 400,
}
_WAIT = _any_of(r"""(?:"retryDelay":"|(?:retry|try again) (?:after|in) )(\d{1,9}(?:\.\d+)?) ?s(?:econds?)?\b""")


@dataclass(frozen=True, slots=True)
class Context:
    """What reading an answer needs to know beside its body."""

    url_setting: str
    key_setting: str
    retry_after: float | None = None  # in seconds, from the answer's headers
    has_media: bool = False  # whether the request had an image or a PDF
    may_think_untagged: bool = False  # whether its content may begin with reasoning that has no opening tag


def from_status(status: int, body: bytes, context: Context) -> Failure:
    """Classify an answer that is not a 200."""
    text = body.decode(errors="replace")
    try:
        error = from_json(text, sanitise=True)
    except ValueError:
        error = sanitised(text).strip()
    return _classify(status, error, f"The provider answered {status}", context)


def from_error(error: Any, context: Context, *, after_output: bool) -> Reply | Failure:
    """Classify an error inside a 200. After output the model has run, so the outcome is one that is charged."""
    error, opening = sanitise(error), "The provider reported an error inside its answer"
    failure = _classify(_status_of(error), error, opening, context)
    if not after_output:
        return failure
    if failure.kind == "overflow":
        return Reply("", stop="overflow")
    if _POLICY.search(to_json(error)):
        return Reply("", stop="refusal", explanation=_message_in(error))
    return Failure("cut_off", f"{opening}.{_quoted(error)}", failure.retry_after)


def _status_of(error: Any) -> int:
    inner = dig(error, "error") if isinstance(dig(error, "error"), dict) else error
    marks = [str(dig(inner, key)) for key in ("code", "status", "status_code", "type")]
    numbers = (int(mark) for mark in marks if re.fullmatch("[45][0-9][0-9]", mark))
    named = (status for pattern, status in _STATUSES.items() if pattern.search(" ".join(marks)))
    refused = any(pattern.search(" ".join(marks)) for pattern in (_POLICY, _OUT_OF_CREDIT))
    return next(numbers, None) or next(named, 400 if refused else 500)


def _classify(status: int, error: Any, opening: str, context: Context) -> Failure:
    """Classify an error by its words where they are known, since statuses vary among servers, and else by status."""
    text, quoted = to_json(error), _quoted(error)
    url, key = context.url_setting, context.key_setting
    waits = [min(float(each), MAX_RETRY_AFTER_S) for each in _WAIT.findall(text)]
    wait = max(waits, default=None) if context.retry_after is None else context.retry_after
    # llama.cpp and Ollama answer 500 to requests that can never work.
    may_be_the_request = status in (400, 404, 413, 415, 422, 500, 501)

    def refused(cause: str, what: Literal["account", "reasoning", "attachment"] | None = None) -> Failure:
        return Failure("refused", f"{opening}: {cause}{quoted}", refused=what)

    if status < 300:
        return Failure("cut_off", f"{opening}, with no completion. Check {url}.{quoted}")
    if status < 400:
        return Failure("refused", f"{opening}, a redirect, which is not followed. Correct {url}.", refused="account")
    if status in (504, 524):
        return Failure("cut_off", f"{opening}: a gateway gave up waiting.{quoted}", wait)
    if _BAD_GENERATION.search(text):
        return Failure("cut_off", f"{opening}: the model wrote a call that its server cannot read.{quoted}")
    if _OVER_THE_RATE.search(text):
        advice = "Lower FLOWRS_THREADS_MAX_OUTPUT, which counts in full, or FLOWRS_THREADS_WINDOW, or raise that limit."
        return refused(f"one request is more than the account's tokens per minute. {advice}")
    if may_be_the_request and (_OVERFLOW.search(text) or (status == 413 and not context.has_media)):
        return Failure("overflow", f"{opening}: the prompt does not fit. Check FLOWRS_THREADS_WINDOW.{quoted}")
    if status == 402 or (status < 500 and _OUT_OF_CREDIT.search(text)):
        return refused(f"the account behind {key} is out of credit or quota, or at its spending limit.", "account")
    if status in (400, 403, 422, 451) and _POLICY.search(text):
        return refused("its content policy forbids this request.")
    if status in (401, 403) or (status == 400 and _BAD_KEY.search(text)):
        return Failure("refused", f"{opening}. Check {key}.{quoted}", refused="account")
    if may_be_the_request:
        if _STALE_REASONING.search(text):
            return refused("it refuses the model's earlier reasoning.", "reasoning")
        if advice := next((advice for pattern, advice in _CURES.items() if pattern.search(text)), ""):
            return refused(advice)
        if context.has_media and (status in (413, 415) or _ATTACHMENT.search(text)):
            advice = "If it takes none of that kind, say so in FLOWRS_THREADS_ATTACHMENTS."
            return refused(f"it refuses an attachment. {advice}", "attachment")
    if status in (408, 409, 429) or status >= 500:
        return Failure("busy", f"{opening}.{quoted}", wait)
    if status in (404, 405) or _NO_SUCH_MODEL.search(text):
        return Failure("refused", f"{opening}. Check {url} and FLOWRS_THREADS_MODEL.{quoted}", refused="account")
    if field := _OUR_FIELDS.search(text):
        return refused(f'it refuses the field {field[0]}. Put {{"{field[0]}": null}} in FLOWRS_THREADS_EXTRA.')
    settings = ", ".join(f"FLOWRS_THREADS_{name}" for name in ("MODEL", "API", "MAX_OUTPUT", "EXTRA", "EVENTS"))
    return Failure("refused", f"{opening}. Check {settings}.{quoted}")


def redacted(outcome: Outcome, secrets: set[str]) -> Outcome:
    """Redact secrets from the provider's words in an outcome, since it may quote a bad key back, and truncate them."""
    if isinstance(outcome, Failure):
        return replace(outcome, detail=_redacted(outcome.detail, secrets))
    return replace(outcome, explanation=_redacted(outcome.explanation, secrets)) if outcome.explanation else outcome


def _redacted(text: str, secrets: set[str]) -> str:
    spellings = secrets | {json.dumps(secret)[1:-1] for secret in secrets}
    for secret in sorted(filter(None, spellings), key=len, reverse=True):
        # A placeholder key, such as `x`, is hidden only as a whole word.
        pattern = re.escape(secret) if len(secret) >= 8 else rf"(?<!\w){re.escape(secret)}(?!\w)"
        text = re.sub(pattern, "[secret]", text)
    text = sanitised(text)  # cutting first could leave half of a secret, which would no longer match
    return text if len(text) <= MAX_DETAIL else text[: MAX_DETAIL - 1] + "…"


def _quoted(error: Any) -> str:
    return f" It said: {message}" if (message := _message_in(error)) else ""


def _message_in(body: Any) -> str:
    body = body[0] if isinstance(body, list) and body else body  # Google wraps its error in a list
    upstream = dig(body, "error", "metadata", "raw")  # OpenRouter's own message is only "Provider returned error"
    places = (upstream, dig(body, "error", "message"), dig(body, "error"), dig(body, "message"), body)
    return next((place for place in places if isinstance(place, str)), json.dumps(body))
