from django.urls import path

from lab import api

urlpatterns = [
    path("api/graphs", api.Graphs.as_view()),
    path("api/graphs/<id:id>", api.OneGraph.as_view()),
]
