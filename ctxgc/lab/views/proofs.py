"""An experiment's proofs: the form, the estimate, progress, and the turns that differ."""

from typing import Any

from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST, require_safe
from django_htmx.http import HttpResponseClientRefresh

from ctxgc.errors import Refused
from ctxgc.jobs.heartbeats import worker_is_up
from ctxgc.lab import limits
from ctxgc.lab.files import has_its_files
from ctxgc.lab.proof.actions import (
    cancel_proof,
    find_endpoint,
    offered_endpoints,
    queue_estimate,
    start_proof,
)
from ctxgc.lab.proof.results import (
    REPLIES_ADAPTER,
    count_odd_replies,
    get_proof,
    result_of,
    turns_left_out,
    turns_that_differ,
)
from ctxgc.lab.results import comparison_of, contender_at, get_experiment
from ctxgc.lab.scoring.trials import Method
from ctxgc.models import Experiment, Preset, Proof
from ctxgc.summaries.endpoints import spent_today
from ctxgc.web.formatting import as_sentence
from ctxgc.web.params import ConsoleRequest, int_param, paginate
from ctxgc.web.responses import require_operator

TURNS_PER_PAGE = 20
DEFAULTS = {"turns": "50", "reply_tokens": "1024"}
HEADINGS = ("From the full history", "From the full history, again", "From the payload")


@require_http_methods(["GET", "HEAD", "POST"])
def proofs(request: ConsoleRequest, id: int) -> HttpResponse:
    """List the experiment's proofs, or ask for a new one's estimate."""
    if request.method != "POST":
        return render(request, "lab/proofs.html", _page_values(get_experiment(id), request.GET))
    require_operator(request)
    experiment, form = get_experiment(id), request.POST
    try:
        fields: dict[str, Any] = {n: form.get(n, "").strip() for n in ("model", "preset")}
        fields |= {n: int_param(form, n) or 0 for n in ("contender", "turns", "reply_tokens")}
        proof = queue_estimate(experiment, Proof(endpoint=form.get("endpoint", ""), **fields))
    except Refused as refusal:
        values = _page_values(experiment, form) | {"cause": as_sentence(str(refusal))}
        return render(request, "lab/proofs.html", values, status=400)
    return redirect("proof", id, proof.id)


def _page_values(experiment: Experiment, form: QueryDict) -> dict[str, Any]:
    contenders = comparison_of(experiment).contenders
    listed = experiment.proofs.order_by("-id")
    return {
        "in_lab": True,
        "experiment": experiment,
        "proofs": [(proof, contenders[proof.contender], result_of(proof)) for proof in listed],
        "contenders": [(str(n), c) for n, c in enumerate(contenders) if c.method is Method.POLICY],
        "endpoints": offered_endpoints(),
        "presets": Preset.objects.order_by("name"),
        "files_gone": not has_its_files(experiment),
        "form": DEFAULTS | form.dict(),
        "limits": limits,
    }


@require_safe
def proof(request: ConsoleRequest, id: int, number: int) -> HttpResponse:
    experiment = get_experiment(id)
    proof = get_proof(experiment, number)
    result, polling = result_of(proof), request.htmx.target == "progress"
    values: dict[str, Any] = {
        "in_lab": True,
        "experiment": experiment,
        "proof": proof,
        "contender": contender_at(experiment, proof.contender),
        "result": result,
    }
    if proof.active:
        values["unattended"] = not worker_is_up()
        return render(request, f"lab/proof.html{'#progress' * polling}", values)
    if polling:
        return HttpResponseClientRefresh()
    endpoint = find_endpoint(proof.endpoint)
    if endpoint and endpoint.daily_cap is not None:
        values["cap_left"] = max(0, endpoint.daily_cap - spent_today(endpoint))
    if agreement := result.agreement:
        points = (round(100 * share) for share in (agreement.difference, *agreement.interval))
        values["points"] = [f"{each:+}".replace("-", "−") if each else "0" for each in points]
    page = paginate(request, turns_that_differ(proof), size=TURNS_PER_PAGE)
    values |= {
        "page": page,
        "turns": [
            (each, list(zip(HEADINGS, REPLIES_ADAPTER.validate_python(each.replies), strict=False)))
            for each in page
        ],
        "left_out": turns_left_out(proof),
        "odd_replies": sorted(count_odd_replies(proof).items()),
        "output_tokens": result.calls * proof.reply_tokens,
        "files_gone": not has_its_files(experiment),
    }
    return render(request, "lab/proof.html", values)


@require_POST
def start(request: ConsoleRequest, id: int, number: int) -> HttpResponse:
    user = require_operator(request)
    start_proof(get_proof(get_experiment(id), number), user)
    return redirect("proof", id, number)


@require_POST
def cancel(request: ConsoleRequest, id: int, number: int) -> HttpResponse:
    require_operator(request)
    cancel_proof(get_proof(get_experiment(id), number))
    return redirect("proof", id, number)
