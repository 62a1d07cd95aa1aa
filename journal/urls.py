from django.urls import path

from journal import api

urlpatterns = [
    path("healthz", api.Health.as_view()),
    path("api/tasks", api.Tasks.as_view()),
    path("api/tasks/<id:id>", api.OneTask.as_view()),
    path("api/tasks/<id:id>/resume", api.ResumeTask.as_view()),
    path("api/tasks/<id:id>/cancel", api.CancelTask.as_view()),
]
