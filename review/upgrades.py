"""The one item that stands for all the tasks that another build left."""

from django.db import transaction

from flowrs import build, sql
from flowrs.actors import Actor
from journal import actions
from journal.models import Task
from review import items
from review.kinds import Decision, Kind
from review.models import Item

SLOT = "upgrade"


class Upgrade(Kind):
    decisions = ("approve",)

    def act(self, item: Item, decision: Decision, actor: Actor) -> Item.State:
        actions.move_to_this_build(Task.objects.held())
        return Item.State.APPROVED


def keep_item_current() -> None:
    open_item = Item.objects.filter(slot=SLOT, state=Item.State.OPEN)
    if Task.objects.held().exists() == open_item.exists():
        return
    with transaction.atomic():
        sql.lock(SLOT)
        if not (held := Task.objects.held()).exists():
            items.end_undecided(open_item.all(), Item.State.WITHDRAWN)
        elif not open_item.exists():
            builds = sorted(held.order_by().values_list("build", flat=True).distinct())
            detail = (
                f"Tasks that began under another build ({', '.join(builds)}) are held, and keep their inputs. "
                f"Approve to resume them all under {build.current()}, if their state still means what it meant."
            )
            items.file(Item.Kind.UPGRADE, SLOT, detail=detail, shown={"tasks": held.count(), "builds": builds})
