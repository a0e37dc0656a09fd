"""Pin, prune, release, summarize or set the max depth of what is selected in a transcript."""

from django.http import HttpResponse, QueryDict
from django.urls import reverse
from django.views.decorators.http import require_POST

from ctxgc.engine.policy import UNLIMITED
from ctxgc.engine.values import State
from ctxgc.errors import BadInput
from ctxgc.models import Run
from ctxgc.sessions.edit import set_max_depth
from ctxgc.sessions.long_writes import locked
from ctxgc.sessions.lookups import find_parts, get_session
from ctxgc.sessions.state import pins_left, pins_notice, set_state
from ctxgc.summaries.jobs import request_summary
from ctxgc.web import params
from ctxgc.web.forms import check_not_stale
from ctxgc.web.params import ConsoleRequest
from ctxgc.web.pin_check import check_pins_fit
from ctxgc.web.responses import (
    notice_with_outcome,
    operator_actor,
    respond_with_notice,
    respond_with_outcome,
)
from ctxgc.web.transcript.part_filter import matches_between, parse_part_filter

VERBS = {State.PINNED: "Pinned", State.PRUNED: "Pruned", State.AUTO: "Released"}
MAX_NOTE_CHARS = 1_000


@require_POST
def state(request: ConsoleRequest, id: str) -> HttpResponse:
    actor, new = operator_actor(request), _read_state(request.POST)
    note = request.POST.get("note", "").strip()
    if len(note) > MAX_NOTE_CHARS:
        raise BadInput(f"a note can have at most {MAX_NOTE_CHARS:,} characters")
    messages, parts = (
        params.int_params(request.POST, "message"),
        params.int_params(request.POST, "part"),
    )
    if new is State.PINNED:
        check_pins_fit(request, {id: {"message_ids": messages, "part_ids": parts}})
    run = set_state(id, new, actor, message_ids=messages, part_ids=parts, note=note)
    noun, ids = ("message", messages) if messages else ("part", parts)
    target = f"{noun} {ids[0]}" if len(messages) + len(parts) == 1 else "the selection"
    left = pins_left(id, new, messages, parts)
    only_noted = note and new is not State.AUTO and not (run or left)
    notice = f"Saved the note on {target}." if only_noted else _state_notice(new, target, run, left)
    return respond_with_notice(request, notice, reverse(noun, args=[id, ids[0]]), run)


@require_POST
def set_range_state(request: ConsoleRequest, id: str) -> HttpResponse:
    """Set the state of a range of messages. Parts that the URL's filter hides are skipped."""
    actor, new, part_filter = (
        operator_actor(request),
        _read_state(request.POST),
        parse_part_filter(request.GET),
    )
    first, last = _read_range(request.POST)
    session, target = get_session(id), _describe_range(first, last)
    find_parts(session, message_ids=(first, last))  # raises if either message is missing
    if part_filter.chosen:
        target, ids = f"the matches in {target}", matches_between(session, part_filter, first, last)
    else:
        ids = sorted(find_parts(session, message_ids=range(first, last + 1)))
    if new is State.PINNED:
        check_pins_fit(request, {id: {"part_ids": ids}})
    run = set_state(id, new, actor, part_ids=ids, in_bulk=True) if ids else None
    notice = _state_notice(new, target, run, pins_left(id, new, part_ids=ids))
    return respond_with_notice(request, notice, reverse("message", args=[id, first]), run)


@require_POST
def summarize_range(request: ConsoleRequest, id: str) -> HttpResponse:
    actor = operator_actor(request)
    first, last = _read_range(request.POST)
    request_summary(id, actor, messages=(first, last))
    notice = f"Summarizing {_describe_range(first, last)}, but for pins and other roots."
    return respond_with_notice(request, notice, reverse("message", args=[id, first]))


@require_POST
def depth(request: ConsoleRequest, id: str, number: int) -> HttpResponse:
    actor, text = operator_actor(request), request.POST.get("max_depth")
    if not text:
        limit, description = None, "the policy’s max depth"
    elif text == str(UNLIMITED):
        limit, description = UNLIMITED, "no max depth"
    else:
        limit = params.int_param(request.POST, "max_depth")
        description = f"a max depth of {limit:,}"
    with locked(id) as session:
        find_parts(session, part_ids=[number])
        stored = session.parts.values_list("max_depth", flat=True).get(number=number)
        check_not_stale(request.POST, "max_depth", stored)
        run = set_max_depth(id, number, limit, actor)
    done = f"Part {number} now has {description}."
    return respond_with_outcome(request, done, reverse("story", args=[id, number]), run)


def _read_state(values: QueryDict) -> State:
    if not (state := params.enum_param(values, "state", State)):
        raise BadInput("choose a state")
    return state


def _read_range(values: QueryDict) -> tuple[int, int]:
    first, last = params.int_param(values, "first"), params.int_param(values, "last")
    if first is None or last is None:
        raise BadInput("a range needs a first and a last message")
    return min(first, last), max(first, last)


def _describe_range(first: int, last: int) -> str:
    return f"message {first}" if first == last else f"messages {first} to {last}"


def _state_notice(state: State, target: str, run: Run | None, pins: int) -> str:
    done = (
        notice_with_outcome(f"{VERBS[state]} {target}.", run)
        if run
        else f"Nothing to change in {target}."
    )
    return f"{done} {pins_notice(pins)}".strip()
