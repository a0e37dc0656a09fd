"""Counting failed sign-ins, so that passwords can't be guessed at speed.

An attempt is a row that expires, in Django's table of sign-ins. Every process shares that table,
it needs no Redis, and no backup has it. The keys are signed, so none can be sent as a cookie.
"""

import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.contrib.sessions.models import Session as Row
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.crypto import salted_hmac

from ctxgc.errors import TooOften

REMEMBERED_FOR = timedelta(minutes=15)


@dataclass(frozen=True, slots=True)
class Allowance:
    """How many attempts may fail, of those that have these facts in common."""

    most: int
    facts: tuple[str, ...]

    @property
    def prefix(self) -> str:
        return salted_hmac(__name__, ascii(self.facts), algorithm="sha256").hexdigest()[:28]

    def rows(self) -> QuerySet[Row]:
        return Row.objects.filter(pk__startswith=self.prefix, expire_date__gt=timezone.now())


def begin_attempt(allowances: Sequence[Allowance]) -> list[str]:
    """Counts it as failed until it is forgiven, so that attempts made at once all count.

    One that is refused does not count, or trying again would keep a person out for good.
    """
    _check(allowances, own=0)
    now = timezone.now()
    Row.objects.filter(expire_date__lte=now).delete()
    keys = [allowance.prefix + secrets.token_hex(6) for allowance in allowances]
    Row.objects.bulk_create(Row(pk=key, expire_date=now + REMEMBERED_FOR) for key in keys)
    try:
        _check(allowances, own=1)
    except TooOften:
        forgive(keys)
        raise
    return keys


def forgive(attempt: list[str]) -> None:
    Row.objects.filter(pk__in=attempt).delete()


def _check(allowances: Sequence[Allowance], own: int) -> None:
    ends: list[datetime] = []
    for allowance in allowances:
        newest = allowance.rows().order_by("-expire_date").values_list("expire_date", flat=True)
        ends += newest[allowance.most + own - 1 : allowance.most + own]
    if ends:
        seconds = max(1, math.ceil((max(ends) - timezone.now()).total_seconds()))
        wait = f"{math.ceil(seconds / 60)} minutes" if seconds > 60 else "a minute"
        raise TooOften(f"too many sign-ins have failed; try again in {wait}", seconds)
