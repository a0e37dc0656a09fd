from functools import partial
from typing import Any

from django.contrib import admin, messages
from django.db import transaction
from django.db.models import JSONField, QuerySet
from django.http import HttpRequest

from ctxgc import models
from ctxgc.admin.base import MergingAdmin, Row
from ctxgc.admin.fields import StorableJSON
from ctxgc.engine.policy import Policy
from ctxgc.llm.failures import ModelFailure
from ctxgc.models import Endpoint, Preset
from ctxgc.summaries.calls import check_endpoint
from ctxgc.summaries.endpoints import spent_today
from ctxgc.summaries.recovery import retry_summaries_using

TEST_SECONDS = 30
MAX_USERS_SHOWN = 20


class NamedByPoliciesAdmin(MergingAdmin[Row]):
    """Policies and sessions refer to these rows by name, so one in use keeps its name and stays."""

    def users_of(self, row: Any) -> list[str]:
        setting = self.opts.model_name
        policies = models.Policy.objects.filter(**{f"settings__{setting}": row.name})
        sessions = models.Session.objects.filter(**{f"overrides__{setting}": row.name})
        return [
            *(f"Policy {policy}" for policy in policies),
            *(f"Session {id}" for id in sessions.values_list("id", flat=True)[:MAX_USERS_SHOWN]),
        ]

    @admin.display(description="In use by")
    def in_use_by(self, row: Row) -> str:
        return f"{', '.join(self.users_of(row))}. So it can’t be renamed or deleted."

    def get_readonly_fields(self, request: HttpRequest, obj: Row | None = None) -> list[str]:
        return ["name", "in_use_by"] if obj and self.users_of(obj) else []

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        *others, protected = super().get_deleted_objects(objs, request)
        return *others, [*protected, *(user for row in objs for user in self.users_of(row))]

    def save_model(self, request: HttpRequest, obj: Row, form: Any, change: bool) -> None:
        """A change may mend the summaries that were failing with it."""
        super().save_model(request, obj, form, change)
        if form.has_changed():
            setting = str(self.opts.model_name)
            transaction.on_commit(partial(retry_summaries_using, setting, str(obj)))


@admin.register(Endpoint)
class EndpointAdmin(NamedByPoliciesAdmin[Endpoint]):
    list_display = ["name", "url", "model", "daily_cap", "spent"]
    search_fields = ["name", "url", "model"]
    actions = ["test"]

    @admin.display(description="Spent today")
    def spent(self, endpoint: Endpoint) -> str:
        return f"${spent_today(endpoint):.4f}"

    @admin.action(description="Test this endpoint", permissions=["change"])
    def test(self, request: HttpRequest, endpoints: QuerySet[Endpoint]) -> None:
        for endpoint in endpoints:
            try:
                outcome = check_endpoint(endpoint, Policy(timeout=TEST_SECONDS))
                messages.success(request, f"Endpoint {endpoint}: {outcome}")
                retry_summaries_using("endpoint", endpoint.name)
            except ModelFailure as failure:
                messages.error(request, f"Endpoint {endpoint}: {failure}")


@admin.register(Preset)
class PresetAdmin(NamedByPoliciesAdmin[Preset]):
    formfield_overrides = {JSONField: {"form_class": StorableJSON}}
    list_display = ["name", "parameters"]
    search_fields = ["name"]
