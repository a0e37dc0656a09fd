"""Preview a collection, and apply exactly what was previewed."""

from collections import Counter

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from ctxgc.actions.collect import MovedOn, collect
from ctxgc.engine.limits import validate_budget
from ctxgc.engine.values import Fate
from ctxgc.errors import BadInput
from ctxgc.queries.payload import next_payload
from ctxgc.queries.preview import plan_collection as preview_of
from ctxgc.web import meters
from ctxgc.web.answers import notice_with_outcome, operator_actor, respond_with_notice
from ctxgc.web.frame import render_session_page
from ctxgc.web.request import ConsoleRequest, int_param, paginate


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
            ("Now", meters.payload_bar(plan.before, scale)),
            ("After", meters.payload_bar(plan.after, scale)),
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
        query = f"refused={error.version}{f'&budget={budget}' if budget else ''}"
        return redirect(f"{reverse('preview', args=[id])}?{query}")
    done = f"The budget is now {budget:,} tokens." if budget else "There was nothing to collect."
    if run is None or run.event:
        return respond_with_notice(request, done, reverse("preview", args=[id]))
    return respond_with_notice(
        request, notice_with_outcome("Applied.", run), reverse("run", args=[id, run.number])
    )


def _read_budget(values: QueryDict) -> int | None:
    return None if (budget := int_param(values, "budget")) is None else validate_budget(budget)
