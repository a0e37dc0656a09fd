"""Whose failures a sign-in is counted with."""

import ipaddress
import secrets
from datetime import timedelta

from django.conf import settings
from django.http import HttpRequest, HttpResponse

from ctxgc.actions.access.sign_ins import Allowance

MOST_FOR_A_NAME_HERE = 5
MOST_FROM_AN_ADDRESS = 20
MOST_FOR_A_NAME = 50

BROWSER_COOKIE = "ctxgc_browser"
BROWSER_KNOWN_FOR = timedelta(days=365)


def for_password(request: HttpRequest, name: str) -> list[Allowance]:
    """A browser that has signed in by this name is counted alone, so no one can lock it out."""
    browser = request.get_signed_cookie(BROWSER_COOKIE, "", ascii(name), BROWSER_KNOWN_FOR)
    if browser:
        return [Allowance(MOST_FOR_A_NAME_HERE, ("browser", browser))]
    address = _address(request)
    return [
        Allowance(MOST_FOR_A_NAME_HERE, ("name at address", name, address)),
        Allowance(MOST_FROM_AN_ADDRESS, ("address", address)),
        Allowance(MOST_FOR_A_NAME, ("name", name)),
    ]


def for_link(request: HttpRequest) -> list[Allowance]:
    return [Allowance(MOST_FROM_AN_ADDRESS, ("link", _address(request)))]


def remember_browser(response: HttpResponse, name: str) -> HttpResponse:
    response.set_signed_cookie(
        BROWSER_COOKIE,
        secrets.token_hex(16),
        ascii(name),
        max_age=BROWSER_KNOWN_FOR,
        path=settings.LOGIN_URL,
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Strict",
    )
    return response


def _address(request: HttpRequest) -> str:
    """The peer's, unless that is the TLS proxy. One subscriber has a whole /64 of IPv6."""
    try:
        address = ipaddress.ip_address(request.META.get("REMOTE_ADDR", ""))
    except ValueError:
        return ""
    if isinstance(address, ipaddress.IPv6Address):
        return str(address.ipv4_mapped or int(address) >> 64)
    return str(address)
