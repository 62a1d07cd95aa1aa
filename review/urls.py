from django.contrib.auth.views import LogoutView
from django.urls import path

from review import api
from review.pages import inbox, signing_in

urlpatterns = [
    path("api/review", api.Items.as_view()),
    path("api/review/<id:id>", api.OneItem.as_view()),
    path("api/review/<id:id>/decide", api.DecideItem.as_view()),
    path("", signing_in.home, name="home"),
    path("review/", inbox.inbox, name="inbox"),
    path("review/batch", inbox.decide_batch, name="batch"),
    path("review/<id:id>", inbox.inbox, name="item"),
    path("review/<id:id>/decide", inbox.decide_item, name="decide"),
    path("account/", signing_in.account, name="account"),
    path("sign-in/", signing_in.SignIn.as_view(), name="sign-in"),
    path("sign-in/<id:token>", signing_in.sign_in_by_link, name="sign-in-link"),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
]
