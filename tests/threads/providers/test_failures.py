"""What each error means. The wordings are those of the services' SDKs and of their users' reports."""

import json

import pytest

from flowrs.core.retry_after import seconds_to_wait
from tests.threads.providers.helpers import classified, read, sse
from threads.providers.wire import anthropic, openai

OVERFLOWS = {
    "OpenAI": {"code": "context_length_exceeded"},
    "OpenAI Responses": "Your input exceeds the context window of this model",
    "Anthropic": "prompt is too long: 9 tokens > 8 maximum",
    "Anthropic, with the cap": "input length and `max_tokens` exceed context limit: 9 + 8 > 10",
    "Bedrock": "Input is too long for requested model.",
    "Copilot": "prompt token count of 9 exceeds the limit of 8",
    "DashScope": "Range of input length should be [1, 8]",
    "Gemini": "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)",
    "Groq": "Please reduce the length of the messages or completion.",
    "Kimi": "Invalid request: Your request exceeded model token limit: 8 (requested: 9)",
    "llama.cpp": {"type": "exceed_context_size_error"},
    "LM Studio": "The number of tokens to keep from the initial prompt is greater than the context length",
    "MiniMax": "invalid params, context window exceeds limit",
    "Mistral": "Prompt contains 9 tokens, too large for model with 8 maximum context length",
    "Ollama": "prompt too long; exceeded max context length by 1 tokens",
    "OpenRouter": "Input length 9 exceeds the maximum allowed input length of 8 tokens",
    "Together": "The input (9 tokens) is longer than the model's context length (8 tokens).",
    "vLLM": "The decoder prompt (length 9) is longer than the maximum model length of 8, with multimodal tokens",
    "xAI": "This model's maximum prompt length is 8 but the request contains 9 tokens",
    "Z.ai": "Prompt exceeds max length",
}
NO_ATTACHMENTS = [
    (500, "image input is not supported - hint: if this is unexpected, you may need to provide the mmproj"),
    (500, 'Failed to parse messages: Unsupported content part type: "file"'),
    (500, "this model is missing data required for image input"),
    (404, "No endpoints found that support image input"),
    (400, "Invalid content type. image_url is only supported by certain models."),
    (400, "unknown variant `file`, expected `text`"),
    (400, "qwen3 is not a multimodal model"),
    (400, "invalid message format"),
    (400, "messages[1].content must be a string"),
    (400, "messages.0.content.1.image.source.base64: image exceeds 5 MB maximum"),
    (400, "The PDF specified was not valid."),
    (413, {"type": "request_too_large"}),
]
TOKENS_PER_MINUTE = "Request too large for model `m` on tokens per minute (TPM): Limit 8000, Requested 32979"


def error(said):
    return {"error": {"message": said} if isinstance(said, str) else said}


both = pytest.mark.parametrize("module", [openai, anthropic])


@pytest.mark.parametrize(
    ("kind", "statuses"),
    [
        ("busy", [408, 409, 429, 500, 502, 503, 529]),
        ("cut_off", [204, 504, 524]),
        ("refused", [301, 307, 400, 401, 402, 403, 404, 422]),
        ("overflow", [413]),
    ],
)
def test_a_status_decides_the_kind(kind, statuses):
    assert {classified(status, b"<html>\xff\x00").kind for status in statuses} == {kind}


@pytest.mark.parametrize(
    ("module", "status", "body", "setting"),
    [
        (openai, 401, b"", "FLOWRS_THREADS_API_KEY"),
        (openai, 429, b'{"error": {"code": "insufficient_quota"}}', "FLOWRS_THREADS_API_KEY"),
        (openai, 302, b"", "FLOWRS_THREADS_ENDPOINT"),
        (openai, 400, b"[]", "FLOWRS_THREADS_EXTRA"),
        (anthropic, 400, b'{"error": {"message": "The credit balance is low"}}', "ANTHROPIC_API_KEY"),
        (anthropic, 404, b"", "FLOWRS_THREADS_MODEL"),
    ],
)
def test_a_refusal_names_the_setting(module, status, body, setting):
    failure = classified(status, body, module)
    assert failure.kind == "refused"
    assert setting in failure.detail


@pytest.mark.parametrize(
    ("status", "said", "advice"),
    [
        (413, TOKENS_PER_MINUTE, "Lower FLOWRS_THREADS_MAX_OUTPUT"),
        (429, TOKENS_PER_MINUTE, "Lower FLOWRS_THREADS_MAX_OUTPUT"),
        (400, "`max_tokens` must be less than or equal to `16384`", "Lower FLOWRS_THREADS_MAX_OUTPUT"),
        (400, "You have reached your specified workspace API usage limits.", "spending limit"),
        (422, {"detail": [{"type": "extra_forbidden", "loc": ["body", "stream_options"]}]}, '{"stream_options": null}'),
        (400, {"message": "Encrypted content is not supported.", "param": "include"}, '{"include": null}'),
        (400, "Function tools are not supported in /v1/chat/completions. Use /v1/responses.", "API to responses"),
        (400, "Function call is missing a thought_signature in functionCall parts.", "EVENTS to text"),
        (400, "The `reasoning_content` in the thinking mode must be passed back to the API.", "EVENTS to text"),
        (400, "gemma3 does not support tools", "cannot call tools"),
        (500, "tools param requires --jinja flag", "cannot call tools"),
        (400, {"message": "Provider returned error", "metadata": {"raw": "Bad seed."}}, "It said: Bad seed."),
    ],
)
def test_a_known_refusal_names_its_own_cure(status, said, advice):
    failure = classified(status, error(said))
    assert failure.kind == "refused"
    assert advice in failure.detail


