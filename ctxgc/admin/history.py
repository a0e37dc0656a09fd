"""Messages and parts."""

import json
from collections import defaultdict
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import OuterRef, QuerySet, Subquery
from django.db.models.functions import Left
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from ctxgc.admin.base import (
    MAX_ROWS_COUNTED,
    ActionForm,
    Row,
    SessionRowAdmin,
    admin_actor,
    link,
    run_bulk_action,
    verbatim,
)
from ctxgc.admin.purges import PurgingAdmin
from ctxgc.engine.plan import Concession
from ctxgc.engine.values import Reason, State
from ctxgc.models import Message, Part, Run
from ctxgc.models.fields import AnyTextField, choices
from ctxgc.search import parts_containing
from ctxgc.sessions.bulk import MAX_SESSIONS
from ctxgc.sessions.edit import edit_part, set_max_depth
from ctxgc.sessions.state import pins_left, pins_notice, set_state
from ctxgc.web.formatting import describe_outcome
from ctxgc.web.forms import normalize_newlines
from ctxgc.web.pin_check import check_pins_fit

# Longer text is truncated and read-only, because posting it might exceed the request size limit.
MAX_TEXT_CHARS = 200_000
MAX_LISTED = 50


class StateActionsAdmin(PurgingAdmin[Row], SessionRowAdmin[Row]):
    actions = ["pin", "prune", "release"]

    def view_on_site(self, row: Any) -> str:
        return reverse(str(self.opts.model_name), args=[row.session_id, row.number])

    def search_all_sessions(
        self, request: HttpRequest, rows: QuerySet[Row], words: set[str]
    ) -> QuerySet[Row]:
        """Use the search index, since there are too many rows to scan."""
        parts, complete = parts_containing(words)
        if not complete and request.method == "GET":
            advice = "Only the newest are listed: add a word, or a session’s id."
            messages.warning(request, f"Many parts have these words. {advice}")
        return rows.filter(id__in=parts.values("message" if self.model is Message else "id"))

    @admin.action(description="Pin")
    def pin(self, request: HttpRequest, rows: QuerySet[Any]) -> None:
        self._apply(request, rows, State.PINNED, "Pinned")

    @admin.action(description="Prune")
    def prune(self, request: HttpRequest, rows: QuerySet[Any]) -> None:
        self._apply(request, rows, State.PRUNED, "Pruned")

    @admin.action(description="Release")
    def release(self, request: HttpRequest, rows: QuerySet[Any]) -> None:
        self._apply(request, rows, State.AUTO, "Released")

    def _apply(self, request: HttpRequest, rows: QuerySet[Any], state: State, done: str) -> None:
        """One run for each session."""
        chosen = list(rows.values_list("session", "number")[:MAX_ROWS_COUNTED])
        if len(chosen) == MAX_ROWS_COUNTED:
            messages.error(request, f"Select fewer than {MAX_ROWS_COUNTED:,} at a time.")
            return
        numbers: defaultdict[str, list[int]] = defaultdict(list)
        for session, number in chosen:
            numbers[session].append(number)

        actor, in_bulk, pins_kept = admin_actor(request), len(chosen) > 1, []
        field = "message_ids" if self.model is Message else "part_ids"
        if state is State.PINNED and len(numbers) <= MAX_SESSIONS:  # more are refused
            check_pins_fit(request, {id: {field: ids} for id, ids in numbers.items()})

        def act(id: str) -> Run | None:
            selection: dict[str, Any] = {field: numbers[id]}
            run = set_state(id, state, actor, in_bulk=in_bulk, **selection)
            if run and run.over_budget:
                messages.warning(request, f"Session {id}: {describe_outcome(run, {})}")
            pins_kept.append(pins_left(id, state, **selection))
            return run

        run_bulk_action(request, numbers, f"{done} the selection in {{}}", act)
        if any(pins_kept):
            messages.warning(request, pins_notice(sum(pins_kept)))


@admin.register(Message)
class MessageAdmin(StateActionsAdmin[Message]):
    heavy = ("raw", "fields")
    word_fields = ("author", "opening")
    list_display = ["number", "in_session", "role", "opening", "tokens", "dropped", "time"]
    list_filter = ["role", "dropped"]
    fields = (
        "in_session",
        "number",
        "role",
        "author",
        "time",
        "tokens",
        "dropped",
        "dropped_run",
        "its_parts",
        "as_received",
    )

    def get_queryset(self, request: HttpRequest) -> QuerySet[Message]:
        hints = Part.objects.filter(message=OuterRef("id")).order_by("id").values("hint")
        return super().get_queryset(request).annotate(opening=Subquery(hints[:1]))

    def opening(self, message: Any) -> str:
        return str(message.opening or "")

    @admin.display(description="Parts")
    def its_parts(self, message: Message) -> SafeString:
        parts = message.parts.order_by("number").values_list(
            "id", "number", "state", "fate", "hint"
        )
        rows = (
            (link(reverse("admin:ctxgc_part_change", args=[id]), f"Part {number}"), *rest)
            for id, number, *rest in parts[:MAX_LISTED]
        )
        return format_html_join("", "<div>{} ({}, {}) {}</div>", rows)

    def as_received(self, message: Message) -> SafeString:
        return _truncated_pre(json.dumps(message.raw, indent=2, ensure_ascii=False))


