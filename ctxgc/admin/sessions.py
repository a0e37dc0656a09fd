from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from ctxgc.admin.base import ActionForm, admin_actor, has_several_projects, link, run_bulk_action
from ctxgc.admin.fields import StorableJSON
from ctxgc.admin.purges import PurgingAdmin
from ctxgc.engine.plain_text import shorten
from ctxgc.errors import BadInput
from ctxgc.models import Session
from ctxgc.ops.overview import has_tag
from ctxgc.sessions.bulk import MAX_SESSIONS
from ctxgc.sessions.collect import collect
from ctxgc.sessions.lookups import matches_name
from ctxgc.sessions.setup import Setup, configure, parse_tags
from ctxgc.summaries.jobs import request_summary
from ctxgc.web.forms import TagsField

_RELATED_LISTS = {
    "message": "Messages",
    "part": "Parts",
    "summary": "Summaries",
    "memory": "Memories",
    "job": "Jobs",
    "run": "Runs",
}


class SessionForm(ActionForm[Session]):
    title = forms.CharField(required=False, widget=forms.TextInput({"size": 60}))
    model = forms.CharField(required=False, max_length=200)
    tags = TagsField(required=False, help_text="With commas between.")
    budget = forms.IntegerField(
        required=False, min_value=1, help_text="In tokens. If empty, it goes by the window."
    )
    overrides = StorableJSON(
        required=False,
        widget=forms.Textarea({"rows": 4}),
        help_text='Settings that differ from the policy’s, such as {"low_water": 0.5}.',
    )

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        # Normalize as the form field will, or an untouched field would be saved as a change.
        self.initial["title"] = " ".join(self.instance.title.replace("\0", "␀").split())
        self.initial["model"] = self.instance.model.replace("\0", "␀")

    def apply(self, values: dict[str, Any]) -> None:
        overrides = values["overrides"] or {}
        if not isinstance(overrides, dict):
            raise BadInput("must be a JSON object", "overrides")
        settings: dict[str, Any] = values | {
            "policy": values["policy"].name,
            "budget": values["budget"] or 0,
            "overrides": overrides,
        }
        if "tags" in self.changed_data:
            settings["tags"] = parse_tags(self["tags"].value())
        changed = {name: settings[name] for name in self.changed_data}
        configure(self.instance.id, Setup(**changed), self.actor)


@admin.register(Session)
class SessionAdmin(PurgingAdmin[Session]):
    form = SessionForm
    heavy = ("tools", "envelope")
    ordering = ["-updated"]
    list_display = ["name", "id", "policy", "message_count", "payload_tokens", "health", "updated"]
    list_select_related = ["policy", "project"]
    list_filter = ["health", "archived", "policy", "updated"]
    search_fields = ["title"]
    search_help_text = "Words of a title, or an id, a key or a tag."
    actions = ["collect", "summarize", "archive", "unarchive"]
    readonly_fields = [
        *("contents", "id", "owner", "key", "parent", "health", "payload_tokens"),
        *("history_tokens", "dropped_tokens", "reclaimed_tokens", "created", "updated"),
        *("token", "observed", "ceiling"),
    ]
    fieldsets = [
        (None, {"fields": ["title", "tags", "archived", "policy", "overrides", "budget", "model"]}),
        ("As it stands", {"fields": [*readonly_fields]}),
    ]

    def get_list_display(self, request: HttpRequest) -> Any:
        return [*self.list_display, *["project"] * has_several_projects(request)]

    def get_list_filter(self, request: HttpRequest) -> Any:
        return [*["project"] * has_several_projects(request), *self.list_filter]

    def view_on_site(self, session: Session) -> str:
        return reverse("session", args=[session.id])

    def log_change(self, request: HttpRequest, obj: Session, message: Any) -> Any:
        """Django's log keeps the title, in a column where PostgreSQL refuses NUL."""
        shown = Session(id=obj.id, title=obj.title.replace("\0", "␀"))
        return super().log_change(request, shown, message)

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Session], search_term: str
    ) -> tuple[QuerySet[Session], bool]:
        text = shorten(search_term, 255)
        return queryset.filter(matches_name(text) | has_tag(text)) if text else queryset, False

    @admin.display(description="Title", ordering="title")
    def name(self, session: Session) -> str:
        return shorten(session.title, 80) or "Untitled"

    @admin.display(description="Contents")
    def contents(self, session: Session) -> SafeString:
        lists = {reverse(f"admin:ctxgc_{name}_changelist"): s for name, s in _RELATED_LISTS.items()}
        links = ([link(f"{url}?q={session.id}", label)] for url, label in lists.items())
        return format_html_join(" · ", "{}", links)

    @admin.action(description="Collect")
    def collect(self, request: HttpRequest, sessions: QuerySet[Session]) -> None:
        _act(request, sessions, "Collected {}", collect)

    @admin.action(description="Summarize")
    def summarize(self, request: HttpRequest, sessions: QuerySet[Session]) -> None:
        _act(request, sessions, "Queued a summary of {}", request_summary)

    @admin.action(description="Archive")
    def archive(self, request: HttpRequest, sessions: QuerySet[Session]) -> None:
        _act(request, sessions, "Archived {}", configure, Setup(archived=True))

    @admin.action(description="Take out of the archive")
    def unarchive(self, request: HttpRequest, sessions: QuerySet[Session]) -> None:
        _act(request, sessions, "Took {} out of the archive", configure, Setup(archived=False))


def _act(
    request: HttpRequest,
    rows: QuerySet[Session],
    done: str,
    action: Callable[..., object],
    *args: object,
) -> None:
    """Call `action(id, *args, actor)` for each selected session."""
    ids = list(rows.values_list("id", flat=True)[: MAX_SESSIONS + 1])  # one too many is refused
    run_bulk_action(request, ids, done, lambda id: action(id, *args, admin_actor(request)))
