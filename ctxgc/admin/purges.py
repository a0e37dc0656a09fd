"""Deleting in the admin starts a purge. The purges' audit entries are read-only."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any

from django.contrib import admin, messages
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse

from ctxgc.admin.base import LargeTableAdmin, Row, admin_actor
from ctxgc.models import Message, Purge, Session
from ctxgc.purge.preview import preview_sessions
from ctxgc.purge.requests import purge_parts, purge_sessions
from ctxgc.purge.work import REQUEST_SECONDS, run_purge
from ctxgc.sessions.bulk import MAX_SESSIONS

NOTE = "Deleted in the admin"


class PurgingAdmin(LargeTableAdmin[Row]):
    """For sessions, messages and parts."""

    def has_delete_permission(self, request: HttpRequest, obj: Row | None = None) -> bool:
        return request.user.is_staff

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """List what will be purged. Django's version would load every related row."""
        rows = list(objs[: MAX_SESSIONS + 1])
        if len(rows) > MAX_SESSIONS:
            return [], {}, set(), [f"More than {MAX_SESSIONS} at a time: select fewer."]
        if self.model is not Session:
            consequence = "is purged for good, with its copies and the summaries made from it"
            counts = {self.opts.verbose_name_plural: len(rows)}
            return [f"{row} {consequence}" for row in rows], counts, set(), []
        found = preview_sessions([row.pk for row in rows])
        lines = [f"Session {each.id} is purged for good: {each.title}" for each in found.sessions]
        return lines, dict(found.places), set(), []

    def log_deletions(self, request: HttpRequest, queryset: Any) -> list[Any]:
        """The purge has its own audit entry. Django's log entry would keep the purged title."""
        return []

    def delete_model(self, request: HttpRequest, obj: Row) -> None:
        self._purge(request, [obj])

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Row]) -> None:
        self._purge(request, queryset)

    def _purge(self, request: HttpRequest, rows: Iterable[Any]) -> None:
        actor, purges = admin_actor(request), []
        if self.model is Session:
            for project in sorted({row.project_id for row in rows}):
                ids = [row.pk for row in rows if row.project_id == project]
                purges.append(purge_sessions(ids, actor, with_children=True, note=NOTE))
        else:
            numbers: defaultdict[str, list[int]] = defaultdict(list)
            for row in rows:
                numbers[row.session_id].append(row.number)
            for id, selected in numbers.items():
                selection = {"message_ids" if self.model is Message else "part_ids": selected}
                purges.append(purge_parts(id, actor, note=NOTE, **selection))
        for purge in purges:
            seconds = REQUEST_SECONDS / len(purges)
            transaction.on_commit(partial(_run_and_report, request, purge, seconds))


def _run_and_report(request: HttpRequest, purge: Purge, seconds: float) -> None:
    if run_purge(purge, seconds=seconds).error:
        messages.error(request, f"{purge} failed: {purge.error}.")
    elif purge.active:
        messages.info(request, f"{purge} goes on in the background.")


@admin.register(Purge)
class PurgeAdmin(LargeTableAdmin[Purge]):
    ordering = ["-id"]
    list_display = ("id", "created", "actor", "scope", "place_count", "status", "note")
    list_filter = ["kind", "status", "created"]
    search_fields = ["actor", "note", "sessions"]
    fields = [
        *list_display,
        *("sessions", "parts", "places", "finished", "remains", "error", "lifted", "lifted_by"),
    ]

    def view_on_site(self, purge: Purge) -> str:
        return reverse("purge", args=[purge.id])
