"""Signing in and out, and changing one's password."""

from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm, SetPasswordForm
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from ctxgc.accounts import sign_ins
from ctxgc.accounts.sign_ins import begin_attempt, clear_attempt
from ctxgc.accounts.users import LINK_LIFETIME, any_password_is_set, redeem_login_link
from ctxgc.models import User
from ctxgc.web.params import safe_redirect_url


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
    values = {"form": form, "passwords": any_password_is_set()}
    return render(request, "accounts/sign_in.html", values)


@login_not_required
@never_cache
@require_safe
def sign_in_by_link(request: HttpRequest, secret: str) -> HttpResponse:
    if request.method == "HEAD":  # link checkers and previews must not use it up
        return HttpResponse()
    if user := redeem_login_link(secret):
        auth.login(request, user)
        return sign_ins.remember_browser(redirect(settings.LOGIN_REDIRECT_URL), user.username)
    # Only bad links are throttled. A good one can't be guessed, and must work during an attack.
    begin_attempt(sign_ins.link_limits(request))
    minutes = LINK_LIFETIME.seconds // 60
    return render(request, "accounts/spent_link.html", {"minutes": minutes}, status=410)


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
