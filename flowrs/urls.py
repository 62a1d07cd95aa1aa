from django.contrib import admin
from django.urls import include, path, register_converter
from django.urls.converters import StringConverter

from flowrs import ids
from flowrs.api.views import SchemaView


class Id(StringConverter):
    regex = ids.PATTERN


register_converter(Id, "id")

urlpatterns = [
    path("admin/", admin.site.urls),
    path("api/schema", SchemaView.as_view()),
    *(path("", include(f"{app}.urls")) for app in ("journal", "review", "lab", "threads", "rap", "local")),
]

handler400 = "flowrs.web.views.bad_request"
handler403 = "flowrs.web.views.forbidden"
handler404 = "flowrs.web.views.not_found"
handler500 = "flowrs.web.views.server_error"
