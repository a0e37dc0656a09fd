"""What holds for every page: its headers, and how a refusal or a lapsed sign-in is answered."""

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.utils.cache import patch_vary_headers
from django.utils.deprecation import MiddlewareMixin
from django_htmx.http import HttpResponseClientRedirect, trigger_client_event

from ctxgc.errors import BadInput, NotFound, Refused
from ctxgc.web.request import Request
from ctxgc.web.wording import sentence

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
    " form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
# The event on which a session's page fetches what has changed.
CHANGED = "session-changed"


class ConsoleMiddleware(MiddlewareMixin):
    def process_exception(self, request: Request, error: Exception) -> HttpResponse | None:
        if not isinstance(error, Refused | PermissionDenied):
            return None
        status, template = _answer_to(error)
        cause = sentence(str(error))
        if not request.htmx:
            return render(request, template, {"cause": cause}, status=status)
        response = HttpResponse(cause, content_type="text/plain; charset=utf-8", status=status)
        # A conflict means that the page is behind the session.
        return trigger_client_event(response, CHANGED) if status == 409 else response

    def process_response(self, request: Request, response: HttpResponseBase) -> HttpResponseBase:
        if request.htmx and response.get("Location", "").startswith(f"{settings.LOGIN_URL}?"):
            # htmx would follow the redirect, and swap the sign-in page into a fragment.
            sign_in = redirect_to_login(request.htmx.current_url_abs_path or "/")
            response = HttpResponseClientRedirect(sign_in.url)
        response.setdefault("Content-Security-Policy", CONTENT_SECURITY_POLICY)
        response.setdefault("Cache-Control", "private, no-cache")
        patch_vary_headers(response, ["HX-Request"])
        return response


def _answer_to(error: Exception) -> tuple[int, str]:
    if isinstance(error, PermissionDenied):
        return 403, "403.html"
    if isinstance(error, NotFound):
        return 404, "404.html"
    return 400 if isinstance(error, BadInput) else 409, "refused.html"
