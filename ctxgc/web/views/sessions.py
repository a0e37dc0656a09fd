"""The list of sessions."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from ctxgc.queries.sessions import recent_sessions
from ctxgc.web.request import page_of


@require_safe
def sessions(request: HttpRequest) -> HttpResponse:
    return render(request, "sessions/list.html", {"page": page_of(request, recent_sessions())})
