"""The base classes and column helpers of the admin pages."""

from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any

from django.apps import apps
from django.contrib import admin
from django.contrib.admin.utils import flatten, flatten_fieldsets, quote
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.html import format_html
from django.utils.http import urlencode

from flowrs.core.auth import DECIDE

EMPTY = "-"  # what a column with no value returns, since a row's page would show None as that word
MAX_BULK_ROWS = 100  # the most rows in one bulk action, since each change is synced to disk by itself


class ReadOnlyAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    """A page with no form to add, change or delete a row. Rows change only through functions that log the change."""

    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    list_per_page = 50

    linked_by: tuple[str, ...] = ()  # the fields that links filter on, beside those in `list_filter`

    def has_change_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return False

    has_add_permission = has_delete_permission = has_change_permission

    def get_readonly_fields(self, request: HttpRequest, obj: Model | None = None) -> Any:
        declared = flatten_fieldsets(self.fieldsets) if self.fieldsets else flatten(self.fields or ())
        return [*self.readonly_fields, *declared]

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest) -> bool:
        """Allow only the filters that the page offers. One on any column could spell out hidden content."""
        fields = (each[0] if isinstance(each, tuple) else each for each in self.list_filter)
        offered = (getattr(each, "parameter_name", each) for each in fields)
        is_offered = any(f"{lookup}__".startswith(f"{name}__") for name in (*offered, *self.linked_by))
        return is_offered and super().lookup_allowed(lookup, value, request)

    def links(self, request: HttpRequest, obj: Any) -> list[str | None]:
        """The links at the top of a row's page, each made by `link`."""
        return []

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        title = str(self.opts.verbose_name_plural).capitalize()
        return super().changelist_view(request, {"title": title, **(extra_context or {})})

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        links = [found for found in self.links(request, context["original"]) if found]
        context.update(title=str(self.opts.verbose_name).capitalize(), read_only=True, links=links)
        return super().render_change_form(request, context, *args, **kwargs)


class ReviewerAdmin(ReadOnlyAdmin):
    """A read-only page that is also open to every user who may decide."""

    def has_decide_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm(DECIDE)

    def has_view_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return self.has_decide_permission(request) or super().has_view_permission(request, obj)

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)


class DateFilter(admin.DateFieldListFilter):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.title = "date"


def page_url(request: HttpRequest, name: str, id: str | None = None) -> str | None:
    """The address of the page with that URL name, or None if this user would be refused there."""
    if not name.startswith("admin:"):
        return reverse(name, args=[id] if id else []) if request.user.has_perm(DECIDE) else None
    app, model, _ = name.removeprefix("admin:").split("_")
    allowed = admin.site.get_model_admin(apps.get_model(app, model)).has_view_permission(request)
    return reverse(name, args=[quote(id)] if id else []) if allowed else None


def link(request: HttpRequest, text: str, name: str, id: str | None = None, **query: str) -> str | None:
    """A link to that page, or None if this user would be refused there."""
    url = page_url(request, name, id)
    return url and format_html('<a href="{}">{}</a>', f"{url}?{urlencode(query)}" if query else url, text)


def time_column(label: str, field: str) -> Any:
    """A sortable column that shows a time in UTC. The field may be a related one, as in "owner__created_at"."""

    @admin.display(description=label, ordering=field)
    def time(row: Any) -> str:
        if not (at := attrgetter(field.replace("__", "."))(row)):
            return EMPTY
        markup = '<time datetime="{}" title="UTC"><span>{}</span> {}</time>'
        return format_html(markup, at.isoformat(), f"{at:%Y-%m-%d}", f"{at:%H:%M:%S}")

    time.__name__ = f"time_{field}"
    return time


def column(label: str, field: str) -> Any:
    """A sortable column that shows a field, which may be a related one, under a label of its own."""

    @admin.display(description=label, ordering=field)
    def value(row: Any) -> Any:
        found = attrgetter(field.replace("__", "."))(row)
        if isinstance(found, bool):
            return "Yes" if found else "No"
        return EMPTY if found in (None, "") else found

    value.__name__ = field
    return value


def badge(state: str, text: str = "") -> str:
    return format_html('<span class="badge badge-{}">{}</span>', state, text or state)


def as_written(value: Any) -> str:
    """Text or JSON from outside, whole, with its hidden characters as codes."""
    return EMPTY if value in (None, "", [], {}) else render_to_string("admin/as_written.html", {"value": value})


def in_words(name: str) -> str:
    """Turn a stored name, such as `tool_call`, into a label."""
    return name.replace("_", " ").capitalize()


def choice_filter(
    name: str, lookup: str, choices: Callable[[], Iterable[str]], label: Callable[[str], str] = in_words
) -> type[admin.SimpleListFilter]:
    """A list filter with known choices, where Django's own would read every row to find them."""

    class Filter(admin.SimpleListFilter):
        title = parameter_name = name

        def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
            return [(choice, label(choice)) for choice in choices()]

        def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
            return queryset.filter(**{lookup: self.value()}) if self.value() else queryset

    return Filter
