"""A completion request in neither format, and the count of its tokens."""

import json
from dataclasses import dataclass, field
from functools import cached_property


class Violation(Exception):
    """A hosted provider would answer 400."""


class Overflow(Violation):
    pass


def require(condition, reason):
    if not condition:
        raise Violation(reason)


def count_tokens(text):
    return -(-len(text.encode(errors="surrogatepass")) // 4)


@dataclass
class Message:
    role: str  # "user", "assistant" or "tool"
    text: str
    calls: list = field(default_factory=list)  # of (id, name, arguments as a dict)
    call_id: str | None = None


@dataclass
class Seen:
    wire: str
    body: dict = field(repr=False)
    headers: dict = field(repr=False)  # names in lower case
    system: str
    tools: list
    max_output: int
    messages: list

    @property
    def last(self):
        return self.messages[-1]

    @cached_property
    def text(self):
        parts = [self.system]
        for message in self.messages:
            parts += [message.text, *(json.dumps(arguments, ensure_ascii=False) for *_, arguments in message.calls)]
        return "\n".join(part for part in parts if part)

    @cached_property
    def tokens(self):
        return count_tokens(self.text + (json.dumps(self.body["tools"], ensure_ascii=False) if self.tools else ""))
