"""Editing and copying a policy."""

from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from ctxgc.accounts.access import check_may_change_policy, may_change_policy
from ctxgc.errors import NotFound
from ctxgc.models import Policy
from ctxgc.ops.overview import policy_names
from ctxgc.sessions.policies import save_policy
from ctxgc.web.forms import MergingForm
from ctxgc.web.params import ConsoleRequest, signed_in_user
from ctxgc.web.responses import require_operator, respond_with_notice
from ctxgc.web.settings_form import PolicyForm


class EditForm(MergingForm, PolicyForm):
    pass


@require_http_methods(["GET", "HEAD", "POST"])
def policy(request: ConsoleRequest, name: str) -> HttpResponse:
    if request.method != "POST":
        return _page(request, EditForm(instance=(stored := _get(request, name))), stored)
    user = require_operator(request)
    with transaction.atomic():
        stored = _get(request, name, lock=True)
        check_may_change_policy(user, stored)
        if (form := EditForm(request.POST, instance=stored)).is_valid():
            return _save(request, form)
    return _page(request, form, stored)


@require_http_methods(["GET", "HEAD", "POST"])
def copy(request: ConsoleRequest, name: str) -> HttpResponse:
    require_operator(request)
    source = _get(request, name)
    form = PolicyForm(request.POST or None, instance=Policy(settings=source.settings))
    return _save(request, form) if form.is_valid() else _page(request, form, source)


def _get(request: ConsoleRequest, name: str, *, lock: bool = False) -> Policy:
    policies = Policy.objects.select_for_update(no_key=True) if lock else Policy.objects
    if signed_in_user(request).roles and (found := policies.filter(name=name).first()):
        return found
    raise NotFound(f"no policy is named {name}")


def _save(request: ConsoleRequest, form: PolicyForm) -> HttpResponse:
    saved = save_policy(form.instance.name, form.instance.settings, form.instance.description)
    page = reverse("policy", args=[saved.name])
    return respond_with_notice(request, f"Saved the policy {saved.name}.", page)


def _page(request: ConsoleRequest, form: PolicyForm, stored: Policy) -> HttpResponse:
    copying = not form.instance.pk
    values = {
        "form": form,
        "policy": stored,
        "names": policy_names(),
        "copying": copying,
        "may_edit": copying or may_change_policy(signed_in_user(request), stored),
    }
    return render(request, "policy.html", values, status=400 if form.errors else 200)
