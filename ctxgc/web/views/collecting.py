"""Collect, undo, and set the budget."""

from django.db import transaction
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from ctxgc.actions.collect import collect
from ctxgc.actions.sessions import Setup, configure, lift_ceiling
from ctxgc.actions.undo import undo
from ctxgc.engine.limits import validate_budget
from ctxgc.forms import check_not_stale
from ctxgc.queries.lookups import get_session
from ctxgc.web.answers import notice_with_outcome, operator_actor, referer_url, respond_with_notice
from ctxgc.web.request import ConsoleRequest, int_param
from ctxgc.web.wording import NOTHING_TO_COLLECT, as_sentence, settings_sentence


@require_POST
def collect_now(request: ConsoleRequest, id: str) -> HttpResponse:
    run = collect(id, operator_actor(request))
    notice = notice_with_outcome("Collected.", run) if run else NOTHING_TO_COLLECT
    return respond_with_notice(request, notice, referer_url(request, id))


@require_POST
def undo_run(request: ConsoleRequest, id: str) -> HttpResponse:
    """The form names the run to undo, so that a newer one is never undone by accident."""
    run = undo(id, operator_actor(request), expected=int_param(request.POST, "run"))
    done = f"Undid run {run.undoes.number}." if run.undoes else "Undone."
    done = " ".join(filter(None, (done, settings_sentence(run), as_sentence(run.note))))
    return respond_with_notice(request, notice_with_outcome(done, run), referer_url(request, id))


@require_POST
def budget(request: ConsoleRequest, id: str) -> HttpResponse:
    actor = operator_actor(request)
    tokens = validate_budget(int_param(request.POST, "budget") or 0)
    with transaction.atomic():
        check_not_stale(request.POST, "budget", get_session(id, lock=True).budget)
        run = configure(id, Setup(budget=tokens), actor)
    done = f"The budget is now {tokens:,} tokens."
    return respond_with_notice(request, notice_with_outcome(done, run), referer_url(request, id))


@require_POST
def lift_limit(request: ConsoleRequest, id: str) -> HttpResponse:
    run = lift_ceiling(id, operator_actor(request))
    done = "Lifted the limit. Another overflow error will set it again."
    return respond_with_notice(request, notice_with_outcome(done, run), referer_url(request, id))
