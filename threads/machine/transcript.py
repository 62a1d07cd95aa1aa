"""What a model is sent and what it answers, in no provider's format.

Messages are made by the hundred for each request and never kept, so they are not frozen, which costs more to build.
"""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(slots=True)
class Media:
    """An image or a PDF that is attached to a message."""

    name: str
    media_type: str
    data: str  # base64
    sha256: str = ""
    usual_tokens: int = 0
    most_tokens: int = 0


@dataclass(slots=True)
class User:
    text: str
    media: tuple[Media, ...] = ()


@dataclass(slots=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]


@dataclass(slots=True)
class Assistant:
    """A reply of the model. It has text that is not blank, or calls, or both."""

    text: str
    calls: tuple[ToolCall, ...] = ()
    opaque: Any = None  # `Reply.opaque`, when this very provider and model wrote it
    rebased: bool = False  # what precedes this message has changed since it was written


@dataclass(slots=True)
class ToolResult:
    """A call's result, never blank. One follows each call of an `Assistant`, at once and in order."""

    call_id: str
    text: str
    error: bool = False


Message = User | Assistant | ToolResult


@dataclass(frozen=True, slots=True)
class Prompt:
    """A model's input. `messages` starts with a `User`, never ends with an `Assistant`, and may repeat a role."""

    system: str
    tools: list[dict[str, Any]]  # each has `name`, `description` and `parameters`, a JSON Schema
    messages: list[Message]
    max_output: int


@dataclass(frozen=True, slots=True)
class Usage:
    input: int  # every token of the prompt, the cached ones too
    output: int
    cache_read: int = 0
    cache_write: int = 0


@dataclass(frozen=True, slots=True)
class Reply:
    """A completion that reached its end marker. All of its text is sanitised."""

    text: str
    calls: tuple[tuple[str, str], ...] = ()  # name and arguments as written, which may not be JSON
    usage: Usage | None = None
    # "end" when the model finished, "length" at the output cap, "overflow" at the end of the window, "refusal" when
    # the provider or its filter would not answer, and otherwise the provider's own word.
    stop: str = "end"
    opaque: Any = None  # JSON that the provider wants back with this reply: thinking, signatures
    explanation: str = ""  # of a refusal, in the provider's words


@dataclass(frozen=True, slots=True)
class Failure:
    """A completion that gave no reply.

    `cut_off` may have cost its whole reservation, and the other kinds cost nothing. `refused` needs a person.
    """

    kind: Literal["busy", "overflow", "refused", "cut_off"]
    detail: str  # for a person: the cause and, where known, the advice
    retry_after: float | None = None
    # What was refused, if that is known: every request of this account or model, earlier reasoning, or an attachment.
    refused: Literal["account", "reasoning", "attachment"] | None = None
