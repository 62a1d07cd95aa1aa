import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from flowrs.core.text import excerpt, from_json, to_json
from threads.machine.own_tools import INJECTED
from threads.machine.transcript import Assistant, Failure, Message, Prompt, Reply, ToolCall, ToolResult, Usage, User
from threads.providers.base import Provider
from threads.providers.choice import output_cap, providers
from threads.providers.settings import why_unknown, with_settings_of

CODE = "tulip-42"
REQUEST = User(f"Call the tool report with the code {CODE}.")
TOOL = {
    "name": "report",
    "description": "Report a code.",
    "parameters": {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]},
}
CALL = ToolCall("check0001", "report", {"code": CODE})
ORIGIN = {"original_tool_name": CALL.name, "original_tool_call_id": CALL.id, "original_args": CALL.arguments}
EVENT = "An event on that call: the code was accepted."


class Command(BaseCommand):
    help = "Try each configured model with a tool call and an event, and report its window, its price and any fault."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action", choices=["check"])
        parser.add_argument("names", nargs="*", metavar="NAME", help="the models to check (default: all)")

    def handle(self, *arguments: Any, names: list[str], **options: Any) -> None:
        if unknown := [name for name in names if name not in providers()]:
            raise CommandError(why_unknown(unknown[0]))
        chosen = {name: providers()[name] for name in names or providers()}
        if all(model.simulated for model in chosen.values()):
            advice = "Set FLOWRS_THREADS_ENDPOINT and _MODEL, ANTHROPIC_API_KEY or FLOWRS_MODELS."
            raise CommandError(f"No real model is {'named' if names else 'configured'}. {advice}")
        faults = []
        for place, (name, model) in enumerate(chosen.items()):
            self.stdout.write("\n" * bool(place) + f"Model:  {model.name}, named {name}")
            try:
                self._check(name, model)
            except CommandError as fault:
                faults.append(f"{name}: {_printable(with_settings_of(name, str(fault)))}")
        if faults:
            raise CommandError("\n".join(faults))

    def _check(self, name: str, model: Provider) -> None:
        if model.simulated:
            self.stdout.write("It is simulated, so there is nothing to check.")
            return
        if failure := model.discover():
            raise CommandError(failure.detail)
        self.stdout.write(f"Window: {model.window:,} tokens, and {output_cap(model):,} for a reply")
        if price := model.price():
            read, written = (price.of(usage) / 1000 for usage in (Usage(1000, 0), Usage(0, 1000)))
            self.stdout.write(f"Price:  ${read:g} in and ${written:g} out, per million tokens")
        else:
            advice = with_settings_of(name, "FLOWRS_THREADS_PRICE sets one.")
            self.stdout.write(f"Price:  unknown, so only token budgets work. {advice}")

        prompt = Prompt("You use tools.", [TOOL], [REQUEST], output_cap(model))
        reply, seconds = _ask(model, prompt, "")
        if reply.usage:
            self.stdout.write(f"Usage:  {reply.usage.input} tokens in, {reply.usage.output} out")
        else:
            self.stdout.write("Usage:  not reported, so each completion will be charged its whole reservation")
        _require_the_call(reply)
        self.stdout.write(f"Call:   right, in {seconds:.1f} s")

        as_text = model.settings.events_as_text
        turn: list[Message] = [REQUEST, Assistant(reply.text, (CALL,), reply.opaque), ToolResult(CALL.id, "Reported.")]
        _, seconds = _ask(model, replace(prompt, messages=turn + _event(as_text)), "The turn with an event failed. ")
        self.stdout.write(f"Event:  taken as {'text' if as_text else 'a call'}, in {seconds:.1f} s")


def _ask(model: Provider, prompt: Prompt, opening: str) -> tuple[Reply, float]:
    """A finished reply, and its seconds. Anything else raises a CommandError that starts with `opening`."""
    began, reply = time.monotonic(), model.send(model.encode(prompt))
    if isinstance(reply, Failure):
        fault = reply.detail
    elif reply.stop == "refusal":
        fault = f"The provider refused to answer. It said: {reply.explanation or 'nothing'}"
    elif reply.stop != "end":
        setting = "FLOWRS_THREADS_WINDOW" if reply.stop == "overflow" else "FLOWRS_THREADS_MAX_OUTPUT"
        fault = f"The reply was cut off ({reply.stop}), so no call of it would run. See {setting}."
    else:
        return reply, time.monotonic() - began
    raise CommandError(opening + fault)


def _require_the_call(reply: Reply) -> None:
    if not reply.calls:
        words = excerpt(reply.text, 300)
        raise CommandError(f"The model called no tool. Does its server have tool calling on? It said: {words!r}")
    name, written = reply.calls[0]
    with suppress(ValueError):
        if (name, from_json(written)) == (CALL.name, CALL.arguments):
            return
    raise CommandError(f"The model made the wrong call: {name[:80]!r} with {excerpt(written, 300)!r}.")


def _event(as_text: bool) -> list[Message]:
    """An event, in the shape that `threads/machine/reading.py` gives one."""
    if as_text:
        return [User(f"[flowRS] About your call {CALL.id} to {CALL.name}, with {to_json(CALL.arguments)}.\n{EVENT}")]
    return [Assistant("", (ToolCall("check0002", INJECTED, ORIGIN),)), ToolResult("check0002", EVENT)]


def _printable(text: str) -> str:
    """Escape what a terminal would obey, since the text quotes the provider."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
