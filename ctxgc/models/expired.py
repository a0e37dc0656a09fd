"""How long the rows about single requests are kept, and what is left of them afterwards."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from django.db import models
from django.db.models import Aggregate, Count, Q, QuerySet, Sum

from ctxgc.models.session import Session

KEPT_FOR = timedelta(days=30)

# Column of `ExpiredTotals` -> how exchanges, or calls, add up to it.
_OBSERVED = Q(observed=True, status=200)
EXCHANGE_SUMS = {
    "observed_requests": Count("id", filter=_OBSERVED),
    "observed_history_tokens": Sum("history_tokens", filter=_OBSERVED, default=0),
    "observed_payload_tokens": Sum("payload_tokens", filter=_OBSERVED, default=0),
}
CALL_SUMS = {
    "calls": Count("id"),
    "call_input_tokens": Sum("input_tokens", default=0),
    "call_output_tokens": Sum("output_tokens", default=0),
    "call_cost": Sum("cost", default=0.0),
    "priced_calls": Count("cost"),
}


class ExpiredTotals(models.Model):
    """The sums of a session's exchanges and calls that have been deleted for their age."""

    session = models.OneToOneField(Session, models.CASCADE, related_name="expired_totals")
    observed_requests = models.PositiveIntegerField(default=0)
    observed_history_tokens = models.PositiveBigIntegerField(default=0)
    observed_payload_tokens = models.PositiveBigIntegerField(default=0)
    calls = models.PositiveIntegerField(default=0)
    call_input_tokens = models.PositiveBigIntegerField(default=0)
    call_output_tokens = models.PositiveBigIntegerField(default=0)
    call_cost = models.FloatField(default=0)
    priced_calls = models.PositiveIntegerField(default=0)

    class Meta:
        verbose_name_plural = "expired totals"

    def __str__(self) -> str:
        return f"Expired totals of {self.session_id}"


def lifetime_totals(
    session: Session, rows: QuerySet[Any], sums: Mapping[str, Aggregate]
) -> list[Any]:
    """Each of `sums`, in order, over the session's `rows` and those that have expired."""
    stored = ExpiredTotals.objects.filter(session=session).values(*sums)
    while True:
        expired, kept = stored.first(), rows.aggregate(**sums)
        if stored.first() == expired:  # no rows expired between the two reads
            return [kept[name] + (expired[name] if expired else 0) for name in sums]
