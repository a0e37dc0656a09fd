"""Signing in and out, and changing one's password."""

import logging
from contextlib import suppress
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm, SetPasswordForm
from django.core import signing
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.crypto import constant_time_compare
from django.utils.encoding import iri_to_uri
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from ctxgc.accounts import sign_ins
from ctxgc.accounts.sign_ins import begin_attempt, clear_attempt
from ctxgc.accounts.users import (
    LINK_LIFETIME,
    any_password_is_set,
    get_or_create_oidc_user,
    redeem_login_link,
)
from ctxgc.errors import NotFound, Refused, SignInFailed
from ctxgc.models import User
from ctxgc.web.formatting import as_sentence
from ctxgc.web.params import safe_redirect_url

# A sign-in that is under way at the provider. A cookie, so that strangers can't fill the database.
OIDC_COOKIE = "ctxgc_oidc"
OIDC_COOKIE_SECONDS = 15 * 60
MAX_NEXT_CHARS = 2_000  # more would not fit the cookie

logger = logging.getLogger(__name__)


@login_not_required
@sensitive_post_parameters()
@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def sign_in(request: HttpRequest) -> HttpResponse:
    form = AuthenticationForm(request, request.POST if request.method == "POST" else None)
    next_url = safe_redirect_url(request, request.GET.get("next"), settings.LOGIN_REDIRECT_URL)
    if form.is_bound:
        name = form.fields["username"].to_python(request.POST.get("username")) or ""
        attempt = begin_attempt(sign_ins.password_limits(request, name))
        if form.is_valid():
            clear_attempt(attempt)
            auth.login(request, form.get_user())
            return sign_ins.remember_browser(HttpResponseRedirect(next_url), name)
    if request.user.is_authenticated:
        return HttpResponseRedirect(next_url)
    values = {
        "form": form,
        "passwords": any_password_is_set(),
        "provider": urlsplit(settings.OIDC_ISSUER).hostname,
        "next": next_url,
    }
    return render(request, "accounts/sign_in.html", values)


@login_not_required
@never_cache
@require_safe
def sign_in_by_link(request: HttpRequest, secret: str) -> HttpResponse:
    if request.method == "HEAD":  # link checkers and previews must not use it up
        return HttpResponse()
    if user := redeem_login_link(secret):
        auth.login(request, user)
        page = safe_redirect_url(request, request.GET.get("next"), settings.LOGIN_REDIRECT_URL)
        return sign_ins.remember_browser(HttpResponseRedirect(page), user.username)
    # Only bad links are throttled. A good one can't be guessed, and must work during an attack.
    begin_attempt(sign_ins.link_limits(request))
    minutes = LINK_LIFETIME.seconds // 60
    return render(request, "accounts/spent_link.html", {"minutes": minutes}, status=410)


@login_not_required
@never_cache
@require_safe
def oidc_start(request: HttpRequest) -> HttpResponse:
    """Reached by a link: the content security policy stops a form that leads to another site."""
    callback_url = _oidc_callback_url(request)
    from ctxgc.accounts import oidc

    next_url = iri_to_uri(safe_redirect_url(request, request.GET.get("next"), ""))
    if not 0 < len(next_url) <= MAX_NEXT_CHARS:
        next_url = settings.LOGIN_REDIRECT_URL
    try:
        url, pending = oidc.begin(callback_url)
    except SignInFailed as error:
        logger.warning("A sign-in could not start: %s", error)
        return _sign_in_failed(request, str(error), next_url, status=502)
    response = HttpResponseRedirect(url)
    response.set_cookie(
        OIDC_COOKIE,
        signing.dumps(pending | {"next": next_url}, salt=OIDC_COOKIE),
        max_age=OIDC_COOKIE_SECONDS,
        path=reverse("oidc-callback"),
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Lax",
    )
    return response


@login_not_required
@never_cache
@require_safe
def oidc_callback(request: HttpRequest) -> HttpResponse:
    callback_url = _oidc_callback_url(request)
    from ctxgc.accounts import oidc

    pending: dict[str, str] = {}
    with suppress(signing.BadSignature):
        cookie = request.COOKIES.get(OIDC_COOKIE, "")
        pending = signing.loads(cookie, salt=OIDC_COOKIE, max_age=OIDC_COOKIE_SECONDS)
    # Before all else, so that a made-up link can neither sign in nor put its words on our page.
    if not (pending and constant_time_compare(pending["state"], request.GET.get("state", ""))):
        cause = "this sign-in has expired, or is not the last one that this browser started"
        return _sign_in_failed(request, cause, settings.LOGIN_REDIRECT_URL, status=400)
    try:
        user = get_or_create_oidc_user(oidc.finish(callback_url, pending, request.GET))
    except SignInFailed as error:
        logger.warning("A sign-in failed: %s", error)
        status = 403 if "error" in request.GET else 502
        response = _sign_in_failed(request, str(error), pending["next"], status=status)
    else:
        if user.is_active:
            auth.login(request, user)
            response = HttpResponseRedirect(pending["next"])
        else:
            cause = f"an admin has made the user {user.username} inactive"
            response = _sign_in_failed(request, cause, pending["next"], status=403)
    response.delete_cookie(OIDC_COOKIE, reverse("oidc-callback"))
    return response


def _oidc_callback_url(request: HttpRequest) -> str:
    if not settings.OIDC_ISSUER:
        raise NotFound("sign-in by OpenID Connect is not set up")
    return request.build_absolute_uri(reverse("oidc-callback"))


def _sign_in_failed(request: HttpRequest, cause: str, next_url: str, status: int) -> HttpResponse:
    values = {"cause": as_sentence(cause), "next": next_url}
    return render(request, "accounts/sign_in_failed.html", values, status=status)


@login_not_required
@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    auth.logout(request)
    return redirect("login")


@sensitive_post_parameters()
@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def change_password(request: HttpRequest) -> HttpResponse:
    user = request.user
    assert isinstance(user, User)
    if not user.can_set_password:
        raise Refused("you sign in through a provider, so change your password there")
    form_class = PasswordChangeForm if user.has_usable_password() else SetPasswordForm
    form = form_class(user, request.POST if request.method == "POST" else None)
    if form.is_bound:
        attempt = begin_attempt(sign_ins.password_change_limits(user))
        if "old_password" not in form.errors:
            clear_attempt(attempt)
        if form.is_valid():
            # Only this column: an admin may have changed the user's rights in the meantime.
            form.save(commit=False).save(update_fields=["password"])
            auth.update_session_auth_hash(request, user)
            messages.success(request, "Your password is saved.")
            return redirect(settings.LOGIN_REDIRECT_URL)
    return render(request, "accounts/password.html", {"form": form})
