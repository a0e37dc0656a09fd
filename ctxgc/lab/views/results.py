"""An experiment's page: its progress, and then what it found."""

from itertools import groupby
from typing import Any
from urllib.parse import urlencode

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe
from django_htmx.http import HttpResponseClientRefresh

from ctxgc.errors import NotFound
from ctxgc.formats.jsontext import dumps
from ctxgc.jobs.heartbeats import worker_is_up
from ctxgc.lab.report import render_report
from ctxgc.lab.results import (
    SubjectResult,
    get_experiment,
    outcomes_of,
    overall_verdict,
    subject_results,
)
from ctxgc.lab.scoring.trials import Method
from ctxgc.lab.scoring.verdict import WINNER_RULE
from ctxgc.lab.views import plots
from ctxgc.lab.views.rows import ResultRow, result_rows
from ctxgc.models import Experiment
from ctxgc.web.params import ConsoleRequest, int_param


@require_safe
def experiment(request: ConsoleRequest, id: int) -> HttpResponse:
    experiment = get_experiment(id)
    values: dict[str, Any] = {"experiment": experiment, "in_lab": True, "again": _query(experiment)}
    polling = request.htmx.target == "progress"
    if experiment.active:
        values |= {"unattended": not worker_is_up(), "done": experiment.subjects.count()}
        return render(request, f"lab/experiment.html{'#progress' * polling}", values)
    if polling:
        return HttpResponseClientRefresh()
    if findings := subject_results(experiment):
        values |= _results(request, experiment, findings)
    fragment = "#growth" if findings and request.htmx.target == "growth" else ""
    return render(request, f"lab/experiment.html{fragment}", values)


@require_safe
def results_json(request: ConsoleRequest, id: int) -> HttpResponse:
    experiment = get_experiment(id)
    if not (findings := subject_results(experiment)):
        raise NotFound("the experiment has no results")
    conversations = ((f.title, f.subject.session_id or "", f.verdict.scores) for f in findings)
    report = render_report(overall_verdict(findings), experiment.notes, conversations)
    return HttpResponse(dumps(report, indent=2), content_type="application/json")


def _query(experiment: Experiment) -> str:
    """The query string for "run again", which fills in the form with the same choices."""
    fields = {
        "session": experiment.sessions,
        "policy": list(experiment.policies),
        "budgets": " ".join(map(str, experiment.budgets)),
        "prices": experiment.prices,
        "summarizer_prices": experiment.summarizer_prices,
        **({"again": experiment.id, "project": experiment.project_id} if experiment.files else {}),
    }
    return urlencode(fields, doseq=True)


def _results(
    request: ConsoleRequest, experiment: Experiment, findings: list[SubjectResult]
) -> dict[str, Any]:
    verdict = overall_verdict(findings)
    rows = result_rows(verdict)
    winner = next((row for row in rows if row.wins), None)
    lead = winner or next(row for row in rows if row.contender.method is Method.POLICY)
    groups = groupby(rows, lambda row: (row.contender.method is Method.NONE, row.contender.budget))
    return {
        "verdict": verdict,
        "rule": WINNER_RULE,
        "groups": [list(group) for _, group in groups],
        "legend": {row.series: row for row in rows}.values(),
        "winner": winner,
        "lead": lead,
        "frontier": plots.frontier(rows),
        "findings": [(finding, result_rows(finding.verdict)[lead.place]) for finding in findings],
        "session_count": sum(bool(finding.subject.session_id) for finding in findings),
        **_growth_values(request, experiment, findings, rows, lead),
    }


def _growth_values(
    request: ConsoleRequest,
    experiment: Experiment,
    findings: list[SubjectResult],
    rows: list[ResultRow],
    lead: ResultRow,
) -> dict[str, Any]:
    """The size chart for one conversation and budget: by default the longest, and the winner's."""
    wanted, budget = int_param(request.GET, "conversation"), int_param(request.GET, "budget")
    shown = max(findings, key=lambda f: (f.subject.number == wanted, f.verdict.everything.turns))
    budget = budget if budget in experiment.budgets else lead.contender.budget
    drawn = [r for r in rows if r.contender.budget == budget or r.contender.method is Method.NONE]
    subject = shown.subject
    outcomes = outcomes_of(subject, [row.place for row in drawn])
    growth = plots.growth(drawn, outcomes, budget or subject.budget, subject.window)
    return {"shown": shown, "budget": budget, "growth": growth}
