from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import JSONField
from django.http import HttpRequest

from ctxgc.admin.base import MergingAdmin
from ctxgc.admin.fields import StorableJSON
from ctxgc.engine.policy import BUILT_IN_POLICIES
from ctxgc.errors import BadInput
from ctxgc.models import Policy
from ctxgc.sessions.policies import check_settings, save_policy


class PolicyForm(forms.ModelForm[Policy]):
    def clean_settings(self) -> dict[str, Any]:
        settings = self.cleaned_data["settings"] or {}
        if not isinstance(settings, dict):
            raise forms.ValidationError("Give a JSON object.")
        try:
            return check_settings(self.instance, settings)
        except BadInput as error:
            raise forms.ValidationError(str(error)) from None


@admin.register(Policy)
class PolicyAdmin(MergingAdmin[Policy]):
    form = PolicyForm
    formfield_overrides = {JSONField: {"form_class": StorableJSON}}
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
