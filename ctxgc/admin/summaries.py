"""Summaries, and the memories and jobs that make them."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest

from ctxgc.admin.base import ActionForm, SessionRowAdmin, admin_actor, run_bulk_action
from ctxgc.models import Job, Memory, Session, Summary
from ctxgc.sessions.bulk import MAX_SESSIONS
from ctxgc.summaries.editing import override, revert


class SummaryForm(ActionForm[Summary]):
    text = forms.CharField(
        required=False,  # a reset leaves none
        widget=forms.Textarea({"rows": 20}),
        help_text="Saving makes a new version, which enters the payload at once.",
    )

    def __init__(self, data: Any = None, *args: Any, **options: Any) -> None:
        """A posted text edits this version, but conflicts are checked against the newest."""
        edited = newest = options["instance"]
        if data is not None:
            data, newest = data.copy(), edited.session.summary
            data.setdefault("initial-text", edited.text)
        super().__init__(data, *args, **options)
        self.initial["text"] = newest.text.replace("\0", "␀") if newest else ""

    def apply(self, values: dict[str, Any]) -> None:
        if self.has_changed():
            override(self.instance.session_id, values["text"], self.actor)


@admin.register(Summary)
class SummaryAdmin(SessionRowAdmin[Summary]):
    form = SummaryForm
    heavy = ("text", "prompt")
    word_fields = ("author",)
    text_fields = ("text",)
    list_display = (
        "number",
        "in_session",
        "source",
        "author",
        "tokens",
        "cost",
        "stale",
        "created",
    )
    list_filter = ["source", "stale"]
    actions = ["revert"]
    readonly_fields = [*list_display, "input_tokens", "output_tokens", "prompt"]
    fields = ["text", *readonly_fields]

    def has_change_permission(self, request: HttpRequest, obj: Summary | None = None) -> bool:
        """Only the newest version is editable. A POST is allowed if a newer one came meanwhile."""
        newest = obj is None or Session.objects.filter(id=obj.session_id, summary=obj).exists()
        return (newest or request.method == "POST") and super().has_change_permission(request, obj)

    @admin.action(description="Revert to this version")
    def revert(self, request: HttpRequest, summaries: QuerySet[Summary]) -> None:
        chosen = list(summaries.values_list("session", "number")[: MAX_SESSIONS + 1])
        versions, actor = dict(chosen), admin_actor(request)
        if len(versions) < len(chosen):
            messages.error(request, "Select one version for each session.")
        else:
            run_bulk_action(
                request, versions, "Reverted {}", lambda id: revert(id, versions[id], actor)
            )


@admin.register(Memory)
class MemoryAdmin(SessionRowAdmin[Memory]):
    heavy = text_fields = ("text",)
    list_display = ("number", "in_session", "status", "first_message", "last_message", "tokens")
    list_filter = ["status"]
    fields = [*list_display, "source_tokens", "summary", "created", "text"]


@admin.register(Job)
class JobAdmin(SessionRowAdmin[Job]):
    number_field = "id"
    word_fields = ("actor", "error")
    list_display = (
        "id",
        "in_session",
        "kind",
        "status",
        "trigger",
        "actor",
        "attempts",
        "error",
        "created",
    )
    list_filter = ["kind", "status", "trigger"]
    fields = [
        *list_display,
        *("first_part", "last_part", "batches_done", "batches", "not_before", "finished"),
    ]
