from django.urls import path
from django.views.generic import RedirectView

from local import views

urlpatterns = [
    path("local", RedirectView.as_view(url="/local/")),
    path("local/", views.file, name="local"),
    path("local/<path:name>", views.file),
]
