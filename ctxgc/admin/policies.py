from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from ctxgc.admin.base import MergingAdmin
from ctxgc.engine.policy import BUILT_IN_POLICIES
from ctxgc.models import Policy
from ctxgc.sessions.policies import save_policy
from ctxgc.web.setting_fields import SETTING_GROUPS
from ctxgc.web.settings_form import PolicyForm

FIELD_GROUPS = [(None, ["name", "description"]), *SETTING_GROUPS.items()]


class AdminPolicyForm(PolicyForm):
    blank_label = "Default: {}"  # the console has it beside the field


@admin.register(Policy)
class PolicyAdmin(MergingAdmin[Policy]):
    form = AdminPolicyForm
    fieldsets = [(group, {"fields": list(names)}) for group, names in FIELD_GROUPS]
    list_display = ["name", "description"]
    search_fields = ["name", "description"]

    def get_readonly_fields(self, request: HttpRequest, obj: Policy | None = None) -> list[str]:
        return ["name"] if obj else []

    def has_delete_permission(self, request: HttpRequest, obj: Policy | None = None) -> bool:
        """Built-in policies can't be deleted: new sessions and policy files depend on them."""
        return not (obj and obj.name in BUILT_IN_POLICIES) and super().has_delete_permission(
            request, obj
        )

    def save_model(self, request: HttpRequest, obj: Policy, form: Any, change: bool) -> None:
        obj.pk = save_policy(obj.name, obj.settings, obj.description).pk