@pytest.mark.parametrize(
    ("status", "said", "what"),
    [
        *((status, "No.", "account") for status in (307, 401, 402, 403, 404)),
        (404, 'model "llama3.2-vision" not found', "account"),
        (400, "API key not valid. Please pass a valid API key.", "account"),
        (400, "Model Not Exist", "account"),
        (400, "You have reached your specified API usage limits.", "account"),
        (429, {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}, "account"),
        (400, "messages.1.content.0: Invalid `signature` in `thinking` block", "reasoning"),
        (400, "The `thinking` blocks in the latest assistant message cannot be modified.", "reasoning"),
        (400, {"code": "invalid_encrypted_content"}, "reasoning"),
        (400, "Corrupted thought signature.", "reasoning"),
        (400, "'messages.2' : property 'reasoning_content' is unsupported", "reasoning"),
        (400, "property 'reasoning' is unsupported", None),
        (403, "This model requires moderation. Your input was flagged for violence.", None),
        (400, {"code": "content_filter"}, None),
        (400, "Invalid schema for function 'get_image'", None),
        (413, TOKENS_PER_MINUTE, None),
    ],
)
def test_a_refusal_says_what_was_refused(status, said, what):
    failure = classified(status, error(said), has_media=True)
    assert failure.kind == "refused"
    assert failure.refused == what


@pytest.mark.parametrize(("status", "said"), NO_ATTACHMENTS)
def test_an_attachment_is_blamed_only_if_there_was_one(status, said):
    assert classified(status, error(said), has_media=True).refused == "attachment"
    assert classified(status, error(said)).refused != "attachment"


@pytest.mark.parametrize(
    ("status", "said"),
    [
        (429, "Too many tokens, please wait before trying again."),
        (429, "You exceeded your current quota, please check your plan and billing details."),
        (429, "Rate limit reached for images on tokens per minute (TPM): Limit 6000, Used 5034, Requested 1443."),
        (500, "context deadline exceeded"),
        (500, "failed to load llama3.2-vision:11b"),
    ],
)
def test_a_passing_fault_with_misleading_words_is_busy(status, said):
    assert classified(status, error(said), has_media=True).kind == "busy"


@pytest.mark.parametrize("service", OVERFLOWS)
def test_an_overflow_is_known_in_a_400_a_500_and_inside_a_200(service):
    body = json.dumps(said := error(OVERFLOWS[service])).encode()
    outcomes = [classified(400, body), classified(500, body), read(openai, body), read(anthropic, sse(said))]
    assert {outcome.kind for outcome in outcomes} == {"overflow"}


@pytest.mark.parametrize(
    ("said", "kind"),
    [
        ({"type": "overloaded_error"}, "busy"),
        ({"type": "invalid_request_error", "code": "rate_limit_exceeded"}, "busy"),
        ({"code": 502}, "busy"),
        ({"type": "timeout_error"}, "cut_off"),
        ({"type": "invalid_request_error", "code": "tool_use_failed"}, "cut_off"),
        ({"type": "invalid_request_error"}, "refused"),
        ({"type": "authentication_error"}, "refused"),
        ({"code": "insufficient_quota"}, "refused"),
        ({"code": "cyber_policy"}, "refused"),
        ({"code": 402}, "refused"),
    ],
)
def test_an_error_inside_a_200_is_read_by_its_type(said, kind):
    assert read(openai, sse(error(said))).kind == kind


@both
def test_an_error_inside_a_200_is_quoted(module):
    assert read(module, sse({"type": "error", **error("Overloaded\x00")})).detail.endswith("Overloaded\ufffd")


@pytest.mark.parametrize(
    ("body", "seconds"),
    [
        ([error({"details": [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "8.5s"}]})], 8.5),
        (error("You have exceeded the token rate limit. Please retry after 45 seconds."), 45),
        (error("Please try again in 4.77s."), 4.77),
        (error("Please try again in 20ms."), None),
    ],
)
def test_a_wait_in_the_body_is_honoured(body, seconds):
    assert classified(429, body).retry_after == seconds
    assert read(openai, json.dumps(body).encode()).retry_after == seconds


@both
@pytest.mark.parametrize("body", [b"", b"<html>", b"{}", b"[]", b"null", b"\xff\xfe", b"[" * 5000], ids=lambda b: b[:6])
def test_a_200_that_is_no_answer_is_a_cut_off(module, body):
    assert read(module, body).kind == "cut_off"


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("7", 7),
        ("0.5", 0.5),
        ("9" * 400, 86_400),
        ("Thu, 01 Jan 1970 00:02:00 GMT", 20),
        ("Thu, 01 Jan 1970 00:00:00 GMT", 0),
        *((bad, None) for bad in (None, "", "-1", "nan", "soon")),
    ],
    ids=lambda value: str(value)[:25],
)
def test_retry_after_is_seconds_or_a_date(header, seconds):
    assert seconds_to_wait(header, 100) == seconds
