import re
from functools import partial
from typing import Any

from django.http import HttpResponse
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from flowrs import ids
from flowrs.actors import Actor
from flowrs.api.views import Route
from flowrs.refusals import Refusal
from flowrs.web.handler import WaitFor, may_wait
from journal import actions as tasks
from journal import erasure
from journal.api import StateQuery
from journal.models import Task
from review.api import ItemShape
from review.kinds import Decision
from threads import actions, following, forks, shapes
from threads.host import KIND
from threads.machine.inputs import Event, Words


class Threads(Route):
    serializer_class = shapes.ThreadShape

    @extend_schema(operation_id="threads_list", parameters=[StateQuery], responses=shapes.ThreadShape(many=True))
    def get(self, request: Request) -> Response:
        threads = Task.objects.readable().seen_by(self.actor.name).filter(kind=KIND)
        threads = threads.shown_as(self.query(StateQuery).get("state"))
        return self.page(threads.select_related("thread", "mission"))

    @extend_schema(request=shapes.NewThread, responses={201: shapes.ThreadWithHistory, 200: shapes.ThreadWithHistory})
    def post(self, request: Request) -> Response:
        return _started(*actions.start(actions.Start(**self.body(shapes.NewThread)), actor=self.actor), self.actor)


class OneThread(Route):
    serializer_class = shapes.ThreadWithHistory
    for_persons = ("DELETE",)

    @extend_schema(parameters=[shapes.HistoryQuery])
    def get(self, request: Request, id: str) -> Response:
        query = self.query(shapes.HistoryQuery)
        is_over = partial(actions.has_news, id, query["after"], self.actor)
        if query["wait"] and may_wait(request) and not is_over():
            waiting = Response()
            waiting.wait_for = WaitFor(id, min(query["wait"], shapes.MAX_WAIT_S), is_over)  # type: ignore[attr-defined]
            return waiting
        return Response(shapes.ThreadWithHistory(actions.get(id, actor=self.actor), context=query).data)

    def delete(self, request: Request, id: str) -> Response:
        """Close and erase the whole tree that the thread is in."""
        erasure.erase_tree(actions.get(id, actor=self.actor).id, actor=self.actor)
        return Response(status=204)


class ThreadEvents(Route):
    @extend_schema(
        parameters=[shapes.EventsQuery, OpenApiParameter("Last-Event-ID", int, OpenApiParameter.HEADER)],
        responses={(200, "text/event-stream"): shapes.StreamedEvent, 204: None},
    )
    def get(self, request: Request, id: str) -> HttpResponse:
        """Each history entry as a message whose id is its `seq`, and a `state` event whenever that changes."""
        after = self.query(shapes.EventsQuery)["after"]
        resumed = request.headers.get("Last-Event-ID") or str(after)
        if not re.fullmatch("[0-9]{1,10}", resumed):
            raise Refusal(400, "Last-Event-ID: Must be the id of an event of this stream, a whole number.")
        cursor = getattr(request, "scope", {}).get("cursor", (int(resumed), None))
        return following.response(actions.get(id, actor=self.actor), *cursor)


class ForkThread(Route):
    @extend_schema(request=shapes.NewFork, responses={201: shapes.ThreadWithHistory, 200: shapes.ThreadWithHistory})
    def post(self, request: Request, id: str) -> Response:
        return _started(*forks.fork(id, forks.Fork(**self.body(shapes.NewFork)), actor=self.actor), self.actor)


def _started(id: str, created: bool, actor: Actor) -> Response:
    thread = shapes.ThreadWithHistory(actions.get(id, actor=actor)).data
    return Response(thread, status=201 if created else 200, headers={"Location": f"/api/threads/{id}"})


class ThreadInput(Route):
    @extend_schema(request=shapes.NewInput, responses={202: shapes.Accepted})
    def post(self, request: Request, id: str) -> Response:
        body: dict[str, Any] = {"id": ids.new("in"), "by": self.actor.name} | self.body(shapes.NewInput)
        is_new = actions.send(id, Words(**body) if "text" in body else Event(**body))
        return Response({"id": body["id"], "duplicate": not is_new}, status=202)


class DecideInThread(Route):
    serializer_class = ItemShape
    for_persons = ("POST",)

    @extend_schema(request=shapes.ThreadDecision)
    def post(self, request: Request, id: str) -> Response:
        body = self.body(shapes.ThreadDecision)
        return self.show(actions.decide(id, body.pop("item"), Decision(**body), actor=self.actor))


class CloseThread(Route):
    serializer_class = shapes.ThreadWithHistory

    @extend_schema(request=None)
    def post(self, request: Request, id: str) -> Response:
        tasks.cancel(actions.get(id, actor=self.actor).id, f"Closed by {self.actor.name}.", actor=self.actor)
        return self.show(actions.get(id, actor=self.actor))
