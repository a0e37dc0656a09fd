"""The log of runs, read-only."""

from django.contrib import admin
from django.urls import reverse

from ctxgc.admin.base import SessionRowAdmin
from ctxgc.models import Clearing, Run


@admin.register(Run)
class RunAdmin(SessionRowAdmin[Run]):
    word_fields = ("actor", "note")
    list_display = ("number", "in_session", "kind", "trigger", "actor", "reclaimed", "time")
    list_filter = ["kind", "trigger", "actor_kind", "time"]
    fields = [
        *list_display,
        "settings_changed",
        *("note", "tokens_before", "tokens_after", "messages_before", "messages_after", "budget"),
        *("record_count", "facts_lost", "input_tokens", "output_tokens", "cost", "clearing"),
    ]

    def view_on_site(self, run: Run) -> str:
        return reverse("run", args=[run.session_id, run.number])


@admin.register(Clearing)
class ClearingAdmin(SessionRowAdmin[Clearing]):
    number_field = "id"
    word_fields = ("actor",)
    list_display = ("time", "scope", "actor", "actor_kind", "run_count", "record_count")
    list_filter = ["actor_kind"]
    fields = [*list_display]

    def scope(self, clearing: Clearing) -> str:
        return self.in_session(clearing) if clearing.session_id else "All sessions"
