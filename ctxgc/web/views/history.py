"""A session's transcript, and permanent links to its messages and parts."""

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from ctxgc.errors import BadInput
from ctxgc.models import Session
from ctxgc.sessions.lookups import get_session
from ctxgc.sessions.payload import next_payload
from ctxgc.web.knowledge import read_knowledge
from ctxgc.web.params import ConsoleRequest, int_param, int_params
from ctxgc.web.session_layout import render_session_page
from ctxgc.web.transcript.folds import Section, fold_page
from ctxgc.web.transcript.paging import (
    RowLocation,
    TranscriptPage,
    first_part,
    locate_message,
    locate_part,
    page_before,
    page_from,
)
from ctxgc.web.transcript.part_filter import (
    PartFilter,
    count_matches,
    filter_menus,
    parse_part_filter,
    tools_called,
)
from ctxgc.web.transcript.rows import read_rows

MAX_ROWS_CHECKED = 100
# Maps the id of the element that loads more messages to the end at which they are added.
SCROLL_DIRECTIONS = {"earlier": "earlier", "later": "later", "end": "later"}


@require_safe
def transcript(request: ConsoleRequest, id: str) -> HttpResponse:
    """A page of the history. Infinite scroll gets only the messages."""
    part_filter = parse_part_filter(request.GET)
    if len(ends := int_params(request.GET, "fold")) == 2:
        return _more_of_fold(request, get_session(id), range(*ends))
    if growing := SCROLL_DIRECTIONS.get(request.htmx.trigger or ""):
        session = get_session(id)
        values = _page_values(session, request.GET, part_filter, growing)
        return render(request, "session/_page.html", values)
    context = next_payload(id)
    session, tools = context.session, tools_called(context.session)
    values = {
        "tab": "history",
        **_page_values(session, request.GET, part_filter),
        "opened": "from" in request.GET or "from_part" in request.GET,
        "menus": filter_menus(part_filter, tools),
        "matches": _match_count(session, part_filter),
        "knowledge": None if request.GET else read_knowledge(context, tools),
    }
    return render_session_page(request, "session/history.html", context, values)


@require_safe
def changes(request: HttpRequest, id: str) -> HttpResponse:
    """Render the frame, and each `?row=` that has changed since its `?stamp=` was rendered."""
    stamps = dict(zip(int_params(request.GET, "row"), request.GET.getlist("stamp"), strict=False))
    if len(stamps) > MAX_ROWS_CHECKED:
        raise BadInput(f"ask for at most {MAX_ROWS_CHECKED} rows at a time")
    context, part_filter = next_payload(id), parse_part_filter(request.GET)
    rows = read_rows(context.session, stamps)
    values = {
        "tab": "history",
        "changed": [row for row in rows if row.stamp != stamps[row.lead.number]],
        "matches": _match_count(context.session, part_filter),
    }
    return render_session_page(request, "session/changes.html", context, values)


@require_safe
def message(request: HttpRequest, id: str, number: int) -> HttpResponse:
    return _redirect_to_spot(request, id, locate_message(get_session(id), number), f"m{number}")


@require_safe
def part(request: HttpRequest, id: str, number: int) -> HttpResponse:
    return _redirect_to_spot(request, id, locate_part(get_session(id), number), f"p{number}")


def _page_values(
    session: Session, query: QueryDict, wanted: PartFilter, growing: str | None = None
) -> dict[str, object]:
    page = _read_page(session, query, wanted)
    if wanted.chosen:  # a match is never folded away
        sections = [Section([message]) for message in page.messages]
    else:
        page, sections = fold_page(session, page, growing)
    values = {"page": page, "sections": sections, "wanted": wanted, "growing": growing}
    return {"session": session, **values}


def _more_of_fold(request: HttpRequest, session: Session, span: range) -> HttpResponse:
    page = _read_page(session, request.GET, PartFilter())
    inside = [message for message in page.messages if message.rows[0].lead.number in span]
    values = {
        "session": session,
        "section": Section(inside, span=span) if inside else None,
        "inward": "earlier" if "before_part" in request.GET else "later",
    }
    return render(request, "session/_folded.html", values)


def _read_page(session: Session, query: QueryDict, part_filter: PartFilter) -> TranscriptPage:
    if "newest" in query:
        return page_before(session, session.part_count + 1, part_filter)
    if before := int_param(query, "before"):
        return page_before(session, first_part(session, before), part_filter)
    if before := int_param(query, "before_part"):
        return page_before(session, before, part_filter)
    if first := min(int_param(query, "from") or 0, session.message_count):
        return page_from(session, locate_message(session, first).lead, part_filter)
    first = min(int_param(query, "from_part") or 1, session.part_count + 1)
    return page_from(session, first, part_filter)


def _match_count(session: Session, part_filter: PartFilter) -> int | None:
    return count_matches(session, part_filter) if part_filter.chosen else None


def _redirect_to_spot(
    request: HttpRequest, id: str, spot: RowLocation, anchor: str
) -> HttpResponse:
    start = f"from_part={spot.lead}" if spot.deep else f"from={spot.message}"
    query = parse_part_filter(request.GET).prefix + start
    return redirect(f"{reverse('session', args=[id])}?{query}#{anchor}")
