from django.urls import path

from lab import api, pages

urlpatterns = [
    path("api/graphs", api.Graphs.as_view()),
    path("api/graphs/<id:id>", api.OneGraph.as_view()),
    path("api/graphs/<id:id>/agents/<id:name>", api.Share.as_view()),
    path("graphs/<id:id>/share", pages.share_graph, name="share-graph"),
    path("jobs/<id:id>", pages.one_job, name="job"),
    path("graphs/", pages.graph_list, name="graphs"),
    path("graphs/<id:id>", pages.one_graph, name="graph"),
    path("graphs/<id:id>/delete", pages.delete_graph, name="delete-graph"),
    path("graphs/<id:id>/<int:number>", pages.one_graph, name="graph-version"),
    path("graphs/<id:id>/<int:number>.json", pages.download_graph, name="download-graph"),
]
