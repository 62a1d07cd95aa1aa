"""Telling the webhook that a thread has gone idle or closed, if the operator asked to hear of it."""

from flowrs.config import config
from journal.store import Row
from review import webhook
from threads.machine import codec, waits


def tell_of(task: Row, status: str) -> None:
    """`task` is as the slice found it. Its stored state will not do for comparing: any input makes that `ready`."""
    if (event := f"thread.{status}") in config().webhook_events and waits.status(
        codec.load_state(task.memory)
    ) != status:
        data = {"thread": task.id, "parent": task.parent}
        webhook.notify(event, f"A thread is now {status}", f"/threads/{task.id}", data, about=task.id)
