"""Pin, prune, release, collect, undo, and set the budget.

A write answers htmx with a notice and an event, on which each view fetches what it shows.
A plain form gets a redirect.
"""

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_POST
from django_htmx.http import trigger_client_event

from ctxgc.actions.actor import Actor
from ctxgc.actions.collect import collect
from ctxgc.actions.sessions import Setup, configure
from ctxgc.actions.state import set_state
from ctxgc.actions.undo import undo
from ctxgc.engine.limits import checked_budget
from ctxgc.engine.values import State
from ctxgc.errors import BadInput
from ctxgc.models import Run, User
from ctxgc.queries.runs import moves_of
from ctxgc.web.middleware import CHANGED
from ctxgc.web.request import Request, local_url, number, numbers
from ctxgc.web.wording import outcome

DONE = {State.PINNED: "Pinned", State.PRUNED: "Pruned", State.AUTO: "Released"}
NOTHING_TO_COLLECT = "Nothing to collect: the payload is down to its low-water mark, or its roots."


@require_POST
def state(request: Request, id: str) -> HttpResponse:
    actor = _operator(request)
    if request.POST.get("state") not in DONE:
        raise BadInput(f"the state must be one of {', '.join(State)}")
    new = State(request.POST["state"])
    message_ids, part_ids = numbers(request.POST, "message"), numbers(request.POST, "part")
    run = set_state(id, new, actor, message_ids=message_ids, part_ids=part_ids)
    noun, ids = ("message", message_ids) if message_ids else ("part", part_ids)
    named = f"{noun} {ids[0]}" if len(message_ids) + len(part_ids) == 1 else "the selection"
    notice = _report(f"{DONE[new]} {named}.", run) if run else f"Nothing to change in {named}."
    return _done(request, notice, reverse(noun, args=[id, ids[0]]))


@require_POST
def collect_now(request: Request, id: str) -> HttpResponse:
    run = collect(id, _operator(request))
    notice = _report("Collected.", run) if run else NOTHING_TO_COLLECT
    return _done(request, notice, _back(request, id))


@require_POST
def undo_run(request: Request, id: str) -> HttpResponse:
    """The form names the run that its page showed, so that a newer one is never undone unseen."""
    run = undo(id, _operator(request), expected=number(request.POST, "run"))
    done = f"Undid run {run.undoes.number}." if run.undoes else "Undone."
    return _done(request, _report(done, run), _back(request, id))


@require_POST
def budget(request: Request, id: str) -> HttpResponse:
    actor = _operator(request)
    tokens = checked_budget(number(request.POST, "budget") or 0)
    run = configure(id, Setup(budget=tokens), actor)
    done = f"The budget is now {tokens:,} tokens."
    return _done(request, _report(done, run) if run else done, _back(request, id))


def _operator(request: Request) -> Actor:
    if not (isinstance(request.user, User) and request.user.can_operate):
        raise PermissionDenied("a viewer can read sessions but not change them")
    return Actor.of(request.user)


def _report(done: str, run: Run) -> str:
    return f"{done} {outcome(run, moves_of(run))}"


def _back(request: Request, id: str) -> str:
    return local_url(request, request.headers.get("Referer"), reverse("session", args=[id]))


def _done(request: Request, notice: str, onward: str) -> HttpResponse:
    if request.htmx:
        return trigger_client_event(render(request, "_notice.html", {"notice": notice}), CHANGED)
    messages.success(request, notice)
    return HttpResponseRedirect(onward)
