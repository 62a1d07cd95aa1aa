"""`flowrs demo`: a server whose inbox holds a shop's refund and a proposed change to a signal graph."""

import os
import threading
import time
from collections.abc import Callable
from typing import Any

from django.contrib.auth.models import User
from django.core.management import CommandError
from django.db import connection

from flowrs.core.actors import CUSTOMER, PERSON, SYSTEM, Actor
from flowrs.core.config import SIMULATED, config
from flowrs.management.commands import serve
from flowrs_sdk import demo_shop
from journal.models import Task
from lab.graph.example import GRAPH
from review import accounts
from review.models import Item
from threads import actions, starting, store

USER = "demo"
WAIT_S = 60  # in all, for the model to bring both examples to the inbox

REFUND = starting.Start(
    f"My kettle came with a cracked lid. Can you find order {demo_shop.ORDER}?",
    title="A kettle with a cracked lid",
    instructions="You are a shop's support agent. Look an order up first, and refund it when the customer asks you to.",
    tools=[demo_shop.demo_find_order.__name__, demo_shop.demo_refund.__name__],
    metadata={"customer": "C-1042", "channel": "web chat"},
)
CUSTOMERS_ANSWER = (
    f"That's the one, and it leaks. Please refund the {demo_shop.EUROS} euros for order {demo_shop.ORDER}."
)
SMOOTHING = starting.Start(
    "The output of this graph is too noisy. Run it, find a change that smooths it and keeps the 5 Hz wave, "
    "prove that the output stays in range, build it, try the firmware on a twin, and propose that change.",
    GRAPH,
    title="Smooth the noisy sensor",
)


class Command(serve.Command):
    help = "Serve two example threads, and print a link that signs you in. Runs `init` first if that is needed."

    def handle(self, *arguments: Any, **options: Any) -> None:
        # Only this server gets the shop, so .env is left alone. The environment is how the workers learn it.
        config().tools = (*config().tools, demo_shop.__name__)
        os.environ["FLOWRS_TOOLS"] = ",".join(config().tools)
        self.has_workers = not options["no_workers"]
        super().handle(*arguments, **options)

    def prepare(self) -> None:
        _refuse_a_real_journal()
        self.user = User.objects.filter(username=USER).first() or accounts.add(USER, "admin", actor=SYSTEM)
        self.refund = _waiting_or_new(REFUND, Actor("system", CUSTOMER))

    def ready(self) -> None:
        super().ready()
        if config().journal:
            threading.Thread(target=self._fill_the_inbox, daemon=True).start()

    def _fill_the_inbox(self) -> None:
        """Run the examples and print the sign-in link. The link does not wait for a real model, which may be slow."""
        is_quick = config().simulated and self.has_workers
        try:
            if config().simulated:
                print(".env names no model, so the demo uses a simulated one.", flush=True)
            if is_quick:
                _run_the_examples(self.refund)
        finally:
            print(f"Open the inbox (this link works once): {accounts.new_link(self.user, actor=SYSTEM)}", flush=True)
        if not is_quick:
            _run_the_examples(self.refund)
        connection.close()


def _refuse_a_real_journal() -> None:
    """Keep the demo's admin out of a journal that is in use, and its simulated model out of a real model's threads."""
    advice = "Use `flowrs serve` here, and run the demo in an empty folder."
    if not User.objects.filter(username=USER).exists() and (User.objects.exists() or Task.objects.exists()):
        raise CommandError(f"This journal is in use, and the demo would add an admin to it. {advice}")
    live = Task.objects.filter(kind="thread", ended_at=None).values_list("id", flat=True)
    if config().simulated and any(map(_has_a_real_model_answered, live)):
        raise CommandError(f"The demo's simulated model would take over a real model's threads here. {advice}")


def _has_a_real_model_answered(thread: str) -> bool:
    histories = (store.history_of(summary, 0) for summary in store.summaries([thread]))
    return any(entry["kind"] == "completion" and entry["model"] != SIMULATED for each in histories for entry in each)


def _run_the_examples(refund: str) -> None:
    """Play the customer, and then start the graph's thread. The inbox opens on its oldest item, so on the refund."""
    deadline = time.monotonic() + WAIT_S

    def wait_until(holds: Callable[[], bool]) -> None:
        while not holds() and time.monotonic() < deadline:
            time.sleep(0.1)

    wait_until(lambda: _has_asked(refund) or _is_idle(refund))
    if not _has_asked(refund) and (summary := actions.get(refund, actor=SYSTEM)).state == Task.State.IDLE:
        actions.say_as_customer(summary, CUSTOMERS_ANSWER, (), "answer")
        wait_until(lambda: _has_asked(refund) or _is_idle(refund))
    smoothing = _waiting_or_new(SMOOTHING, PERSON)
    wait_until(lambda: _has_asked(smoothing) or _is_idle(smoothing))


def _waiting_or_new(example: starting.Start, actor: Actor) -> str:
    """The example's thread that an earlier demo left waiting, or else a new one."""
    waiting = Task.objects.shown_as("waiting").filter(thread__title=example.title, parent=None)
    return waiting.values_list("id", flat=True).first() or starting.start(example, actor=actor)[0]


def _has_asked(thread: str) -> bool:
    return Item.objects.filter(thread=thread, kind=Item.Kind.APPROVAL).exists()


def _is_idle(thread: str) -> bool:
    summary = actions.get(thread, actor=SYSTEM)
    return summary.state in (Task.State.IDLE, Task.State.CLOSED) and not summary.has_queued_words
