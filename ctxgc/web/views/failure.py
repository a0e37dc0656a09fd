"""The page for an error that nothing handled. It reads nothing from the database."""

import sys

from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.views.defaults import server_error

from ctxgc.outages import RETRY_AFTER, advice, outage_behind
from ctxgc.web.wording import sentence


def failure(request: HttpRequest) -> HttpResponse:
    if not (cause := outage_behind(sys.exception())):
        return server_error(request)
    if request.headers.get("HX-Request"):
        text, mime = sentence(advice(cause)), "text/plain"
    else:
        text, mime = render_to_string("503.html", {"cause": sentence(cause)}), "text/html"
    return HttpResponse(text, f"{mime}; charset=utf-8", 503, headers={"Retry-After": RETRY_AFTER})
