"""Middleware for all pages: access, security headers, error pages and expired sign-ins."""

from typing import Any

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.utils.cache import patch_vary_headers
from django.utils.deprecation import MiddlewareMixin
from django_htmx.http import HttpResponseClientRedirect, trigger_client_event

from ctxgc.accounts.access import authorize
from ctxgc.errors import BadInput, Forbidden, NotFound, Refused, TooBig, TooOften
from ctxgc.models import Experiment, Purge, Session, Upload
from ctxgc.web.formatting import as_sentence
from ctxgc.web.params import ConsoleRequest, safe_redirect_url, signed_in_user
from ctxgc.web.pin_check import PinNeedsConfirmation, ask_to_confirm

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
    " form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
# The htmx event that makes a session's page refresh itself.
SESSION_CHANGED_EVENT = "session-changed"
# Every route that starts like this is about one row, and goes by the rights in its project.
ROUTE_MODELS: dict[str, Any] = {
    "sessions/<str:id>/": Session,
    "lab/<int:id>/": Experiment,
    "purges/<int:id>/": Purge,
    "import/<int:id>/": Upload,
}


class SanitizeInputMiddleware(MiddlewareMixin):
    """Stops NUL and odd encodings before Django's own code sends them to PostgreSQL."""

    def process_request(self, request: HttpRequest) -> None:
        request.encoding = "utf-8"  # and not any codec that the request may name
        request.COOKIES = cookies_without_nul(request)

    def process_view(self, request: HttpRequest, *_: object) -> HttpResponse | None:
        if not (request.path.startswith("/admin/") and request.user.is_staff):
            return None
        fields = [*request.GET.lists(), *request.POST.lists()]
        if any("\x00" in "".join([name, *texts]) for name, texts in [(request.path, []), *fields]):
            cause = "The admin can’t take a NUL character."
            return render(request, "refused.html", {"cause": cause}, status=400)
        return None


def cookies_without_nul(request: HttpRequest) -> dict[str, str]:
    return {name: value for name, value in request.COOKIES.items() if "\x00" not in value}


class ConsoleMiddleware(MiddlewareMixin):
    def process_view(
        self, request: ConsoleRequest, view: object, args: object, kwargs: dict[str, Any]
    ) -> HttpResponse | None:
        """Authorizes the row that the address names, so that no view can forget to."""
        route = request.resolver_match.route if request.resolver_match else ""
        model = next((m for start, m in ROUTE_MODELS.items() if route.startswith(start)), None)
        if model is None or (user := signed_in_user(request)).is_admin:
            return None
        try:
            row = authorize(user, model, kwargs["id"], write=request.method not in ("GET", "HEAD"))
        except Refused as refusal:
            return self.process_exception(request, refusal)
        user.current_project = row.project_id
        return None

    def process_exception(self, request: ConsoleRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, PinNeedsConfirmation):
            back = safe_redirect_url(request, request.headers.get("Referer"), "/")
            return ask_to_confirm(request, error.sizes, back)
        if not isinstance(error, Refused | PermissionDenied):
            return None
        status, template = _status_and_template(error)
        cause = as_sentence(str(error))
        if request.htmx:
            response = HttpResponse(cause, content_type="text/plain; charset=utf-8", status=status)
        else:
            response = render(request, template, {"cause": cause}, status=status)
        if isinstance(error, TooOften):
            response["Retry-After"] = error.seconds
        page_is_stale = request.htmx and status == 409
        return trigger_client_event(response, SESSION_CHANGED_EVENT) if page_is_stale else response

    def process_response(
        self, request: ConsoleRequest, response: HttpResponseBase
    ) -> HttpResponseBase:
        if request.htmx and response.get("Location", "").startswith(f"{settings.LOGIN_URL}?"):
            # htmx would follow the redirect, and swap the sign-in page into a fragment.
            sign_in = redirect_to_login(request.htmx.current_url_abs_path or "/")
            response = HttpResponseClientRedirect(sign_in.url)
        response.setdefault("Content-Security-Policy", CONTENT_SECURITY_POLICY)
        response.setdefault("Cache-Control", "private, no-cache")
        patch_vary_headers(response, ["HX-Request"])
        return response


def _status_and_template(error: Exception) -> tuple[int, str]:
    if isinstance(error, Forbidden | PermissionDenied):
        return 403, "403.html"
    if isinstance(error, NotFound):
        return 404, "404.html"
    if isinstance(error, TooOften):
        return 429, "accounts/throttled.html"
    if isinstance(error, TooBig):
        return 413, "refused.html"
    return 400 if isinstance(error, BadInput) else 409, "refused.html"
