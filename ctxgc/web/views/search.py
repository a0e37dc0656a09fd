"""Search, across sessions or within one."""

from enum import StrEnum
from typing import TypeVar

from django.core.paginator import Paginator
from django.http import HttpResponse, QueryDict
from django.shortcuts import render
from django.views.decorators.http import require_safe

from ctxgc.engine.values import Fate, Kind, Role
from ctxgc.errors import BadInput
from ctxgc.queries import search as searching
from ctxgc.queries.lookups import get_session
from ctxgc.web.request import Request, number

Choice = TypeVar("Choice", bound=StrEnum)

PAGE_HITS = 20


class Source(StrEnum):
    HISTORY = "history"
    SUMMARIES = "summaries"


@require_safe
def search(request: Request) -> HttpResponse:
    asked = request.GET
    session_id = asked.get("session")
    within = get_session(session_id) if session_id else None
    source = _choice(asked, "in", Source)
    filters = searching.Filters(
        role=_choice(asked, "role", Role),
        kind=_choice(asked, "kind", Kind),
        fate=_choice(asked, "fate", Fate),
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
        "page": Paginator(range(results.total), PAGE_HITS).get_page(asked.get("page")),
    }
    fragment = request.htmx.target == "results"
    return render(request, "search/search.html" + ("#results" if fragment else ""), values)


def _choice(values: QueryDict, name: str, choices: type[Choice]) -> Choice | None:
    if not (text := values.get(name)):
        return None
    if text not in list(choices):
        raise BadInput(f'"{name}" must be one of {", ".join(choices)}')
    return choices(text)
