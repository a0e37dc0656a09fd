"""Pin, prune, release, collect, undo, and set the budget."""

from django.http import HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_POST

from ctxgc.actions.collect import collect
from ctxgc.actions.sessions import Setup, configure
from ctxgc.actions.state import set_state
from ctxgc.actions.undo import undo
from ctxgc.engine.limits import checked_budget
from ctxgc.engine.values import State
from ctxgc.errors import BadInput
from ctxgc.web.answers import answer, back, operator, report
from ctxgc.web.request import Request, number, numbers

DONE = {State.PINNED: "Pinned", State.PRUNED: "Pruned", State.AUTO: "Released"}
NOTHING_TO_COLLECT = "Nothing to collect: the payload is down to its low-water mark, or its roots."


@require_POST
def state(request: Request, id: str) -> HttpResponse:
    actor = operator(request)
    if request.POST.get("state") not in DONE:
        raise BadInput(f"the state must be one of {', '.join(State)}")
    new = State(request.POST["state"])
    message_ids, part_ids = numbers(request.POST, "message"), numbers(request.POST, "part")
    run = set_state(id, new, actor, message_ids=message_ids, part_ids=part_ids)
    noun, ids = ("message", message_ids) if message_ids else ("part", part_ids)
    named = f"{noun} {ids[0]}" if len(message_ids) + len(part_ids) == 1 else "the selection"
    notice = report(f"{DONE[new]} {named}.", run) if run else f"Nothing to change in {named}."
    return answer(request, notice, reverse(noun, args=[id, ids[0]]))


@require_POST
def collect_now(request: Request, id: str) -> HttpResponse:
    run = collect(id, operator(request))
    notice = report("Collected.", run) if run else NOTHING_TO_COLLECT
    return answer(request, notice, back(request, id))


@require_POST
def undo_run(request: Request, id: str) -> HttpResponse:
    """The form names the run that its page showed, so that a newer one is never undone unseen."""
    run = undo(id, operator(request), expected=number(request.POST, "run"))
    done = f"Undid run {run.undoes.number}." if run.undoes else "Undone."
    return answer(request, report(done, run), back(request, id))


@require_POST
def budget(request: Request, id: str) -> HttpResponse:
    actor = operator(request)
    tokens = checked_budget(number(request.POST, "budget") or 0)
    run = configure(id, Setup(budget=tokens), actor)
    done = f"The budget is now {tokens:,} tokens."
    return answer(request, report(done, run), back(request, id))
