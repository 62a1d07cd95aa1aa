"""Keeping a restored journal from doing again what was done after its backup.

The audit file of the lost time holds names and digests, and no content. So it can only stop things: nothing runs on its
word. Each entry that is acted on is recorded, which makes that happen once.
"""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from audit import log as audit
from audit.lost import lost_entries, starts_like_the_table
from audit.models import Entry
from flowrs.core import clock
from flowrs.core.actors import SYSTEM, Actor
from flowrs.core.errors import ApiError
from journal import actions, erasure, store, subtasks, wired as journal_wired
from journal.models import Input, Task, TaskQuerySet
from review import items, revocations, wired
from review.kinds import END_STATES, Decision, post_decision
from review.models import FROM_BACKUP, RECOVERED, SINCE_BACKUP, Item, SignInCache
from review.records.models import ENDED, Status

DECIDED, VOIDED, CLAIMED = "review.decided", "review.voided", "approval.claimed"
CANCELLED, DELETED = "task.cancelled", "tree.deleted"
REVOKED_AGAIN = "revocation.recovered"
# The key of a row that a restored journal has until it is first served. No other journal heeds a newer file, which may
# be that of a copy restored beside it.
NOT_YET_SERVED = "restored"
BATCH_SIZE = 200
NOT_SENT_AGAIN = (
    "Error: the server was restored from a backup, and this call's result is lost. A person had approved it, so it "
    "may possibly have happened, and it will not be sent again. Check before you repeat it."
)


def newer_files() -> dict[Path, list[Entry]]:
    """The audit files from after the backup, each with those of its entries that matter here."""
    files = lost_entries((DECIDED, VOIDED, ENDED, CLAIMED, CANCELLED, DELETED, *revocations.actions()))
    # Another journal's file may lie in the same folder. Ours starts as the table does, unless that was empty.
    return {path: lost for path, lost in files.items() if starts_like_the_table(path) or _names_our_work(lost)}


def _names_our_work(entries: list[Entry]) -> bool:
    return any(
        Item.objects.filter(id=entry.subject).exists() or Task.objects.filter(id=entry.subject).exists()
        for entry in entries
    )


def mark_as_restored(database: str) -> None:
    never = datetime(9999, 1, 1, tzinfo=UTC)
    SignInCache.objects.using(database).update_or_create(cache_key=NOT_YET_SERVED, defaults={"expires": never})


def before_serving() -> None:
    """Catch up a restored journal, whether or not it has a task to hold."""
    if (mark := SignInCache.objects.filter(cache_key=NOT_YET_SERVED)).exists() or Task.objects.restored().exists():
        _apply(newer_files())
        mark.delete()


def before_changing_rights() -> None:
    """Repeat the lost revocations, so that the server's start does not undo what a command is about to give."""
    if SignInCache.objects.filter(cache_key=NOT_YET_SERVED).exists():
        _revoke_again(newer_files())


def catch_up() -> None:
    """Apply what the newer audit files say, for as long as a restore holds any task."""
    if Task.objects.restored().exists():
        _apply(newer_files())


def _apply(files: dict[Path, list[Entry]]) -> None:
    if not files:
        return
    _revoke_again(files)
    held = Task.objects.restored()
    held_ids = set(held.values_list("id", flat=True))
    task_of_item = dict(Item.objects.filter(task__in=held).values_list("id", "task"))
    done = _recovered(Entry.objects.all())
    for entry in _in_force(files):
        if entry.action in (DECIDED, ENDED):
            task = task_of_item.get(entry.subject) or entry.data.get("task")
        else:
            task = entry.subject
        applies = Task.objects.filter(id=task).exists() if entry.action == DELETED else task in held_ids
        if applies and entry.hash not in done:
            with suppress(ApiError):  # a state that only a newer build can read, so this one cannot resume it either
                _recover(entry, str(task))


def _revoke_again(files: dict[Path, list[Entry]]) -> None:
    done = {data["entry_sha256"] for data in Entry.objects.filter(action=REVOKED_AGAIN).values_list("data", flat=True)}
    for entry in _in_force(files):
        if (repeat := revocations.actions().get(entry.action)) and entry.hash not in done:
            repeat(entry)
            facts = {"was": entry.action, "by": entry.actor, "at": clock.iso(entry.at), "entry_sha256": entry.hash}
            with transaction.atomic():
                audit.record(REVOKED_AGAIN, entry.subject, actor=SYSTEM, **facts)
            done.add(entry.hash)


def before_resume(tasks: TaskQuerySet) -> None:
    """Catch up, and mark the tasks' open items, so that they still warn once nothing else shows the restore."""
    catch_up()
    waiting = list(Item.objects.filter(task__in=tasks.restored(), state=Item.State.OPEN).values_list("id", "task"))
    for start in range(0, len(waiting), BATCH_SIZE):
        batch = dict(waiting[start : start + BATCH_SIZE])
        with transaction.atomic():
            store.lock_trees(*batch.values())
            for item in Item.objects.filter(id__in=batch):
                _show(item, FROM_BACKUP, True)


