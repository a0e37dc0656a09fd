from django.contrib import admin, messages
from django.db.models import JSONField, QuerySet
from django.http import HttpRequest

from ctxgc.admin.base import MergingAdmin
from ctxgc.admin.fields import StorableJSON
from ctxgc.engine.policy import Policy
from ctxgc.llm.failures import ModelFailure
from ctxgc.models import Endpoint, Preset
from ctxgc.summaries.calls import check_endpoint
from ctxgc.summaries.endpoints import spent_today

TEST_SECONDS = 30


@admin.register(Endpoint)
class EndpointAdmin(MergingAdmin[Endpoint]):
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
            except ModelFailure as failure:
                messages.error(request, f"Endpoint {endpoint}: {failure}")


@admin.register(Preset)
class PresetAdmin(MergingAdmin[Preset]):
    formfield_overrides = {JSONField: {"form_class": StorableJSON}}
    list_display = ["name", "parameters"]
    search_fields = ["name"]
