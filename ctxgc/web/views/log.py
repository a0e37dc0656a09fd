"""The CwGC log."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from ctxgc.queries.payload import next_payload
from ctxgc.queries.runs import get_run, logged_runs, moves_of, records_of
from ctxgc.web import wording
from ctxgc.web.frame import render_framed
from ctxgc.web.request import page_of


@require_safe
def log(request: HttpRequest) -> HttpResponse:
    return render(request, "log/all.html", {"page": page_of(request, logged_runs())})


@require_safe
def session_log(request: HttpRequest, id: str) -> HttpResponse:
    context = next_payload(id)
    values = {"tab": "log", "page": page_of(request, logged_runs(context.session))}
    return render_framed(request, "log/session.html", context, values)


@require_safe
def run(request: HttpRequest, id: str, number: int) -> HttpResponse:
    context = next_payload(id)
    run = get_run(context.session, number)
    values = {
        "tab": "log",
        "run": run,
        "outcome": wording.outcome(run, moves_of(run)),
        "run_concessions": wording.concessions(run),
        "page": page_of(request, records_of(run)),
    }
    return render_framed(request, "log/run.html", context, values)
