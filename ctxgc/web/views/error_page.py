"""The page for an error that nothing handled. It reads nothing from the database."""

import sys

from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.views.defaults import server_error

from ctxgc.outages import RETRY_AFTER, outage_cause, retry_message
from ctxgc.web.formatting import as_sentence


def server_error_page(request: HttpRequest) -> HttpResponse:
    if not (cause := outage_cause(sys.exception())):
        return server_error(request)
    if request.headers.get("HX-Request"):
        text, mime = as_sentence(retry_message(cause)), "text/plain"
    else:
        text, mime = render_to_string("503.html", {"cause": as_sentence(cause)}), "text/html"
    return HttpResponse(text, f"{mime}; charset=utf-8", 503, headers={"Retry-After": RETRY_AFTER})
