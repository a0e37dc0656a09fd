"""A session's requests through the proxy."""

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from ctxgc.models.expired import KEPT_FOR
from ctxgc.proxy.traffic import exchanges_of
from ctxgc.sessions.payload import next_payload
from ctxgc.web.params import paginate
from ctxgc.web.session_layout import render_session_page


@require_safe
def requests(request: HttpRequest, id: str) -> HttpResponse:
    context = next_payload(id)
    page = paginate(request, exchanges_of(context.session))
    values = {"tab": "requests", "page": page, "days": KEPT_FOR.days}
    return render_session_page(request, "session/requests.html", context, values)
