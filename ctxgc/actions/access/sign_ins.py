"""Counting failed sign-ins, so that passwords can't be guessed at speed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils import timezone
from django.utils.crypto import salted_hmac

from ctxgc.errors import TooOften
from ctxgc.models import SignInFailure

REMEMBERED_FOR = timedelta(minutes=15)


@dataclass(frozen=True, slots=True)
class Allowance:
    """How many attempts may fail, of those that have these facts in common."""

    most: int
    facts: tuple[str, ...]

    @property
    def digest(self) -> str:
        return salted_hmac(__name__, ascii(self.facts), algorithm="sha256").hexdigest()


def begin_attempt(allowances: Sequence[Allowance]) -> list[int]:
    """Counts it as failed until it is forgiven, so that attempts made at once all count.

    One that is refused does not count, or trying again would keep a person out for good.
    """
    _check(allowances, own=0)
    now = timezone.now()
    SignInFailure.objects.filter(expires__lte=now).delete()
    failures = SignInFailure.objects.bulk_create(
        SignInFailure(digest=each.digest, expires=now + REMEMBERED_FOR) for each in allowances
    )
    attempt = [failure.id for failure in failures]
    try:
        _check(allowances, own=1)
    except TooOften:
        forgive(attempt)
        raise
    return attempt


def forgive(attempt: list[int]) -> None:
    SignInFailure.objects.filter(id__in=attempt).delete()


def _check(allowances: Sequence[Allowance], own: int) -> None:
    ends: list[datetime] = []
    for allowance in allowances:
        counted = SignInFailure.objects.filter(digest=allowance.digest, expires__gt=timezone.now())
        newest = counted.order_by("-expires").values_list("expires", flat=True)
        ends += newest[allowance.most + own - 1 : allowance.most + own]
    if ends:
        seconds = max(1, math.ceil((max(ends) - timezone.now()).total_seconds()))
        wait = f"{math.ceil(seconds / 60)} minutes" if seconds > 60 else "a minute"
        raise TooOften(f"too many sign-ins have failed; try again in {wait}", seconds)
