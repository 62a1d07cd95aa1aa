"""Items that stop work until a person lets it go on: a spent budget, and trouble."""

from typing import Any

from flowrs import clock
from flowrs.actors import Actor
from flowrs.config import MAX_AMOUNT
from flowrs.refusals import Refusal
from journal import actions, queue, runner
from journal.models import Mission, Task
from review import items
from review.kinds import ENDS, Decision, Kind, tell
from review.models import Item


def halt(mission: str, kind: str, *, task_id: str, **fields: Any) -> str:
    """File the one item that a whole tree waits on."""
    item = items.file(kind, f"tree:{mission}", task_id=task_id, **fields)
    Mission.objects.filter(id=mission).update(halted_by=item.id)
    return item.id


def report_parked(id: str) -> None:
    task = Task.objects.get(id=id)
    detail = f"A slice of this task has failed or killed its worker {runner.MAX_ATTEMPTS} times. See the server's log."
    thread = id if task.kind == "thread" else ""
    item = items.file(Item.Kind.TROUBLE, f"parked:{id}", task=task, thread=thread, detail=detail)
    wait = {"kind": "person", "item": item.id, "since": clock.iso(item.created_at)}
    Task.objects.filter(id=id).update(waits=[*task.waits, wait])


class Stop(Kind):
    def act(self, item: Item, decision: Decision, actor: Actor) -> Item.State:
        assert item.task
        state = ENDS[decision.decision]
        if item.slot.startswith("parked:"):
            _unpark(item.task.id, decision, actor)
            return state
        for task in Task.objects.live().filter(mission=item.task.mission_id, caller=None).values_list("id", flat=True):
            if decision.approves or task == item.task_id:
                tell(task, item, state, actor, text=decision.text if task == item.task_id else "")
        if not decision.approves:
            actions.end_tree(item.task.mission_id, f"{actor.name} chose not to go on.", actor=actor)
        return state


def _unpark(id: str, decision: Decision, actor: Actor) -> None:
    if decision.approves:
        Task.objects.filter(id=id).update(parked=False, state=Task.State.READY)
        queue.wake(Task.objects.filter(id=id))
    else:
        actions.end(actions.locked(id), f"{actor.name} chose not to go on.", actor=actor)


class Budget(Stop):
    approves_with = "budget"

    def check(self, item: Item, decision: Decision) -> None:
        if decision.budget is None:
            return
        mission = _mission(item)
        if "usd_micros" in decision.budget and mission.spent_usd_micros is None:
            raise Refusal(400, "budget.usd_micros: The price of what this tree has spent is unknown. Give tokens.")
        for meter, total in _raised(mission, decision).items():
            if total is not None and total <= (spent := mission.spent[meter] or 0):
                raise Refusal(400, f"budget.{meter}: The new total must be more than the {spent} already spent.")

    def act(self, item: Item, decision: Decision, actor: Actor) -> Item.State:
        if decision.approves:
            mission = _mission(item)
            totals = {f"budget_{meter}": total for meter, total in _raised(mission, decision).items()}
            Mission.objects.filter(id=mission.id).update(**totals)
        return super().act(item, decision, actor)


def enough_to_go_on(item: Item) -> dict[str, int | None]:
    """The default raise, or where one completion has overshot even that, the same again on top of what is spent."""
    mission = _mission(item)
    totals = _raised(mission, Decision("approve"))
    for meter, total in totals.items():
        if total and total <= (spent := mission.spent[meter] or 0):
            totals[meter] = total - (mission.budget[meter] or 0) + spent
    return totals


def _mission(item: Item) -> Mission:
    assert item.task
    return item.task.mission


def _raised(mission: Mission, decision: Decision) -> dict[str, int | None]:
    if decision.budget is not None:
        return mission.budget | decision.budget
    first = {"tokens": mission.first_tokens, "usd_micros": mission.first_usd_micros or mission.budget_usd_micros or 0}
    return {meter: total and min(total + first[meter], MAX_AMOUNT) for meter, total in mission.budget.items()}
