"""Collect, preview a collection, undo, and set the budget."""

from collections import Counter

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from ctxgc.engine.limits import validate_budget
from ctxgc.engine.values import Fate
from ctxgc.errors import BadInput, Refused
from ctxgc.sessions.collect import MovedOn, collect, collection_after
from ctxgc.sessions.collect import plan_collection as preview_of
from ctxgc.sessions.log import undo_refusal
from ctxgc.sessions.long_writes import locked
from ctxgc.sessions.lookups import get_session
from ctxgc.sessions.payload import next_payload
from ctxgc.sessions.setup import Setup, configure, lift_ceiling
from ctxgc.sessions.undo import undo
from ctxgc.web import token_bars
from ctxgc.web.formatting import NOTHING_TO_COLLECT, as_sentence, settings_sentence
from ctxgc.web.forms import check_not_stale
from ctxgc.web.params import ConsoleRequest, int_param, paginate
from ctxgc.web.responses import (
    notice_with_outcome,
    operator_actor,
    referer_url,
    respond_with_notice,
    respond_with_outcome,
)
from ctxgc.web.session_layout import render_session_page


@require_POST
def collect_now(request: ConsoleRequest, id: str) -> HttpResponse:
    run = collect(id, operator_actor(request))
    notice = notice_with_outcome("Collected.", run) if run else NOTHING_TO_COLLECT
    return respond_with_notice(request, notice, referer_url(request, id), run)


@require_POST
def undo_run(request: ConsoleRequest, id: str) -> HttpResponse:
    """The form names the run to undo, so that a newer one is never undone by accident."""
    if refusal := undo_refusal(get_session(id)):
        raise Refused(refusal)
    run = undo(id, operator_actor(request), expected=int_param(request.POST, "run"))
    done = f"Undid run {run.undoes.number}." if run.undoes else "Undone."
    done = " ".join(filter(None, (done, settings_sentence(run), as_sentence(run.note))))
    return respond_with_outcome(request, done, referer_url(request, id), run)


@require_POST
def budget(request: ConsoleRequest, id: str) -> HttpResponse:
    actor = operator_actor(request)
    tokens = validate_budget(int_param(request.POST, "budget") or 0)
    with locked(id) as session:
        check_not_stale(request.POST, "budget", session.budget)
        run = configure(id, Setup(budget=tokens), actor)
    done = f"The budget is now {tokens:,} tokens."
    return respond_with_outcome(request, done, referer_url(request, id), run)


@require_POST
def lift_limit(request: ConsoleRequest, id: str) -> HttpResponse:
    run = lift_ceiling(id, operator_actor(request))
    done = "Lifted the limit. Another overflow error will set it again."
    return respond_with_outcome(request, done, referer_url(request, id), run)


@require_safe
def preview(request: HttpRequest, id: str) -> HttpResponse:
    """`?budget=` previews another budget, and `?fate=` lists only the changes to that fate."""
    budget, fate = _read_budget(request.GET), request.GET.get("fate")
    plan, version = preview_of(id, budget)
    context = next_payload(id)
    counts = Counter(change.after.fate for change in plan.changes)
    changes = [change for change in plan.changes if not fate or change.after.fate == fate]
    limit = plan.heap.limits.budget
    scale = max(limit, plan.before.tokens, plan.after.tokens)
    values = {
        "tab": "preview",
        "plan": plan,
        "version": version,
        "budget": budget if budget != context.heap.limits.budget else None,
        "moved_on": int_param(request.GET, "refused") == version,
        "sizes": [
            ("Now", token_bars.payload_bar(plan.before, scale)),
            ("After", token_bars.payload_bar(plan.after, scale)),
        ],
        "reclaimed": plan.before.tokens - plan.after.tokens,
        "fate": fate,
        "counts": [(each, counts[each]) for each in reversed(Fate) if counts[each]],
        "summary_enters": plan.heap.notes.summary.version != context.heap.notes.summary.version,
        "page": paginate(request, changes),
    }
    return render_session_page(request, "session/preview.html", context, values)


@require_POST
def apply(request: ConsoleRequest, id: str) -> HttpResponse:
    actor, budget = operator_actor(request), _read_budget(request.POST)
    if (version := int_param(request.POST, "version")) is None:
        raise BadInput("name the version of the session that was previewed")
    try:
        run = collect(id, actor, budget=budget, previewed=version)
    except MovedOn as error:
        # The form may have been sent twice.
        session, runs = get_session(id), int_param(request.POST, "runs")
        run = None if runs is None else collection_after(session, runs, actor)
        if run is None or budget not in (None, session.budget):
            query = f"refused={error.version}{f'&budget={budget}' if budget else ''}"
            return redirect(f"{reverse('preview', args=[id])}?{query}")
    done = f"The budget is now {budget:,} tokens." if budget else "There was nothing to collect."
    if run is None or run.event:
        return respond_with_notice(request, done, reverse("preview", args=[id]))
    return respond_with_outcome(request, "Applied.", reverse("run", args=[id, run.number]), run)


def _read_budget(values: QueryDict) -> int | None:
    return None if (budget := int_param(values, "budget")) is None else validate_budget(budget)
