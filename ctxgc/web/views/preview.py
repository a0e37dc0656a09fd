"""Preview a collection, and apply exactly what was previewed."""

from collections import Counter

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from ctxgc.actions.collect import MovedOn, collect
from ctxgc.engine.limits import checked_budget
from ctxgc.engine.values import Fate
from ctxgc.errors import BadInput
from ctxgc.queries.payload import next_payload
from ctxgc.queries.preview import preview as preview_of
from ctxgc.web import meters
from ctxgc.web.answers import answer, operator, report
from ctxgc.web.frame import render_framed
from ctxgc.web.request import Request, number, page_of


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
        "moved_on": number(request.GET, "refused") == version,
        "sizes": [
            ("Now", meters.shares(plan.before, scale)),
            ("After", meters.shares(plan.after, scale)),
        ],
        "reclaimed": plan.before.tokens - plan.after.tokens,
        "fate": fate,
        "counts": [(each, counts[each]) for each in reversed(Fate) if counts[each]],
        "summary_enters": plan.heap.notes.summary.version != context.heap.notes.summary.version,
        "page": page_of(request, changes),
    }
    return render_framed(request, "session/preview.html", context, values)


@require_POST
def apply(request: Request, id: str) -> HttpResponse:
    actor, budget = operator(request), _read_budget(request.POST)
    if (version := number(request.POST, "version")) is None:
        raise BadInput("name the version of the session that was previewed")
    try:
        run = collect(id, actor, budget=budget, previewed=version)
    except MovedOn as error:
        query = f"refused={error.version}{f'&budget={budget}' if budget else ''}"
        return redirect(f"{reverse('preview', args=[id])}?{query}")
    done = f"The budget is now {budget:,} tokens." if budget else "There was nothing to collect."
    if run is None or run.event:
        return answer(request, done, reverse("preview", args=[id]))
    return answer(request, report("Applied.", run), reverse("run", args=[id, run.number]))


def _read_budget(values: QueryDict) -> int | None:
    return None if (budget := number(values, "budget")) is None else checked_budget(budget)
