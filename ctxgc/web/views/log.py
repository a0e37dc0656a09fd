"""The log of runs (the CwGC log): lists, one run's page, CSV downloads and clearing."""

from typing import Any

from django.contrib import messages
from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from ctxgc.accounts.access import session_scope
from ctxgc.engine.values import Reason
from ctxgc.models import Session
from ctxgc.sessions.facts import find_source_part, get_fact, lost_facts, restore_fact
from ctxgc.sessions.log import (
    IS_ROUTINE,
    RunFilter,
    Within,
    clear_log,
    clear_logs,
    fate_counts,
    get_run,
    list_clearings,
    matching_records,
    matching_runs,
    newest_run_id,
    records_of,
    shown_runs,
)
from ctxgc.sessions.lookups import get_session
from ctxgc.sessions.payload import next_payload
from ctxgc.web import filters, formatting
from ctxgc.web.csv_export import csv_response
from ctxgc.web.params import ConsoleRequest, paginate, signed_in_user
from ctxgc.web.pin_check import check_pins_fit
from ctxgc.web.responses import notice_with_outcome, operator_actor, respond_with_notice
from ctxgc.web.session_layout import render_session_page

MAX_CLEARINGS_SHOWN = 3
RUN_COLUMNS = {
    "time": "time",
    "session": "session",
    "title": "session_title",
    "run": "number",
    **{name: name for name in ("kind", "trigger", "actor", "actor_kind", "note")},
    **{name: name for name in ("tokens_before", "tokens_after", "budget")},
    **{name: name for name in ("messages_before", "messages_after", "facts_lost", "duration_ms")},
    **{name: name for name in ("input_tokens", "output_tokens", "cost")},
    "records": "record_count",
    "undone_by": "undone_in",
    "cleared_by": "clearing__actor",
    "settings_changed": "settings_changed",
}
RECORD_COLUMNS = {
    "time": "run__time",
    "session": "run__session",
    "run": "run__number",
    "actor": "run__actor",
    "message": "part__message__number",
    "part": "part__number",
    "kind": "part__kind",
    "hint": "part__hint",
    "state_before": "state",
    "state": "new_state",
    "fate_before": "fate",
    "fate": "new_fate",
    "reason": "new_reason",
    "tokens_reclaimed": "reclaimed",
}


@require_safe
def log(request: HttpRequest) -> HttpResponse:
    return render(request, "log/all.html", _list_values(request, None))


@require_safe
def session_log(request: HttpRequest, id: str) -> HttpResponse:
    context = next_payload(id)
    values = {"tab": "log", **_list_values(request, context.session)}
    return render_session_page(request, "log/session.html", context, values)


@require_safe
def runs_csv(request: HttpRequest, id: str | None = None) -> StreamingHttpResponse:
    runs = shown_runs(_within(request, id), filters.run_filter(request.GET))
    return csv_response(f"{id or 'ctxgc'}-runs.csv", runs, RUN_COLUMNS)


@require_safe
def records_csv(request: HttpRequest, id: str | None = None) -> StreamingHttpResponse:
    records = matching_records(_within(request, id), filters.run_filter(request.GET))
    return csv_response(f"{id or 'ctxgc'}-records.csv", records, RECORD_COLUMNS)


@require_POST
def clear(request: ConsoleRequest, id: str | None = None) -> HttpResponse:
    """The URL carries the page's filters, so only the runs that were shown are cleared."""
    actor, chosen = operator_actor(request), filters.run_filter(request.GET)
    if id:
        clearing = clear_log(id, actor, chosen)
    else:
        clearing = clear_logs(signed_in_user(request).operated_projects, actor, chosen)
    cleared = (
        f"Cleared {formatting.cleared(clearing)}." if clearing.run_count else "Nothing to clear."
    )
    messages.success(request, cleared)
    return redirect("session-log", id) if id else redirect("log")


@require_safe
def run(request: HttpRequest, id: str, number: int) -> HttpResponse:
    context = next_payload(id)
    run = get_run(context.session, number)
    values = {
        "tab": "log",
        "run": run,
        "outcome": formatting.describe_outcome(run, fate_counts(run)),
        "run_concessions": formatting.concession_texts(run),
    }
    if not run.clearing:
        page = paginate(request, records_of(run), run.records.count())
        facts = lost_facts(run, context)
        holders = context.session.parts.filter(number__in={fact.part for fact in facts})
        replaced = holders.filter(reason=Reason.REPLACED).values_list("number", flat=True)
        values |= {"page": page, "facts": facts, "replaced": set(replaced)}
    return render_session_page(request, "log/run.html", context, values)


@require_POST
def restore(request: ConsoleRequest, id: str, number: int) -> HttpResponse:
    actor = operator_actor(request)
    fact = get_fact(get_run(get_session(id), number), request.POST.get("fact", ""))
    check_pins_fit(request, {id: {"part_ids": [find_source_part(fact)]}})
    part, run = restore_fact(fact, actor)
    pinned = f"Pinned part {part}, which has {fact.name}."
    notice = notice_with_outcome(pinned, run) if run else f"Part {part} is pinned already."
    return respond_with_notice(request, notice, reverse("run", args=[id, number]), run)


def _within(request: HttpRequest, id: str | None) -> Within:
    return get_session(id) if id else session_scope(signed_in_user(request))


def _list_values(request: HttpRequest, session: Session | None) -> dict[str, Any]:
    chosen = filters.run_filter(request.GET)
    filtered = chosen != RunFilter(cleared=chosen.cleared)
    left_out = Q(pk__in=[]) if filtered else IS_ROUTINE
    within = session or _within(request, None)
    counts = matching_runs(within, chosen).aggregate(
        all=Count("id"), routine=Count("id", filter=left_out)
    )
    shown = shown_runs(within, chosen).exclude(left_out)
    return {
        "through": newest_run_id(),
        "page": paginate(request, shown, counts["all"] - counts["routine"]),
        "routine": counts["routine"],
        "chosen": chosen,
        "filtered": filtered,
        "clearings": list_clearings(within)[:MAX_CLEARINGS_SHOWN],
        "kinds": filters.KIND_CHOICES,
        "triggers": filters.TRIGGER_CHOICES,
        "log_url": reverse("session-log", args=[session.id]) if session else reverse("log"),
    }