def _in_force(files: dict[Path, list[Entry]]) -> list[Entry]:
    """The files' entries in order of time, less the decisions that were taken back."""
    found = [entry for entries in files.values() for entry in entries]
    voided = {(entry.subject, entry.data["entry"]) for entry in found if entry.action == VOIDED}
    kept = (entry for entry in found if entry.action != VOIDED and (entry.subject, entry.seq) not in voided)
    return sorted(kept, key=lambda entry: (entry.at, entry.seq))


def _recovered(among: QuerySet[Entry]) -> dict[str, dict[str, Any]]:
    """What has been recorded of each lost entry, by its hash."""
    return {data["entry_sha256"]: data for data in among.filter(action=RECOVERED).values_list("data", flat=True)}


@transaction.atomic
def _recover(entry: Entry, task: str) -> None:
    snapshot = actions.locked(task)
    earlier = _recovered(Entry.objects.filter(subject=task))
    if entry.hash in earlier or not (entry.action == DELETED or Task.objects.restored().filter(id=task).exists()):
        return  # another process was first
    reason = f"It was closed by {entry.actor} after the backup that this journal is restored from."
    if entry.action == CANCELLED:
        actions.end(snapshot, reason, actor=SYSTEM)
    elif entry.action == DELETED:
        erasure.close_for_erasure(task, reason, SYSTEM)
        journal_wired.task_events.deleted(task)
        audit.record(DELETED, task, actor=SYSTEM)
    elif entry.action == CLAIMED:
        wired.claimed_since_backup(task, entry.at)
    elif item := Item.objects.filter(id=entry.subject).first():
        if entry.action == ENDED:
            _ended(item, entry)
        else:
            _decided(item, entry, {each["by"] for each in earlier.values() if each["about"] == item.id})
    facts = {"was": entry.action, "about": entry.subject, "by": entry.actor, "at": clock.iso(entry.at)}
    facts |= {name: entry.data[name] for name in ("decision", "tool", "arguments_sha256") if name in entry.data}
    audit.record(RECOVERED, task, actor=SYSTEM, **facts, entry_sha256=entry.hash)


def _decided(item: Item, entry: Entry, others: set[str]) -> None:
    """End an item as it was decided. It stays open if it needed more people, or if what the person gave is lost."""
    if not item.is_open:
        return
    decision, person = entry.data["decision"], Actor("person", entry.actor)
    fact = f"After the backup, at {entry.at:%Y-%m-%d %H:%M} UTC, {entry.actor} {END_STATES[decision]} this."
    has_enough = len({entry.actor, *others, *item.approvals}) >= entry.data.get("required", 1)
    if decision == "reject":
        _withdraw(item, fact)
        wired.item_kinds[item.kind].carry_out(item, Decision("reject"), person)
    elif item.kind == Item.Kind.APPROVAL and has_enough:
        _end_as_run(item, person, fact)
    else:
        more = "It may have run already." if item.kind == Item.Kind.APPROVAL else "What followed is lost."
        _show(item, SINCE_BACKUP, f"{fact} {more}")


def _ended(item: Item, entry: Entry) -> None:
    """Keep a call that has had its outcome from being sent, if its approval is from before the backup."""
    if entry.data["status"] == Status.CANCELLED:
        return
    if item.is_open:
        fact = f"After the backup, at {entry.at:%Y-%m-%d %H:%M} UTC, this call was carried out."
        _end_as_run(item, Actor("person", item.decided_by) if item.decided_by else SYSTEM, fact)
        return
    for queued in Input.objects.filter(task=item.task_id, kind="decision", body__isnull=False):
        if queued.body["item"] == item.id and queued.body["state"] == Item.State.APPROVED:
            queued.body.setdefault("result", NOT_SENT_AGAIN)
            queued.save(update_fields=["body"])
    for subtask, key in store.live_subtasks(str(item.task_id)):  # one that had yet to send the call would do so now
        call = key.rpartition("-")[0] if item.thread else item.task_id
        if item.dedupe_key.endswith(f":{call}"):
            subtasks.post_to_caller(subtask, "result", {"text": NOT_SENT_AGAIN})
            actions.end(actions.locked(subtask), "It was carried out after the backup.", actor=SYSTEM)


def _end_as_run(item: Item, person: Actor, fact: str) -> None:
    _withdraw(item, f"{fact} It may have run already, so it is not sent again.")
    # A decision that has a `result` answers its call, which is then never sent.
    outcome = {"arguments": item.pending_arguments, "edited": False, "text": "", "result": NOT_SENT_AGAIN}
    post_decision(str(item.task_id), item, Item.State.APPROVED, person, **outcome)


def _withdraw(item: Item, why: str) -> None:
    _show(item, SINCE_BACKUP, why)
    items.end_undecided([item], Item.State.WITHDRAWN)


def _show(item: Item, name: str, value: str | bool) -> None:
    item.shown = (item.shown or {}) | {name: value}
    item.save(update_fields=["shown"])
