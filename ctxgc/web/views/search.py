"""Search, across sessions or within one."""

from enum import StrEnum

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from ctxgc.engine.values import Fate, Kind, Role
from ctxgc.queries import search as searching
from ctxgc.queries.lookups import get_session
from ctxgc.web.request import Request, choice, number, page_of

PAGE_HITS = 20


class Source(StrEnum):
    HISTORY = "history"
    SUMMARIES = "summaries"


@require_safe
def search(request: Request) -> HttpResponse:
    asked = request.GET
    session_id = asked.get("session")
    within = get_session(session_id) if session_id else None
    source = choice(asked, "in", Source)
    filters = searching.Filters(
        role=choice(asked, "role", Role),
        kind=choice(asked, "kind", Kind),
        fate=choice(asked, "fate", Fate),
        tool=asked.get("tool", "").strip(),
        summaries=source is Source.SUMMARIES if source else None,
    )
    query = asked.get("q", "")
    offset = max(0, (number(asked, "page") or 1) - 1) * PAGE_HITS
    results = searching.search(query, within, filters, top_k=PAGE_HITS, offset=offset)
    values = {
        "query": query,
        "within": within,
        "filters": filters,
        "filtered": filters != searching.Filters(),
        "menus": [
            ("fate", "Any fate", list(Fate), filters.fate),
            ("role", "Any role", list(Role), filters.role),
            ("kind", "Any kind", list(Kind), filters.kind),
            ("in", "History and summaries", list(Source), source),
        ],
        "results": results,
        "capped": results.total == searching.MOST_RESULTS,
        "page": page_of(request, range(results.total), size=PAGE_HITS),
    }
    fragment = request.htmx.target == "results"
    return render(request, "search/search.html" + ("#results" if fragment else ""), values)
