"""What a client does with an approval: ask for it, claim it once, say how its call went, or withdraw it."""

from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from django.db import transaction

from audit import log as audit
from flowrs.core import clock, database, ids
from flowrs.core.actors import Actor, sees
from flowrs.core.config import config
from flowrs.core.errors import ApiError, not_found
from flowrs.core.text import digest
from journal import actions as task_actions, limiter, store as journal, tasks
from rap.approvals import kind
from rap.models import OUTSIDE_APPROVAL, OutsideApproval
from review.models import OUTSIDE, Item
from review.records import keeping
from review.records.models import Status
from toolbox import calls, gate, outside
from toolbox.definition import Tool
from toolbox.gate import Action, CallCheck
from toolbox.standing import granting

ALLOWED = "allowed"  # the state of a call for which no rule asks a person


@dataclass(frozen=True)
class Request:
    key: str
    tool: str
    arguments: dict[str, Any]
    title: str = ""
    reason: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)
    editable: bool = True


class _Unsent(NamedTuple):
    """The `gate.Progress` of a call that nobody has approved."""

    rule_asks: bool | None
    approval: None = None
    sends: int = 0
    repeatable: bool = False


def _needs_a_person(tool: Tool, arguments: dict[str, Any]) -> bool:
    try:
        asks = gate.asks(tool.approval(arguments)) if callable(tool.approval) else None
    except Exception:  # a rule that cannot be evaluated, as with a dangling `$ref`
        asks = True
    return gate.before_send(_Unsent(asks), CallCheck(gate=tool.gate)) is not Action.SEND


def ask(request: Request, *, actor: Actor) -> tuple[str, bool]:
    """File an approval. Returns its id, and False if an earlier request with this key had filed it."""
    if not actor.may_call(request.tool):
        raise ApiError(403, f"tool: This token is bound, and not to {request.tool}.")
    key, content = digest([actor.name, request.key]), digest(asdict(request))
    tool = outside.tool_of(actor.name, request.tool)
    needs_a_person = _needs_a_person(tool, request.arguments)
    with transaction.atomic():
        database.lock(key)
        if earlier := OutsideApproval.objects.filter(key=key).first():
            if earlier.request_digest != content:
                raise ApiError(409, f"key: It already filed {earlier.pk} with other content. Use a new one.")
            return earlier.pk, False
        if OutsideApproval.objects.filter(is_pending=True, task__owner=actor.name).count() >= (
            most := config().rap_queue
        ):
            detail = f"{most} of this client's approvals are unclaimed, the limit in FLOWRS_RAP_QUEUE. Withdraw some."
            raise ApiError(429, detail, retry_after=30)
        journal.insert_mission(id := ids.new("ap"), actor.name)
        tasks.start(id, OUTSIDE_APPROVAL, actor.name, {}, mission=id, any_build=True, fairness_key=actor.name)
        approval = OutsideApproval(task_id=id, key=key, request_digest=content, tool=request.tool)
        if needs_a_person:
            approval.item = _file_item(id, tool, request)
        else:
            approval.arguments = request.arguments
        approval.save(force_insert=True)
        kind.OutsideApprovalKind().run(tasks.open_slice(task_actions.locked(id)))
    return id, True


def _file_item(id: str, tool: Tool, request: Request) -> Item:
    if tool.terms_for(request.arguments).standing:
        database.lock(limiter.lock_name(granting.LIMIT))
    shown = {"resolved": request.arguments, "reason": request.reason, "is_fixed": not request.editable}
    context = {"title": request.title, "metadata": request.metadata}
    about = {"task_id": id, "tool": tool.name, "arguments": request.arguments, "context": context}
    return calls.ask_person("approval", OUTSIDE + id, CallCheck(shown=shown), tool, **about)


def get(id: str, *, actor: Actor) -> OutsideApproval:
    """The approval with that id, if the actor may see it. It is found after its erasure too."""
    approval = OutsideApproval.objects.select_related("item", "task").filter(pk=id).first()
    if not (approval and sees(actor.name, approval.task.owner)):
        raise not_found("approval")
    return approval


