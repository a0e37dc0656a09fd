import logging
from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, re_path
from django.views.decorators.csrf import csrf_exempt
from ninja import NinjaAPI, Swagger
from ninja.errors import HttpError, ValidationError

from ctxgc.api import base, collecting, history, log, purges, sessions, summaries, tools
from ctxgc.errors import Refused
from ctxgc.outages import log_outage, retry_message

logger = logging.getLogger(__name__)

# Swagger's icons are data: URLs. It is served from this host, and asks no other.
DOCS_POLICY = (
    "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline';"
    " frame-ancestors 'none'"
)


class _SwaggerWithPolicy(Swagger):
    def render_page(self, request: HttpRequest, api: NinjaAPI, **kwargs: Any) -> HttpResponse:
        response = super().render_page(request, api, **kwargs)
        response["Content-Security-Policy"] = DOCS_POLICY
        return response


api = NinjaAPI(
    title="ctxgc",
    version="1",
    urls_namespace="api",
    auth=base.Bearer(),
    parser=base.ObjectParser(),
    docs=_SwaggerWithPolicy(settings={"validatorUrl": None}),
)
for _module in (sessions, history, collecting, summaries, log, purges, tools):
    api.add_router("", _module.router)
for _error in (Refused, ValidationError, HttpError, RequestDataTooBig):
    api.add_exception_handler(_error, base.handle_error)


@api.exception_handler(Exception)
def _internal_error(request: HttpRequest, error: Any) -> HttpResponse:
    if cause := log_outage(error):
        return base.error_response(503, "unavailable", retry_message(cause))
    logger.error("%s %s failed", request.method, request.path, exc_info=error)
    return base.error_response(500, "internal", "an internal error; see the server's log")


@csrf_exempt
def _not_found(request: HttpRequest) -> HttpResponse:
    return base.error_response(404, "not_found", "no such route; /api/v1/docs lists them")


def _with_json_405(view: Callable[..., Any]) -> Callable[..., Any]:
    """Ninja refuses a wrong method in plain text, and has no handler for that."""

    @wraps(view)
    def wrapper(request: HttpRequest, **path: Any) -> Any:
        response = view(request, **path)
        if response.status_code == 405:
            allowed = response["Allow"]
            response = base.error_response(405, "not_allowed", f"this route takes {allowed}")
            response["Allow"] = allowed
        return response

    return wrapper


_routes, app_name, _ = api.urls
# Ninja's last route is its root, which it needs for reversing and answers with a page.
urlpatterns = [*_routes[:-1], re_path("", _not_found), _routes[-1]]
for _route in urlpatterns:
    if isinstance(_route, URLPattern):
        # API routes authenticate by token, not by the console's sign-in.
        _route.callback = login_not_required(_with_json_405(_route.callback))
