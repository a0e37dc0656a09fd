"""The filters above the lists. Each is all in its page's address."""

from typing import Any

from django import forms
from django.http import QueryDict

from ctxgc.engine.triggers import Trigger
from ctxgc.models import Run
from ctxgc.queries.attention import OF_SESSIONS
from ctxgc.queries.log import RunFilter
from ctxgc.queries.sessions import ANY_PROBLEM, ORDERS, SessionFilter
from ctxgc.web.request import cleaned
from ctxgc.web.wording import TRIGGERS

HEALTHS = [(ANY_PROBLEM, "Needs attention"), *((p.value, p.label) for p in OF_SESSIONS)]
KINDS = Run.Kind.choices
TRIGGER_CHOICES = [(trigger.value, TRIGGERS[trigger]) for trigger in Trigger]


def _text() -> forms.CharField:
    return forms.CharField(max_length=200)


class _Sessions(forms.Form):
    q, tag, policy = _text(), _text(), _text()
    health = forms.ChoiceField(choices=HEALTHS)
    archived = forms.BooleanField()
    sort = forms.ChoiceField(choices=[(way + name, name) for name in ORDERS for way in ("", "-")])


class _Runs(forms.Form):
    kind = forms.ChoiceField(choices=KINDS)
    trigger = forms.ChoiceField(choices=TRIGGER_CHOICES)
    actor, session, fact = _text(), _text(), _text()
    since, until = forms.DateField(), forms.DateField()
    cleared = forms.BooleanField()
    through = forms.IntegerField(min_value=0, max_value=2**63 - 1)


def session_filter(values: QueryDict) -> SessionFilter:
    return SessionFilter(**_read(_Sessions(values)))


def run_filter(values: QueryDict) -> RunFilter:
    return RunFilter(**_read(_Runs(values)))


def _read(form: forms.Form) -> dict[str, Any]:
    for field in form.fields.values():
        field.required = False
    return cleaned(form, 'the filter "{}"')
