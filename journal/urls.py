from django.urls import path

from journal import api, artefacts, metrics

urlpatterns = [
    path("healthz", api.Health.as_view()),
    path("metrics", metrics.Metrics.as_view()),
    path("files/<id:id>", artefacts.download, name="artefact"),
    path("api/tasks", api.Tasks.as_view()),
    path("api/tasks/<id:id>", api.OneTask.as_view()),
    path("api/tasks/<id:id>/resume", api.ResumeTask.as_view()),
    path("api/tasks/<id:id>/cancel", api.CancelTask.as_view()),
]
