"""What the admin's pages have in common."""

from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any, TypeVar

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.utils import unquote
from django.core.paginator import Paginator
from django.db import transaction
from django.db.models import Model, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.html import format_html
from django.utils.safestring import SafeString

from ctxgc.errors import Refused
from ctxgc.models import Session
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.bulk import for_each_session
from ctxgc.sessions.claims import settle
from ctxgc.web.forms import MergingForm
from ctxgc.web.params import signed_in_user

Row = TypeVar("Row", bound=Model)

MAX_ROWS_COUNTED = 10_000
MAX_DIGITS = 9


class CappedPaginator(Paginator[Any]):
    """Stops counting at a limit: counting a million rows is slower than the rest of the page."""

    @cached_property
    def count(self) -> int:
        assert isinstance(self.object_list, QuerySet)
        return self.object_list.order_by().values("pk")[:MAX_ROWS_COUNTED].count()

    @property
    def capped(self) -> bool:
        return self.count == MAX_ROWS_COUNTED


class ActionForm(forms.ModelForm[Row]):
    """Saves by calling actions as it validates, so that a refusal is an error on the form."""

    request: HttpRequest
    actor: Actor

    def apply(self, values: dict[str, Any]) -> None:
        raise NotImplementedError

    def _post_clean(self) -> None:
        if self.errors:
            return
        try:
            with transaction.atomic():
                self.apply(self.cleaned_data)
        except Refused as refusal:
            self.add_error(None, f"Nothing was saved: {refusal}.")


class MergingAdmin(admin.ModelAdmin[Row]):
    """The base of every page that edits a row: it saves only what was changed on it."""

    def get_form(
        self, request: HttpRequest, obj: Row | None = None, change: bool = False, **options: Any
    ) -> type[forms.ModelForm[Row]]:
        form = super().get_form(request, obj, change=change, **options)  # a new class each time
        return type(form.__name__, (MergingForm, form), {}) if obj else form

    def change_view(
        self, request: HttpRequest, object_id: str, *args: Any, **options: Any
    ) -> HttpResponse:
        if request.method != "POST":
            return super().change_view(request, object_id, *args, **options)
        row = self.get_object(request, unquote(object_id))
        if row and (sessions := self.rows_to_lock(row)).model is Session:
            for session in sessions.only("id"):
                settle(session.id)
        with transaction.atomic():
            if row:
                list(self.rows_to_lock(row).select_for_update(no_key=True).values("pk"))
            return super().change_view(request, object_id, *args, **options)

    def rows_to_lock(self, row: Row) -> QuerySet[Any]:
        """The rows to lock while the form is validated and saved."""
        return self.model._default_manager.filter(pk=row.pk)


class LargeTableAdmin(MergingAdmin[Row]):
    """For big tables that only `actions` may write: Django adds, deletes and saves nothing."""

    paginator = CappedPaginator
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    list_per_page = list_max_show_all = 50
    change_list_template = "admin/large_list.html"
    heavy: tuple[str, ...] = ()  # large columns, deferred until a page shows them

    def get_queryset(self, request: HttpRequest) -> QuerySet[Row]:
        return super().get_queryset(request).defer(*self.heavy)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Row | None = None) -> bool:
        return issubclass(self.form, ActionForm) and super().has_change_permission(request, obj)

    def has_delete_permission(self, request: HttpRequest, obj: Row | None = None) -> bool:
        return False

    def get_form(
        self, request: HttpRequest, obj: Row | None = None, change: bool = False, **options: Any
    ) -> type[forms.ModelForm[Row]]:
        form = super().get_form(request, obj, change, **options)
        if issubclass(form, ActionForm):
            form.request, form.actor = request, admin_actor(request)
        return form

    def save_model(self, request: HttpRequest, obj: Row, form: Any, change: bool) -> None:
        """`ActionForm` has already saved, during validation."""


class SessionRowAdmin(LargeTableAdmin[Row]):
    """Rows that belong to a session, newest first."""

    ordering = ["-id"]
    sortable_by = ()  # no other order has an index
    search_fields = ["session"]  # only turns the search box on
    search_help_text = "A session’s id, a number, or words."
    number_field = "number"
    word_fields: tuple[str, ...] = ()
    text_fields: tuple[str, ...] = ()  # large, so searched only within named sessions

    def rows_to_lock(self, row: Any) -> QuerySet[Any]:
        return Session.objects.filter(id=row.session_id)

    @admin.display(description="Session")
    def in_session(self, row: Any) -> SafeString:
        return link(reverse("admin:ctxgc_session_change", args=[row.session_id]), row.session_id)

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Row], search_term: str
    ) -> tuple[QuerySet[Row], bool]:
        words = search_term.split()[:10]
        sessions = list(Session.objects.filter(id__in=words).values_list("id", flat=True))
        if sessions:
            queryset = queryset.filter(session__in=sessions)
        if len(sessions) == 1:  # the same order, and one that an index has
            queryset = queryset.order_by(f"-{self.number_field}")
        numbers = {w for w in words if w.isascii() and w.isdigit() and len(w) <= MAX_DIGITS}
        for number in numbers.difference(sessions):
            queryset = queryset.filter(**{self.number_field: number})
        if not (rest := set(words).difference(sessions, numbers)):
            return queryset, False
        if sessions:
            return _match_words(queryset, rest, self.word_fields + self.text_fields), False
        return self.search_all_sessions(request, queryset, rest), False

    def search_all_sessions(
        self, request: HttpRequest, rows: QuerySet[Row], words: set[str]
    ) -> QuerySet[Row]:
        return _match_words(rows, words, self.word_fields)


def _match_words(rows: QuerySet[Row], words: set[str], fields: tuple[str, ...]) -> QuerySet[Row]:
    for word in words:
        found = [Q(**{f"{field}__icontains": word}) for field in fields]
        rows = rows.filter(Q(*found, Q(pk__in=[]), _connector=Q.OR))
    return rows


def has_several_projects(request: HttpRequest) -> bool:
    return signed_in_user(request).has_several_projects


def admin_actor(request: HttpRequest) -> Actor:
    return Actor(request.user.get_username())


def run_bulk_action(
    request: HttpRequest, session_ids: Collection[str], done: str, act: Callable[[str], object]
) -> None:
    try:
        tally = for_each_session(session_ids, act)
    except Refused as refusal:
        messages.error(request, f"{refusal}.")
    else:
        level = messages.ERROR if tally.refusals else messages.SUCCESS
        messages.add_message(request, level, tally.report(done))


def link(url: str, text: object) -> SafeString:
    return format_html('<a href="{}">{}</a>', url, text)


def verbatim(text: str) -> SafeString:
    return format_html('<pre class="verbatim" tabindex="0">{}</pre>', text)
