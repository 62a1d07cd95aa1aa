from django.urls import path

from rap import views

urlpatterns = [
    path("rap/.well-known/rap-toolset", views.toolset),
    path("rap/invoke", views.invoke),
    path("rap/cancel_tool_call", views.cancel_tool_call),
    path("rap/close_thread", views.close_thread),
    path("mcp", views.mcp),
]
