"""Rate-limit failed sign-ins, to slow down password guessing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils import timezone
from django.utils.crypto import salted_hmac

from ctxgc.errors import TooOften
from ctxgc.models import SignInFailure

FAILURE_WINDOW = timedelta(minutes=15)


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
        raise TooOften(f"too many sign-ins have failed; try again in {wait}", seconds)
