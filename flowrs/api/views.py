from typing import Any, cast

from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.utils import extend_schema
from rest_framework.generics import GenericAPIView
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import Serializer

from flowrs.actors import Actor
from flowrs.config import config
from flowrs.refusals import Refusal, require_person
from flowrs.web.middleware import NO_JOURNAL


class Route(GenericAPIView[Any]):
    # No docstring: every route without its own would show it in the OpenAPI document.
    for_persons: tuple[str, ...] = ()  # the methods that an agent may not use

    @property
    def actor(self) -> Actor:
        return cast(Actor, self.request.auth)

    def initial(self, request: Request, *arguments: Any, **options: Any) -> None:
        super().initial(request, *arguments, **options)
        if ("GET" if request.method == "HEAD" else request.method) in self.for_persons:
            require_person(self.actor)
        if not config().journal:
            raise Refusal(503, NO_JOURNAL)

    def body(self, shape: type[Serializer[Any]]) -> dict[str, Any]:
        return _validated(shape(data=self.request.data or {}))

    def query(self, shape: type[Serializer[Any]]) -> dict[str, Any]:
        return _validated(shape(data=self.request.query_params.dict()))

    def page(self, rows: Any) -> Response:
        return self.get_paginated_response(self.get_serializer(self.paginate_queryset(rows), many=True).data)

    def show(self, row: Any, status: int = 200) -> Response:
        return Response(self.get_serializer(row).data, status=status)


class SchemaView(Route):
    @extend_schema(exclude=True)
    def get(self, request: Request) -> Response:
        return Response(SchemaGenerator().get_schema(public=True))  # type: ignore[no-untyped-call]


def _validated(serializer: Serializer[Any]) -> dict[str, Any]:
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)
