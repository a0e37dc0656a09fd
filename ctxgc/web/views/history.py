"""A session's transcript, and the addresses of places in it."""

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from ctxgc.errors import BadInput
from ctxgc.models import Session
from ctxgc.queries.lookups import get_session
from ctxgc.queries.paging import (
    Page,
    Spot,
    first_part,
    locate_message,
    locate_part,
    page_before,
    page_from,
)
from ctxgc.queries.part_filter import PartFilter, count_matches, tools_called
from ctxgc.queries.payload import next_payload
from ctxgc.queries.transcript import read_rows
from ctxgc.web.frame import render_framed
from ctxgc.web.part_filter import menus, read_filter
from ctxgc.web.request import Request, number, numbers

MOST_CHECKED = 100
# The elements that ask for more of a transcript, and the end at which it then grows.
GROWING = {"earlier": "earlier", "later": "later", "end": "later"}


@require_safe
def transcript(request: Request, id: str) -> HttpResponse:
    """A page of the history. Scrolling asks for its messages alone."""
    wanted = read_filter(request.GET)
    if growing := GROWING.get(request.htmx.trigger or ""):
        session = get_session(id)
        page = _page(session, request.GET, wanted)
        values = {"session": session, "page": page, "wanted": wanted, "growing": growing}
        return render(request, "session/_page.html", values)
    context = next_payload(id)
    session = context.session
    values = {
        "tab": "history",
        "page": _page(session, request.GET, wanted),
        "wanted": wanted,
        "menus": menus(wanted, tools_called(session)),
        "matches": _matches(session, wanted),
    }
    return render_framed(request, "session/history.html", context, values)


@require_safe
def changes(request: HttpRequest, id: str) -> HttpResponse:
    """The frame, and each `row` that no longer has the `stamp` that the page sends with it."""
    shown = dict(zip(numbers(request.GET, "row"), request.GET.getlist("stamp"), strict=False))
    if len(shown) > MOST_CHECKED:
        raise BadInput(f"ask for at most {MOST_CHECKED} rows at a time")
    context, wanted = next_payload(id), read_filter(request.GET)
    rows = read_rows(context.session, shown)
    values = {
        "tab": "history",
        "changed": [row for row in rows if row.stamp != shown[row.lead.number]],
        "matches": _matches(context.session, wanted),
    }
    return render_framed(request, "session/changes.html", context, values)


@require_safe
def message(request: HttpRequest, id: str, number: int) -> HttpResponse:
    return _to_spot(request, id, locate_message(get_session(id), number), f"m{number}")


@require_safe
def part(request: HttpRequest, id: str, number: int) -> HttpResponse:
    return _to_spot(request, id, locate_part(get_session(id), number), f"p{number}")


def _page(session: Session, asked: QueryDict, wanted: PartFilter) -> Page:
    if "newest" in asked:
        return page_before(session, session.part_count + 1, wanted)
    if before := number(asked, "before"):
        return page_before(session, first_part(session, before), wanted)
    if before := number(asked, "before_part"):
        return page_before(session, before, wanted)
    if first := min(number(asked, "from") or 0, session.message_count):
        return page_from(session, locate_message(session, first).lead, wanted)
    return page_from(session, min(number(asked, "from_part") or 1, session.part_count + 1), wanted)


def _matches(session: Session, wanted: PartFilter) -> int | None:
    return count_matches(session, wanted) if wanted.chosen else None


def _to_spot(request: HttpRequest, id: str, spot: Spot, anchor: str) -> HttpResponse:
    start = f"from_part={spot.lead}" if spot.deep else f"from={spot.message}"
    query = read_filter(request.GET).prefix + start
    return redirect(f"{reverse('session', args=[id])}?{query}#{anchor}")
