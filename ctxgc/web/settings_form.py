"""The forms for a policy, and for a session's settings and overrides."""

from collections.abc import Iterator
from typing import Any

from django import forms
from django.http import QueryDict

from ctxgc import models
from ctxgc.engine.policy import MAX_TOKEN_SETTING, Policy
from ctxgc.errors import BadInput
from ctxgc.ops.overview import policy_names
from ctxgc.sessions.policies import check_settings
from ctxgc.sessions.setup import Setup, parse_tags
from ctxgc.web.formatting import as_sentence
from ctxgc.web.forms import MergingForm, TagsField
from ctxgc.web.setting_fields import SettingFields, SettingRow, setting_texts
from ctxgc.web.transcript.markup import visible


class SettingsForm(MergingForm, SettingFields):
    title = forms.CharField(required=False)
    tags = TagsField(required=False, help_text="With commas between")
    policy = forms.ChoiceField(
        choices=lambda: [(name, name) for name in policy_names()],
        help_text="Overrides below stay when it changes",
    )
    model = forms.CharField(
        required=False, help_text="Decides the window and how tokens are counted"
    )
    budget = forms.IntegerField(
        required=False,
        min_value=1,
        max_value=MAX_TOKEN_SETTING,
        help_text="In tokens. Blank is the window less the reply’s reserve",
    )

    def __init__(self, session: models.Session, data: QueryDict | None = None) -> None:
        initial = {
            "title": visible(" ".join(session.title.split())),
            "tags": session.tags,
            "policy": session.policy.name,
            "model": visible(session.model),
            "budget": session.budget,
            **setting_texts(session.overrides),
        }
        self.session = session
        self.policies = {policy.name: policy.settings for policy in models.Policy.objects.all()}
        self.own_settings, self.blank_label = session.overrides, "As the policy"
        super().__init__(data, initial=initial)

    def groups(self) -> Iterator[tuple[str, list[SettingRow], int]]:
        return self.grouped_rows(self.policies.get(self["policy"].value(), {}))

    def clean_tags(self) -> list[str] | None:
        try:
            return parse_tags(self["tags"].value()) if "tags" in self.changed_data else None
        except BadInput as error:
            raise forms.ValidationError(as_sentence(str(error))) from None

    def clean(self) -> None:
        super().clean()
        policy_settings = self.policies.get(self.cleaned_data.get("policy", ""), {})
        self.overrides = self.changed_settings(policy_settings)

    def setup(self) -> Setup:
        """Only what was changed on the form."""
        values: dict[str, Any] = self.cleaned_data | {"budget": self.cleaned_data["budget"] or 0}
        changed = {n: values[n] for n in self.changed_data if n not in Policy.model_fields}
        if self.overrides != self.session.overrides:
            changed["overrides"] = self.overrides
        return Setup(**changed)


class PolicyForm(SettingFields, forms.ModelForm[models.Policy]):
    """For the console and the admin. It does not save: pass its `instance` to `save_policy`."""

    blank_label = "The default"

    class Meta:
        model = models.Policy
        fields = ["name", "description"]

    def __init__(self, *args: Any, instance: models.Policy | None = None, **options: Any) -> None:
        self.own_settings = instance.settings if instance else {}
        # The default lists are filled in, so that a name can be added to them.
        lists = {name: v for name, v in Policy().model_dump().items() if v and isinstance(v, list)}
        options["initial"] = setting_texts(lists | self.own_settings) | options.get("initial", {})
        super().__init__(*args, instance=instance, **options)
        if self.instance.pk and "name" in self.fields:
            del self.fields["name"]  # programs and files refer to a policy by its name

    def groups(self) -> Iterator[tuple[str, list[SettingRow], int]]:
        return self.grouped_rows({})

    def clean(self) -> dict[str, Any] | None:
        cleaned = super().clean()
        settings = self.changed_settings({})
        try:
            if not self.errors:
                self.instance.settings = check_settings(self.instance, settings)
        except BadInput as error:
            raise forms.ValidationError(as_sentence(str(error))) from None
        return cleaned
