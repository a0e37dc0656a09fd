"""Net cost: what was paid, summaries included, compared with sending the whole history."""

from dataclasses import dataclass, fields

from django.db.models import Sum

from ctxgc.engine.lab.verdict import SAME_COST
from ctxgc.models import Session


@dataclass(frozen=True, slots=True)
class Costs:
    """A session's running totals, or the sums of all sessions'."""

    request_count: int
    reported_count: int
    unpriced_count: int
    sent_cost: float
    whole_cost: float
    summary_cost: float

    @property
    def paid(self) -> float:
        return self.sent_cost + self.summary_cost

    @property
    def net(self) -> float:
        """Negative if collecting has saved money."""
        net = self.paid - self.whole_cost
        return net if abs(net) > SAME_COST * self.whole_cost else 0.0

    @property
    def saved(self) -> float:
        return -self.net

    @property
    def percent(self) -> int:
        return round(100 * abs(self.net) / self.whole_cost) if self.whole_cost else 0

    @property
    def estimated(self) -> bool:
        return self.reported_count < self.request_count or self.unpriced_count > 0


def costs_of(session: Session) -> Costs:
    return Costs(*(getattr(session, field.name) for field in fields(Costs)))


def cost_sums() -> dict[str, Sum]:
    """Aggregates for a queryset of sessions, in the field order of `Costs`."""
    return {f"all_{field.name}": Sum(field.name, default=0) for field in fields(Costs)}
