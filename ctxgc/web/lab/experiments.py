"""The lab's main page, and starting, cancelling, deleting and applying an experiment."""

import re
from typing import Any

from django.contrib import messages
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from ctxgc.actions.lab.experiments import (
    apply_contender,
    cancel_experiment,
    delete_experiment,
    queue_experiment,
)
from ctxgc.engine.limits import read_budget
from ctxgc.errors import Refused
from ctxgc.llm.catalogue import priced_models
from ctxgc.models import Experiment, Policy
from ctxgc.queries.lab import limits
from ctxgc.queries.lab.comparison import comparison
from ctxgc.queries.lab.results import contender_at, experiments, get_experiment, sessions_to_offer
from ctxgc.web.answers import announce, operating_user, operator
from ctxgc.web.request import Request, number, page_of
from ctxgc.web.wording import sentence

DEFAULT_BUDGETS = "8000 16000 32000"
PRESELECTED = 3  # how many policies a new form has ticked


@require_http_methods(["GET", "HEAD", "POST"])
def lab(request: Request) -> HttpResponse:
    """List the experiments or start one. A rejected form is shown again with its values."""
    if request.method != "POST":
        return render(request, "lab/lab.html", _page_values(request, request.GET))
    try:
        return redirect("experiment", _queue_from_form(request).id)
    except Refused as refusal:
        values = _page_values(request, request.POST) | {"cause": sentence(str(refusal))}
        return render(request, "lab/lab.html", values, status=400)


def _page_values(request: Request, form: QueryDict) -> dict[str, Any]:
    policies = list(Policy.objects.all())
    defaults = [] if request.method == "POST" else [p.name for p in policies[:PRESELECTED]]
    chosen = form.getlist("session")[: 2 * limits.MOST_CONVERSATIONS]
    return {
        "in_lab": True,
        "page": page_of(request, experiments()),
        "sessions": sessions_to_offer(chosen),
        "chosen": chosen,
        "policies": policies,
        "chosen_policies": form.getlist("policy") or defaults,
        "budgets": form.get("budgets", DEFAULT_BUDGETS),
        "form": form,
        "models": priced_models,
        "limits": limits,
    }


def _queue_from_form(request: Request) -> Experiment:
    owner, form = operating_user(request), request.POST
    models = (form.get(name, "").strip() for name in ("prices", "summarizer_prices"))
    plan = comparison(form.getlist("policy"), _parse_budgets(form.get("budgets", "")), *models)
    files = [(file.name or "upload", file.chunks()) for file in request.FILES.getlist("file")]
    return queue_experiment(owner, plan, form.getlist("session"), files)


def _parse_budgets(text: str) -> list[int]:
    words = re.split(r"[\s;]+|,(?!\d{3}(?![\dkK]))", text)
    return [read_budget(word) for word in words if word]


@require_POST
def cancel(request: Request, id: int) -> HttpResponse:
    operating_user(request)
    cancel_experiment(get_experiment(id))
    return redirect("experiment", id)


@require_POST
def delete(request: Request, id: int) -> HttpResponse:
    operating_user(request)
    delete_experiment(get_experiment(id))
    messages.success(request, f"Deleted experiment {id}.")
    return redirect("lab")


@require_POST
def apply(request: Request, id: int) -> HttpResponse:
    actor, experiment = operator(request), get_experiment(id)
    contender = contender_at(experiment, number(request.POST, "contender") or 0)
    tally = apply_contender(experiment, contender, actor)
    announce(request, tally, f"Applied {contender} to {{}}")
    return redirect("experiment", id)