class PartForm(ActionForm[Part]):
    text = forms.CharField(
        required=False,
        strip=False,
        widget=forms.Textarea({"rows": 16}),
        help_text="Payloads use the new text. The history keeps the old, and undo brings it back.",
    )
    state = forms.ChoiceField(choices=choices(State))
    max_depth = forms.IntegerField(
        required=False, help_text="-1 is unlimited. If empty, it goes by the policy."
    )
    note = forms.CharField(required=False, max_length=1_000, help_text="Why, for the log.")
    runs_before = 0

    def apply(self, values: dict[str, Any]) -> None:
        part, note = self.instance, values["note"]
        id, self.runs_before = part.session_id, part.session.run_count
        if "text" in self.changed_data:
            text = normalize_newlines(values["text"])
            uses_crlf = part.text.count("\r\n") == part.text.count("\n") > 0
            edit_part(
                id, part.number, text.replace("\n", "\r\n") if uses_crlf else text, self.actor, note
            )
        if "max_depth" in self.changed_data:
            set_max_depth(id, part.number, values["max_depth"], self.actor)
        if "state" in self.changed_data:
            if values["state"] == State.PINNED:
                check_pins_fit(self.request, {id: {"part_ids": [part.number]}})
            set_state(id, State(values["state"]), self.actor, part_ids=[part.number], note=note)


@admin.register(Part)
class PartAdmin(StateActionsAdmin[Part]):
    form = PartForm
    heavy = ("text", "body", "stub", "fields")
    word_fields = ("hint", "tool")
    text_fields = ("text",)
    list_display = ["number", "in_session", "kind", "hint", "tokens", "state", "fate", "reason"]
    list_filter = ["kind", "state", "fate"]
    status_fields = [
        *("in_session", "in_message", "kind", "tool", "tokens", "fate", "reason", "fate_run"),
        *("state_by", "state_note", "earlier_texts"),
    ]
    readonly_fields = ["fixed_text", *status_fields]

    def save_model(self, request: HttpRequest, obj: Part, form: Any, change: bool) -> None:
        """The form has already saved. Warn of any concession that its runs made to fit."""
        runs = Run.objects.filter(session=obj.session_id, number__gt=form.runs_before)
        for name in dict.fromkeys(name for run in runs for name in run.concessions):
            messages.warning(request, Concession[name].value)
        if (last := runs.order_by("number").last()) and last.over_budget:
            messages.warning(request, describe_outcome(last, {}))

    def get_fieldsets(self, request: HttpRequest, obj: Part | None = None) -> Any:
        text = "text" if obj and _is_editable(obj) else "fixed_text"
        return [
            (None, {"fields": [text, "state", "max_depth", "note"]}),
            ("As it stands", {"fields": self.status_fields}),
        ]

    def get_form(
        self, request: HttpRequest, obj: Part | None = None, change: bool = False, **options: Any
    ) -> type[forms.ModelForm[Part]]:
        form = super().get_form(request, obj, change, **options)
        if not (obj and _is_editable(obj)):
            del form.base_fields["text"]
        if obj and obj.reason == Reason.REPLACED:
            offered = [each for each in choices(State) if each[0] in (obj.state, State.PRUNED)]
            form.base_fields["state"] = forms.ChoiceField(choices=offered)
        return form

    @admin.display(description="Text (replaced, too long to edit here, or with NUL)")
    def fixed_text(self, part: Part) -> SafeString:
        return _truncated_pre(part.text)

    @admin.display(description="Message")
    def in_message(self, part: Part) -> SafeString:
        number = Message.objects.values_list("number", flat=True).get(id=part.message_id)
        return link(reverse("admin:ctxgc_message_change", args=[part.message_id]), number)

    def earlier_texts(self, part: Part) -> str:
        starts = part.revisions.annotate(start=Left("text", 2_000, output_field=AnyTextField()))
        rows = starts.order_by("-number").values_list("replaced_by__number", "start")[:MAX_LISTED]
        texts = ((run, verbatim(start)) for run, start in rows)
        return format_html_join("", "<div>Until run {}:</div>{}", texts) or "None"


def _is_editable(part: Part) -> bool:
    fits = len(part.text) <= MAX_TEXT_CHARS and "\0" not in part.text
    return fits and part.reason != Reason.REPLACED


def _truncated_pre(text: str) -> SafeString:
    start = text[:MAX_TEXT_CHARS].encode(errors="replace").decode().replace("\0", "␀")
    return verbatim(start + "…" * (len(text) > MAX_TEXT_CHARS))
