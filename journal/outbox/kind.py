"""A lane as a kind of journal task. Its state is in its own rows, so any build can run it."""

from functools import partial

from audit import log as audit
from flowrs import clock, ids, rows
from flowrs.actors import SYSTEM, Actor
from flowrs.refusals import Refusal
from journal.models import Task
from journal.outbox import flight, outcomes, sender, turns
from journal.outbox.channels import channels
from journal.outbox.models import Delivery, Error, Lane
from journal.outbox.sender import Outcome
from journal.slice import Slice

RETRY = "retry"  # the key of a lane's one timer
GRACE_S = 30  # an attempt keeps its own deadline; the flight's is for one that somehow does not

State = Delivery.State


class LaneKind:
    format = 1

    def run(self, slice: Slice) -> None:
        _Run(slice).move_on()

    def cancel(self, slice: Slice, actor: Actor, reason: str) -> None:
        if actor.kind == "agent":
            raise Refusal(403, "Only a person may cancel a delivery, since it may be what tells them of your work.")
        _Run(slice).cancel(actor)

    def erase(self, task: str) -> bool:
        Delivery.objects.filter(lane=task).update(body=None, url="", erase_at=None)
        return True


class _Run:
    def __init__(self, slice: Slice) -> None:
        self.slice = slice
        self.lane = rows.get(Lane, slice.task.id)
        self.gave_way = False  # it has left a place, in flight or in line, that another lane may take

    def move_on(self) -> None:
        lane, head, delivered = self.lane, self._head(), False
        for input in self.slice.inputs:
            if input.kind == "timer":
                self._set(retry_at=None)
            elif head and head.state == State.SENDING:
                self._take(head, Outcome(**input.body) if input.kind == "attempted" else Outcome(Error.CUT_OFF))
                if head.settled_at:
                    delivered = head.state == State.DELIVERED
                    head = self._head() if head.position < lane.length else None
        if not head and lane.sealed:
            self._end(delivered)
        elif not head:
            self._leave_line()
            self.slice.save(Task.State.IDLE, None)
        elif head.state == State.SENDING:
            self.slice.save(Task.State.RUNNING, None, phase="sending")
        elif lane.retry_at:
            self.slice.save(Task.State.WAITING, None, phase="retrying", waits=[{"kind": "timer"}])
        elif turns.has_come(lane.origin, lane.in_line_since):
            self._send(head)
        else:
            self._set(in_line_since=lane.in_line_since or clock.now())
            self.slice.save(Task.State.WAITING, None, phase="in_line")
        if self.gave_way:
            turns.call_next(lane.origin)

    def cancel(self, actor: Actor) -> None:
        unsettled = Delivery.objects.filter(lane=self.lane, settled_at=None)
        if sending := unsettled.filter(state=State.SENDING).first():
            outcomes.note(sending, Outcome(Error.CUT_OFF))
            unsettled.filter(id=sending.id).update(tries=sending.tries, status=None, error=Error.CUT_OFF)
            self.gave_way = True
        if count := unsettled.update(state=State.CANCELLED, settled_at=clock.now(), body=None):
            audit.record("delivery.cancelled", self.lane.pk, actor=actor, origin=self.lane.origin, deliveries=count)
        self._end(delivered=False)
        if self.gave_way:
            turns.call_next(self.lane.origin)

    def _head(self) -> Delivery | None:
        for head in rows.where(Delivery, "lane_id = %s AND settled_at IS NULL ORDER BY position LIMIT 1", self.lane.pk):
            head.lane = self.lane
            return head
        return None

    def _take(self, delivery: Delivery, outcome: Outcome) -> None:
        self.gave_way = True
        if rest_s := outcomes.record(self.lane, delivery, outcome):
            self.slice.set_timer(RETRY, rest_s)
            self._set(retry_at=clock.after(rest_s))

    def _send(self, delivery: Delivery) -> None:
        lane, key = self.lane, ids.new("at")
        if not delivery.tried_at and (revised := channels[lane.channel].revised(lane.about, delivery)):
            delivery.set_body(revised)
            rows.save(delivery, "body", "size", "sha256")
        if delivery.error != Error.AUDIT:  # else its entry is in the table already, and waits for the file
            facts = {"channel": lane.channel, "about": lane.about, "label": delivery.label, "origin": lane.origin}
            facts_of_body = {"size": delivery.size, "sha256": delivery.sha256, "attempt": delivery.tries + 1}
            audit.record("delivery.attempted", delivery.id, actor=SYSTEM, **facts, **facts_of_body)
        delivery.state, delivery.tried_at = State.SENDING, clock.now()
        rows.save(delivery, "state", "tried_at")
        self._set(in_line_since=None)
        self.slice.launch(key, partial(flight.deliver, lane, delivery, key), sender.DEADLINE_S + GRACE_S)
        self.slice.save(Task.State.RUNNING, None, phase="sending")

    def _end(self, delivered: bool) -> None:
        lane = self.lane
        self._leave_line()
        self._set(url="", sealed=True, retry_at=None)
        self.slice.save(Task.State.CLOSED, None)
        # The task itself never held content, so it leaves nothing for the journal to erase and audit a day later.
        rows.update(Task, lane.pk, erase_at=None, erased_at=clock.now())
        if not lane.is_resend:
            channels[lane.channel].finished(lane.about, delivered)

    def _leave_line(self) -> None:
        self.gave_way |= self.lane.in_line_since is not None
        self._set(in_line_since=None)

    def _set(self, **fields: object) -> None:
        if changed := {name: value for name, value in fields.items() if getattr(self.lane, name) != value}:
            vars(self.lane).update(changed)
            rows.save(self.lane, *changed)
