"""Limits on failed sign-ins, by user name, address and browser."""

import ipaddress
import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.crypto import salted_hmac

from ctxgc.errors import TooOften
from ctxgc.models import SignInFailure, User

FAILURE_WINDOW = timedelta(minutes=15)
MAX_FAILURES_PER_NAME_AND_CLIENT = 5
MAX_FAILURES_PER_ADDRESS = 20
MAX_FAILURES_PER_NAME = 50

BROWSER_COOKIE = "ctxgc_browser"
BROWSER_COOKIE_AGE = timedelta(days=365)


@dataclass(frozen=True, slots=True)
class FailureLimit:
    """A limit on failed attempts that share the same key, such as a username and an address."""

    max_failures: int
    key: tuple[str, ...]

    @property
    def digest(self) -> str:
        return salted_hmac(__name__, ascii(self.key), algorithm="sha256").hexdigest()


def begin_attempt(limits: Sequence[FailureLimit]) -> list[int]:
    """Record an attempt as failed in advance, so that concurrent attempts all count.

    Remove it again if the sign-in succeeds. A refused attempt is not recorded, or retrying would
    lock a person out for good.
    """
    _check_limits(limits, own_rows=0)
    now = timezone.now()
    SignInFailure.objects.filter(expires__lte=now).delete()
    failures = SignInFailure.objects.bulk_create(
        SignInFailure(digest=each.digest, expires=now + FAILURE_WINDOW) for each in limits
    )
    attempt = [failure.id for failure in failures]
    try:
        _check_limits(limits, own_rows=1)
    except TooOften:
        clear_attempt(attempt)
        raise
    return attempt


def clear_attempt(attempt: list[int]) -> None:
    SignInFailure.objects.filter(id__in=attempt).delete()


def _check_limits(limits: Sequence[FailureLimit], own_rows: int) -> None:
    expiries: list[datetime] = []
    for limit in limits:
        counted = SignInFailure.objects.filter(digest=limit.digest, expires__gt=timezone.now())
        newest = counted.order_by("-expires").values_list("expires", flat=True)
        last = limit.max_failures + own_rows - 1
        expiries += newest[last : last + 1]
    if expiries:
        seconds = max(1, math.ceil((max(expiries) - timezone.now()).total_seconds()))
        wait = f"{math.ceil(seconds / 60)} minutes" if seconds > 60 else "a minute"
        raise TooOften(f"too many attempts have failed; try again in {wait}", seconds)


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


def password_change_limits(user: User) -> list[FailureLimit]:
    """Counted apart from sign-ins, so that a stranger's guesses can't stop a change."""
    return [FailureLimit(MAX_FAILURES_PER_NAME_AND_CLIENT, ("password change", str(user.id)))]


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
