"""A session's transcript, and the addresses of places in it."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_safe
from django_htmx.http import HttpResponseClientRefresh

from ctxgc.models import Session
from ctxgc.queries.lookups import get_session
from ctxgc.queries.payload import next_payload
from ctxgc.queries.transcript import (
    changed_messages,
    locate_message,
    locate_part,
    page_before,
    page_from,
    read_messages,
)
from ctxgc.web.frame import render_framed
from ctxgc.web.request import Request, number, numbers

# With more changes than this on screen, loading the page again is quicker than patching it.
MOST_SWAPPED = 300


@require_safe
def transcript(request: Request, id: str) -> HttpResponse:
    """A page `?from=` a message or `?before=` one. Scrolling asks for its messages alone."""
    if request.htmx.trigger in ("earlier", "later"):
        values = _page(request, get_session(id)) | {"growing": request.htmx.trigger}
        return render(request, "session/history.html#page", values)
    context = next_payload(id)
    return render_framed(request, "session/history.html", context, _page(request, context.session))


@require_safe
def changes(request: HttpRequest, id: str) -> HttpResponse:
    """The frame, and those of the messages `shown` that have changed `since` a run."""
    context = next_payload(id)
    shown = numbers(request.GET, "shown") or [0]
    since = number(request.GET, "since") or 0
    changed = changed_messages(context.session, since, min(shown), max(shown))
    if len(changed) > MOST_SWAPPED:
        return HttpResponseClientRefresh()
    values = {"changed": read_messages(context.session, changed), "tab": "history"}
    return render_framed(request, "session/changes.html", context, values)


@require_safe
def message(request: HttpRequest, id: str, number: int) -> HttpResponse:
    return _to_spot(id, locate_message(get_session(id), number), f"m{number}")


@require_safe
def part(request: HttpRequest, id: str, number: int) -> HttpResponse:
    return _to_spot(id, locate_part(get_session(id), number), f"p{number}")


def _page(request: HttpRequest, session: Session) -> dict[str, object]:
    if before := number(request.GET, "before"):
        page = page_before(session, before)
    else:
        page = page_from(session, number(request.GET, "from") or 1)
    return {"session": session, "page": page, "tab": "history"}


def _to_spot(id: str, first: int, anchor: str) -> HttpResponse:
    return redirect(f"{reverse('session', args=[id])}?from={first}#{anchor}")
