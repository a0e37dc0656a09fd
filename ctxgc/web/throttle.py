"""Limits on failed sign-ins, by user name, address and browser."""

import ipaddress
import secrets
from datetime import timedelta

from django.conf import settings
from django.http import HttpRequest, HttpResponse

from ctxgc.actions.access.sign_ins import FailureLimit

MAX_FAILURES_PER_NAME_AND_CLIENT = 5
MAX_FAILURES_PER_ADDRESS = 20
MAX_FAILURES_PER_NAME = 50

BROWSER_COOKIE = "ctxgc_browser"
BROWSER_COOKIE_AGE = timedelta(days=365)


def password_limits(request: HttpRequest, name: str) -> list[FailureLimit]:
    """A browser that signed in with this name before has its own limit, to prevent lock-outs."""
    browser = request.get_signed_cookie(BROWSER_COOKIE, "", ascii(name), BROWSER_COOKIE_AGE)
    if browser:
        return [FailureLimit(MAX_FAILURES_PER_NAME_AND_CLIENT, ("browser", browser))]
    address = _client_address(request)
    return [
        FailureLimit(MAX_FAILURES_PER_NAME_AND_CLIENT, ("name at address", name, address)),
        FailureLimit(MAX_FAILURES_PER_ADDRESS, ("address", address)),
        FailureLimit(MAX_FAILURES_PER_NAME, ("name", name)),
    ]


def link_limits(request: HttpRequest) -> list[FailureLimit]:
    return [FailureLimit(MAX_FAILURES_PER_ADDRESS, ("link", _client_address(request)))]


def remember_browser(response: HttpResponse, name: str) -> HttpResponse:
    response.set_signed_cookie(
        BROWSER_COOKIE,
        secrets.token_hex(16),
        ascii(name),
        max_age=BROWSER_COOKIE_AGE,
        path=settings.LOGIN_URL,
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Strict",
    )
    return response


def _client_address(request: HttpRequest) -> str:
    """The client's IP address, or its /64 for IPv6, since one subscriber has a whole /64."""
    try:
        address = ipaddress.ip_address(request.META.get("REMOTE_ADDR", ""))
    except ValueError:
        return ""
    if isinstance(address, ipaddress.IPv6Address):
        return str(address.ipv4_mapped or int(address) >> 64)
    return str(address)
