"""Collect, undo, and set the budget."""

from django.db import transaction
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from ctxgc.actions.collect import collect
from ctxgc.actions.sessions import Setup, configure, lift_ceiling
from ctxgc.actions.undo import undo
from ctxgc.engine.limits import checked_budget
from ctxgc.forms import refuse_if_stale
from ctxgc.queries.lookups import get_session
from ctxgc.web.answers import answer, back, operator, report
from ctxgc.web.request import Request, number
from ctxgc.web.wording import NOTHING_TO_COLLECT, sentence, settings_sentence


@require_POST
def collect_now(request: Request, id: str) -> HttpResponse:
    run = collect(id, operator(request))
    notice = report("Collected.", run) if run else NOTHING_TO_COLLECT
    return answer(request, notice, back(request, id))


@require_POST
def undo_run(request: Request, id: str) -> HttpResponse:
    """The form names the run to undo, so that a newer one is never undone by accident."""
    run = undo(id, operator(request), expected=number(request.POST, "run"))
    done = f"Undid run {run.undoes.number}." if run.undoes else "Undone."
    done = " ".join(filter(None, (done, settings_sentence(run), sentence(run.note))))
    return answer(request, report(done, run), back(request, id))


@require_POST
def budget(request: Request, id: str) -> HttpResponse:
    actor = operator(request)
    tokens = checked_budget(number(request.POST, "budget") or 0)
    with transaction.atomic():
        refuse_if_stale(request.POST, "budget", get_session(id, lock=True).budget)
        run = configure(id, Setup(budget=tokens), actor)
    done = f"The budget is now {tokens:,} tokens."
    return answer(request, report(done, run), back(request, id))


@require_POST
def lift(request: Request, id: str) -> HttpResponse:
    run = lift_ceiling(id, operator(request))
    done = "Lifted the limit. Another overflow error will set it again."
    return answer(request, report(done, run), back(request, id))
