from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path

from review import api, pages

urlpatterns = [
    path("api/review", api.Items.as_view()),
    path("api/review/<id:id>", api.OneItem.as_view()),
    path("api/review/<id:id>/decide", api.DecideItem.as_view()),
    path("review/", pages.inbox, name="inbox"),
    path("review/<id:id>/decide", pages.decide_item, name="decide"),
    path("sign-in/", LoginView.as_view(template_name="review/sign_in.html"), name="sign-in"),
    path("sign-in/<id:token>", pages.sign_in_by_link, name="sign-in-link"),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
]
