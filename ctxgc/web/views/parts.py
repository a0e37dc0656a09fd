"""Writes to what is chosen in a transcript: a part, a message or a range of messages."""

from django.db import transaction
from django.http import HttpResponse, QueryDict
from django.urls import reverse
from django.views.decorators.http import require_POST

from ctxgc.actions.edit import set_max_depth
from ctxgc.actions.state import pins_left, pins_notice, set_state
from ctxgc.actions.summarizing.jobs import request_summary
from ctxgc.engine.policy import UNLIMITED
from ctxgc.engine.values import State
from ctxgc.errors import BadInput
from ctxgc.forms import refuse_if_stale
from ctxgc.models import Run
from ctxgc.queries.lookups import find_parts, get_session
from ctxgc.queries.part_filter import matches_between
from ctxgc.web import request as asked
from ctxgc.web.answers import answer, operator, report
from ctxgc.web.part_filter import read_filter
from ctxgc.web.request import Request

DONE = {State.PINNED: "Pinned", State.PRUNED: "Pruned", State.AUTO: "Released"}
LONGEST_NOTE = 1_000


@require_POST
def state(request: Request, id: str) -> HttpResponse:
    actor, new, note = operator(request), _state(request.POST), request.POST.get("note", "").strip()
    if len(note) > LONGEST_NOTE:
        raise BadInput(f"a note can have at most {LONGEST_NOTE:,} characters")
    messages, parts = asked.numbers(request.POST, "message"), asked.numbers(request.POST, "part")
    run = set_state(id, new, actor, message_ids=messages, part_ids=parts, note=note)
    noun, ids = ("message", messages) if messages else ("part", parts)
    named = f"{noun} {ids[0]}" if len(messages) + len(parts) == 1 else "the selection"
    left = pins_left(id, new, messages, parts)
    return answer(request, _notice(new, named, run, left), reverse(noun, args=[id, ids[0]]))


@require_POST
def range_state(request: Request, id: str) -> HttpResponse:
    """With a filter in the URL, it leaves alone the parts that the filter hides."""
    actor, new, wanted = operator(request), _state(request.POST), read_filter(request.GET)
    first, last = _ends(request.POST)
    session, named = get_session(id), _named(first, last)
    find_parts(session, message_ids=(first, last))  # refuses an end that the session lacks
    if wanted.chosen:
        named, ids = f"the matches in {named}", matches_between(session, wanted, first, last)
    else:
        ids = sorted(find_parts(session, message_ids=range(first, last + 1)))
    run = set_state(id, new, actor, part_ids=ids, in_bulk=True) if ids else None
    notice = _notice(new, named, run, pins_left(id, new, part_ids=ids))
    return answer(request, notice, reverse("message", args=[id, first]))


@require_POST
def range_summary(request: Request, id: str) -> HttpResponse:
    actor = operator(request)
    first, last = _ends(request.POST)
    request_summary(id, actor, messages=(first, last))
    notice = f"Summarizing {_named(first, last)}, but for pins and other roots."
    return answer(request, notice, reverse("message", args=[id, first]))


@require_POST
def depth(request: Request, id: str, number: int) -> HttpResponse:
    actor, text = operator(request), request.POST.get("max_depth")
    if not text:
        limit, has = None, "the policy’s max depth"
    elif text == str(UNLIMITED):
        limit, has = UNLIMITED, "no max depth"
    else:
        limit = asked.number(request.POST, "max_depth")
        has = f"a max depth of {limit:,}"
    with transaction.atomic():
        find_parts(session := get_session(id, lock=True), part_ids=[number])
        stored = session.parts.values_list("max_depth", flat=True).get(number=number)
        refuse_if_stale(request.POST, "max_depth", stored)
        run = set_max_depth(id, number, limit, actor)
    notice = report(f"Part {number} now has {has}.", run)
    return answer(request, notice, reverse("story", args=[id, number]))


def _state(values: QueryDict) -> State:
    if not (state := asked.choice(values, "state", State)):
        raise BadInput("choose a state")
    return state


def _ends(values: QueryDict) -> tuple[int, int]:
    first, last = asked.number(values, "first"), asked.number(values, "last")
    if first is None or last is None:
        raise BadInput("a range needs a first and a last message")
    return min(first, last), max(first, last)


def _named(first: int, last: int) -> str:
    return f"message {first}" if first == last else f"messages {first} to {last}"


def _notice(state: State, named: str, run: Run | None, pins: int) -> str:
    done = report(f"{DONE[state]} {named}.", run) if run else f"Nothing to change in {named}."
    return f"{done} {pins_notice(pins)}".strip()
