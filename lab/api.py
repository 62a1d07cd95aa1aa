from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from flowrs.api.parsing import Body, Count
from flowrs.api.views import Route
from lab import graphs
from lab.models import Graph


class GraphShape(serializers.Serializer[Graph]):
    id = serializers.CharField()
    version = serializers.IntegerField()
    document = serializers.SerializerMethodField(help_text="An agent reads neural values as a count and a digest.")
    neural = serializers.SerializerMethodField(help_text="It holds neural data, or once did.")
    owner = serializers.CharField()
    created_at = serializers.DateTimeField()

    class Meta:
        ref_name = "Graph"

    def get_document(self, graph: Graph) -> dict[str, Any]:
        return dict(graph.document if self.context["request"].auth.is_person else graphs.as_an_agent_reads(graph))

    def get_neural(self, graph: Graph) -> bool:
        return bool(graph.neural)


class NewGraph(Body):
    document = serializers.DictField()


class GraphEdit(NewGraph):
    version = Count(help_text="The version that the edit was made on.")


class GraphDeletion(Body):
    document = serializers.DictField(required=False)
    version = Count(required=False)


class Graphs(Route):
    serializer_class = GraphShape

    @extend_schema(operation_id="graphs_list", responses=GraphShape(many=True))
    def get(self, request: Request) -> Response:
        return self.page(Graph.objects.all())

    @extend_schema(request=NewGraph, responses={201: GraphShape})
    def post(self, request: Request) -> Response:
        return self.show(graphs.create(**self.body(NewGraph), actor=self.actor), status=201)


class OneGraph(Route):
    serializer_class = GraphShape
    for_persons = ("PUT", "DELETE")

    def get(self, request: Request, id: str) -> Response:
        return self.show(graphs.get(id))

    @extend_schema(request=GraphEdit)
    def put(self, request: Request, id: str) -> Response:
        return self.show(graphs.replace(id, **self.body(GraphEdit), actor=self.actor))

    def delete(self, request: Request, id: str) -> Response:
        graphs.delete(id, self.body(GraphDeletion).get("version"), actor=self.actor)
        return Response(status=204)
