from django.urls import path

from rap import views
from rap.client import callbacks

urlpatterns = [
    path("rap/.well-known/rap-toolset", views.toolset),
    path("rap/invoke", views.invoke),
    path("rap/cancel_tool_call", views.cancel_tool_call),
    path("rap/close_thread", views.close_thread),
    path("callback/<id:secret>", callbacks.receive, name="callback"),
    path("mcp", views.mcp),
]
