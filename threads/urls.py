from django.urls import path

from threads import api, pages

urlpatterns = [
    path("api/threads", api.Threads.as_view()),
    path("api/threads/<id:id>", api.OneThread.as_view()),
    path("api/threads/<id:id>/events", api.ThreadEvents.as_view()),
    path("api/threads/<id:id>/fork", api.ForkThread.as_view()),
    path("api/threads/<id:id>/input", api.ThreadInput.as_view()),
    path("api/threads/<id:id>/decide", api.DecideInThread.as_view()),
    path("api/threads/<id:id>/close", api.CloseThread.as_view()),
    path("threads/", pages.thread_list, name="threads"),
    path("threads/new", pages.new_thread, name="new-thread"),
    path("threads/<id:id>", pages.one_thread, name="thread"),
    path("threads/<id:id>.json", pages.history, name="history"),
    path("threads/<id:id>/say", pages.say, name="say"),
    path("threads/<id:id>/close", pages.close, name="close-thread"),
    path("threads/<id:id>/resume", pages.resume, name="resume-thread"),
    path("threads/<id:id>/delete", pages.delete, name="delete-thread"),
]
