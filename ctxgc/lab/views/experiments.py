"""The lab's main page, and starting, cancelling, deleting and applying an experiment."""

import re
from contextlib import suppress
from typing import Any

from django.contrib import messages
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from ctxgc.accounts.access import authorize, visible
from ctxgc.engine.limits import parse_budget
from ctxgc.errors import Refused
from ctxgc.lab import limits
from ctxgc.lab.comparison import build_comparison
from ctxgc.lab.experiments import (
    apply_contender,
    cancel_experiment,
    delete_experiment,
    queue_experiment,
)
from ctxgc.lab.files import MAX_DAYS_KEPT, has_its_files, kept_file
from ctxgc.lab.results import contender_at, get_experiment, list_experiments, sessions_to_offer
from ctxgc.llm.catalogue import suggested_models
from ctxgc.models import Experiment, Policy, Session
from ctxgc.web.formatting import as_sentence
from ctxgc.web.params import ConsoleRequest, int_param, int_params, paginate, signed_in_user
from ctxgc.web.responses import add_bulk_message, operator_actor, require_operator

DEFAULT_BUDGETS = "8000 16000 32000"
PRESELECTED = 3  # how many policies a new form has ticked


@require_http_methods(["GET", "HEAD", "POST"])
def lab(request: ConsoleRequest) -> HttpResponse:
    """List the experiments or start one. A rejected form is shown again with its values."""
    if request.method != "POST":
        return render(request, "lab/lab.html", _page_values(request, request.GET))
    try:
        return redirect("experiment", _queue_from_form(request).id)
    except Refused as refusal:
        values = _page_values(request, request.POST) | {"cause": as_sentence(str(refusal))}
        return render(request, "lab/lab.html", values, status=400)


def _page_values(request: ConsoleRequest, form: QueryDict) -> dict[str, Any]:
    user, policies = signed_in_user(request), list(Policy.objects.all())
    defaults = [] if request.method == "POST" else [p.name for p in policies[:PRESELECTED]]
    chosen = form.getlist("session")[: 2 * limits.MAX_CONVERSATIONS]
    return {
        "in_lab": True,
        "page": paginate(request, list_experiments(visible(user, Experiment))),
        "sessions": sessions_to_offer(
            Session.objects.filter(project__in=user.operated_projects), chosen
        ),
        "chosen": chosen,
        "policies": policies,
        "chosen_policies": form.getlist("policy") or defaults,
        "budgets": form.get("budgets", DEFAULT_BUDGETS),
        "form": form,
        "models": suggested_models,
        "limits": limits,
        "days_kept": MAX_DAYS_KEPT,
        **_earlier_files(request, form),
    }


def _earlier_files(request: ConsoleRequest, form: QueryDict) -> dict[str, Any]:
    """The files of the experiment that is being run again, if it is still there."""
    with suppress(Refused):
        if id := int_param(form, "again"):
            earlier = authorize(signed_in_user(request), Experiment, id, write=True)
            ticked = int_params(form, "kept") if request.POST else range(len(earlier.files))
            return {"earlier": earlier, "kept": has_its_files(earlier), "ticked": ticked}
    return {}


def _queue_from_form(request: ConsoleRequest) -> Experiment:
    owner, form = require_operator(request), request.POST
    models = (form.get(name, "").strip() for name in ("prices", "summarizer_prices"))
    plan = build_comparison(
        form.getlist("policy"), _parse_budgets(form.get("budgets", "")), *models
    )
    files = [(file.name or "upload", file.chunks()) for file in request.FILES.getlist("file")]
    if kept := sorted(set(int_params(form, "kept"))):
        earlier = authorize(owner, Experiment, int_param(form, "again") or 0, write=True)
        files = [*(kept_file(earlier, index) for index in kept), *files]
    return queue_experiment(owner, plan, form.getlist("session"), files, form.get("project"))


def _parse_budgets(text: str) -> list[int]:
    words = re.split(r"[\s;]+|,(?!\d{3}(?![\dkK]))", text)
    return [parse_budget(word) for word in words if word]


@require_POST
def cancel(request: ConsoleRequest, id: int) -> HttpResponse:
    require_operator(request)
    cancel_experiment(get_experiment(id))
    return redirect("experiment", id)


@require_POST
def delete(request: ConsoleRequest, id: int) -> HttpResponse:
    require_operator(request)
    delete_experiment(get_experiment(id))
    messages.success(request, f"Deleted experiment {id}.")
    return redirect("lab")


@require_POST
def apply(request: ConsoleRequest, id: int) -> HttpResponse:
    actor, experiment = operator_actor(request), get_experiment(id)
    contender = contender_at(experiment, int_param(request.POST, "contender") or 0)
    tally = apply_contender(experiment, contender, actor)
    add_bulk_message(request, tally, f"Applied {contender} to {{}}")
    return redirect("experiment", id)
