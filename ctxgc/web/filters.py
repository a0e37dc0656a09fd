"""Parses the filters of the session list and the log from the query string."""

from typing import Any

from django import forms
from django.http import QueryDict

from ctxgc.engine.triggers import Trigger
from ctxgc.models import Run
from ctxgc.ops.alerts import SESSION_PROBLEMS
from ctxgc.ops.overview import ANY_PROBLEM, SORT_ORDERS, SessionFilter
from ctxgc.sessions.log import RunFilter
from ctxgc.web.formatting import TRIGGER_LABELS
from ctxgc.web.params import cleaned_data_or_raise

HEALTH_CHOICES = [(ANY_PROBLEM, "Needs attention"), *((p.value, p.label) for p in SESSION_PROBLEMS)]
KIND_CHOICES = Run.Kind.choices
TRIGGER_CHOICES = [(trigger.value, TRIGGER_LABELS[trigger]) for trigger in Trigger]


def _text_field() -> forms.CharField:
    return forms.CharField(max_length=200)


class _SessionFilterForm(forms.Form):
    q, tag, policy = _text_field(), _text_field(), _text_field()
    project, token, model = _text_field(), _text_field(), _text_field()
    parent = _text_field()
    health = forms.ChoiceField(choices=HEALTH_CHOICES)
    archived = forms.BooleanField()
    sort = forms.ChoiceField(
        choices=[(way + name, name) for name in SORT_ORDERS for way in ("", "-")]
    )


class _RunFilterForm(forms.Form):
    kind = forms.ChoiceField(choices=KIND_CHOICES)
    trigger = forms.ChoiceField(choices=TRIGGER_CHOICES)
    actor, session, fact = _text_field(), _text_field(), _text_field()
    since, until = forms.DateField(), forms.DateField()
    cleared = forms.BooleanField()
    through = forms.IntegerField(min_value=0, max_value=2**63 - 1)


def session_filter(values: QueryDict) -> SessionFilter:
    return SessionFilter(**_clean_optional(_SessionFilterForm(values)))


def run_filter(values: QueryDict) -> RunFilter:
    return RunFilter(**_clean_optional(_RunFilterForm(values)))


def _clean_optional(form: forms.Form) -> dict[str, Any]:
    for field in form.fields.values():
        field.required = False
    return cleaned_data_or_raise(form, 'the filter "{}"')