def state_of(approval: OutsideApproval) -> str:
    """Its item's state, or `allowed`. One that may run, and was given up before its claim, says so instead."""
    state = approval.item.state if approval.item else ALLOWED
    if state in (ALLOWED, Item.State.APPROVED) and not approval.is_pending and not approval.claimed_at:
        return Item.State.WITHDRAWN if approval.is_withdrawn else Item.State.EXPIRED
    return state


def outcome_of(approval: OutsideApproval) -> dict[str, Any] | None:
    return (
        None
        if approval.ok is None
        else {"ok": approval.ok, "text": None if approval.task.is_erased else approval.outcome_text}
    )


def _locked_own(id: str, actor: Actor) -> OutsideApproval:
    journal.lock_trees(get(id, actor=actor).pk)
    if (approval := get(id, actor=actor)).task.owner != actor.name:
        raise ApiError(409, f"Only {approval.task.owner}, which asked for this approval, can do that.")
    return approval


@transaction.atomic
def claim(id: str, claim_id: str | None, *, actor: Actor) -> None:
    """Take the one right to carry the call out. A repeat with the same `claim_id` is the same claim."""
    approval, claim_digest = _locked_own(id, actor), digest([id, claim_id]) if claim_id else ""
    if claim_digest and claim_digest == approval.claim_digest and approval.ok is None and not approval.task.is_erased:
        return
    facts = {"state": state_of(approval), "claimed": bool(approval.claimed_at), "outcome": outcome_of(approval)}
    if cause := _why_not_claimable(approval, actor):
        raise ApiError(409, cause, facts=facts)
    OutsideApproval.objects.filter(pk=id).update(claimed_at=clock.now(), claim_digest=claim_digest)
    kind.close(tasks.open_slice(task_actions.locked(id)))
    audit.record("approval.claimed", id, actor=actor, tool=approval.tool, item=approval.item_id)


def claimed_since_backup(id: str, at: datetime) -> None:
    """Close a restored approval as claimed, so that its client learns that it may have run. Its tree must be locked."""
    OutsideApproval.objects.filter(pk=id).update(claimed_at=at)
    kind.close(tasks.open_slice(task_actions.locked(id)))


def _why_not_claimable(approval: OutsideApproval, actor: Actor) -> str | None:
    if approval.claimed_at:
        ended = (
            "It has not said how that went, so it may have happened." if approval.ok is None else "See its `outcome`."
        )
        return f"This was claimed at {clock.iso(approval.claimed_at)}, and must not run again. {ended}"
    if (state := state_of(approval)) not in (ALLOWED, Item.State.APPROVED):
        return f"This is {state}, so it must not run."
    if approval.task.is_restored:
        return "This comes from a backup, and may have been claimed since. A person must resume it first."
    if not actor.may_call(approval.tool):
        return f"This token is no longer bound to {approval.tool}."
    if not approval.item and _needs_a_person(outside.tool_of(actor.name, approval.tool), approval.arguments):
        return "Its gate has changed, and now asks a person. Ask again under a new key."
    return None


@transaction.atomic
def record_outcome(id: str, ok: bool, text: str, *, actor: Actor) -> None:
    approval = _locked_own(id, actor)
    if not approval.claimed_at:
        raise ApiError(409, "This has not been claimed, so it has no outcome.")
    if approval.ok is not None:
        if approval.ok != ok or approval.outcome_text not in (text, None):
            raise ApiError(409, "Another outcome is on record already.", facts={"outcome": outcome_of(approval)})
        return
    is_erased = approval.task.is_erased
    OutsideApproval.objects.filter(pk=id).update(ok=ok, outcome_text=None if is_erased else text)
    if approval.item_id:
        keeping.record_outcome(approval.item_id, Status.SUCCEEDED if ok else Status.FAILED, text)


@transaction.atomic
def withdraw(id: str, *, actor: Actor) -> None:
    """Give up an approval that has not been claimed. One that has ended in another way stays as it is."""
    journal.lock_trees(get(id, actor=actor).pk)
    if (approval := get(id, actor=actor)).claimed_at:
        raise ApiError(409, "This has been claimed, so it can no longer be withdrawn.")
    if approval.is_pending:
        task_actions.cancel(id, f"Withdrawn by {actor.name}.", actor=actor)
