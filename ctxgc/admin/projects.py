from typing import Any
from urllib.parse import urlencode

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from ctxgc.admin.base import MergingAdmin, has_several_projects, link
from ctxgc.engine.limits import validate_budget
from ctxgc.errors import BadInput
from ctxgc.formats.dialects.registry import PROVIDERS
from ctxgc.models import Membership, Project
from ctxgc.models.project import DEFAULT_PROJECT

UPSTREAM_FIELDS = [f"{name}_{part}" for name in PROVIDERS for part in ("upstream", "key_variable")]


class ProjectForm(forms.ModelForm[Project]):
    def clean_budget(self) -> int | None:
        budget = self.cleaned_data["budget"]
        try:
            return None if budget is None else validate_budget(budget)
        except BadInput as error:
            raise forms.ValidationError(error.cause) from None


@admin.register(Project)
class ProjectAdmin(MergingAdmin[Project]):
    form = ProjectForm
    list_display = ["name", "policy", "budget", "observe", "retention_days"]
    search_fields = ["name"]
    actions = None

    def get_fieldsets(self, request: HttpRequest, obj: Project | None = None) -> Any:
        return [
            (None, {"fields": ["name", "member_list"] if obj else ["name"]}),
            ("Defaults", {"fields": ["policy", "budget", "observe", "retention_days"]}),
            ("The proxy’s upstreams", {"fields": UPSTREAM_FIELDS}),
        ]

    def get_readonly_fields(self, request: HttpRequest, obj: Project | None = None) -> list[str]:
        return ["name", "member_list"] if obj else []

    @admin.display(description="Members")
    def member_list(self, project: Project) -> SafeString:
        add = f"{reverse('admin:ctxgc_membership_add')}?{urlencode({'project': project.name})}"
        return member_links(project.members.order_by("user__username"), "user", add)

    def has_delete_permission(self, request: HttpRequest, obj: Project | None = None) -> bool:
        """Only one that never came into use: tokens and purges stay as a record."""
        if obj is None or obj.name == DEFAULT_PROJECT:
            return False
        contents = (obj.sessions, obj.tokens, obj.uploads, obj.experiments, obj.purges)
        return not any(rows.exists() for rows in contents)


@admin.register(Membership)
class MembershipAdmin(MergingAdmin[Membership]):
    list_display = ["user", "project", "role"]
    list_filter = ["project", "role"]
    list_select_related = ["user", "project"]
    search_fields = ["user__username"]
    ordering = ["project", "user__username"]

    def get_readonly_fields(self, request: HttpRequest, obj: Membership | None = None) -> list[str]:
        return ["project", "user"] if obj else []

    def has_module_permission(self, request: HttpRequest) -> bool:
        """With one project, a user's own page sets their role."""
        return super().has_module_permission(request) and has_several_projects(request)


def member_links(members: QuerySet[Membership], label: str, add_url: str) -> SafeString:
    """A link to each, named by its field `label`, and one to add another."""
    links = [
        link(
            reverse("admin:ctxgc_membership_change", args=[member.id]),
            f"{getattr(member, label)} ({member.role})",
        )
        for member in members.select_related(label)
    ]
    return format_html_join(" · ", "{}", ([each] for each in (*links, link(add_url, "Add…"))))
