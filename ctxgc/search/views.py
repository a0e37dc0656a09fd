"""Search, across sessions or within one."""

from enum import StrEnum

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from ctxgc import search as searching
from ctxgc.accounts.access import authorize, session_scope
from ctxgc.engine.values import Fate, Kind, Role
from ctxgc.models import Session
from ctxgc.sessions.lookups import get_session
from ctxgc.web.params import ConsoleRequest, enum_param, int_param, paginate, signed_in_user

HITS_PER_PAGE = 20


class SearchTarget(StrEnum):
    HISTORY = "history"
    SUMMARIES = "summaries"


@require_safe
def search(request: ConsoleRequest) -> HttpResponse:
    params = request.GET
    user, session_id = signed_in_user(request), params.get("session")
    within = get_session(authorize(user, Session, session_id).id) if session_id else None
    source = enum_param(params, "in", SearchTarget)
    filters = searching.SearchFilters(
        role=enum_param(params, "role", Role),
        kind=enum_param(params, "kind", Kind),
        fate=enum_param(params, "fate", Fate),
        tool=params.get("tool", "").strip(),
        summaries=source is SearchTarget.SUMMARIES if source else None,
    )
    query = params.get("q", "")
    offset = max(0, (int_param(params, "page") or 1) - 1) * HITS_PER_PAGE
    scope = within or session_scope(user)
    results = searching.search(query, scope, filters, top_k=HITS_PER_PAGE, offset=offset)
    found = Session.objects.filter(id__in={hit.session_id for hit in results.hits})
    values = {
        "query": query,
        "within": within,
        "filters": filters,
        "filtered": filters != searching.SearchFilters(),
        "menus": [
            ("fate", "Any fate", list(Fate), filters.fate),
            ("role", "Any role", list(Role), filters.role),
            ("kind", "Any kind", list(Kind), filters.kind),
            ("in", "History and summaries", list(SearchTarget), source),
        ],
        "results": results,
        "writable": found.filter(project__in=user.operated_projects).values_list("id", flat=True),
        "capped": results.total == searching.MAX_RESULTS,
        "page": paginate(request, range(results.total), size=HITS_PER_PAGE),
    }
    fragment = request.htmx.target == "results"
    return render(request, "search/search.html" + ("#results" if fragment else ""), values)
