"""A session's requests through the proxy."""

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from ctxgc.proxy.traffic import exchanges_of
from ctxgc.sessions.payload import next_payload
from ctxgc.web.params import paginate
from ctxgc.web.session_layout import render_session_page


@require_safe
def requests(request: HttpRequest, id: str) -> HttpResponse:
    context = next_payload(id)
    values = {"tab": "requests", "page": paginate(request, exchanges_of(context.session))}
    return render_session_page(request, "session/requests.html", context, values)
