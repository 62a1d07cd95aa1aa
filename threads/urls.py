from django.urls import path

from threads import api

urlpatterns = [
    path("api/threads", api.Threads.as_view()),
    path("api/threads/<id:id>", api.OneThread.as_view()),
    path("api/threads/<id:id>/input", api.ThreadInput.as_view()),
    path("api/threads/<id:id>/decide", api.DecideInThread.as_view()),
    path("api/threads/<id:id>/close", api.CloseThread.as_view()),
]
