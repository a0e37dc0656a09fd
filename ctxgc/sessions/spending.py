"""A session's running costs, compared with sending the whole history each time."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from django.db.models import Sum

from ctxgc.engine.plan import Plan
from ctxgc.engine.prices import (
    SAME_COST,
    RequestSize,
    estimated_costs,
    reported_costs,
    unchanged_tokens,
)
from ctxgc.engine.tokens import MESSAGE_TOKENS, PRIMING_TOKENS
from ctxgc.engine.values import Role
from ctxgc.formats.dialects.replies import ReplyUsage
from ctxgc.formats.values import ReceivedMessage
from ctxgc.llm.catalogue import model_prices
from ctxgc.models import Session


def charge_for_reply(session: Session, messages: Sequence[ReceivedMessage]) -> None:
    """Call before an append. If it includes a reply, charge for the payload that produced it."""
    if session.message_count and any(r.message.role is Role.ASSISTANT for r in messages):
        charge_request(
            session, session, session.payload_tokens, ReplyUsage(), untouched=session.observed
        )


def charge_request(
    session: Session, then: Session, tokens: int, usage: ReplyUsage, *, untouched: bool
) -> None:
    """Count a request with a payload of `tokens`.

    `then` is the session as it was at the time. An `untouched` request was sent with its whole
    history, and saved nothing.
    """
    framing = PRIMING_TOKENS + MESSAGE_TOKENS * (then.message_count - then.dropped_count)
    counted = then.resent_tokens + then.tool_tokens + framing
    whole = RequestSize(round(counted * then.calibration), then.whole_tokens)
    sent = whole if untouched else RequestSize(tokens, then.cached_tokens)
    hour_share = usage.hour_write_tokens / max(1, usage.cache_write_tokens)
    prices = model_prices(then.model).with_hour_writes(hour_share)
    if usage.input_tokens:
        cache = usage.cache_read_tokens, usage.cache_write_tokens
        cost, whole_cost = reported_costs(prices, sent, whole, usage.input_tokens, *cache)
    else:
        cost, whole_cost = estimated_costs(prices, sent, whole)
    session.request_count += 1
    session.reported_count += bool(usage.input_tokens)
    session.unpriced_count += prices.assumed
    session.sent_cost += cost
    session.whole_cost += whole_cost
    session.whole_tokens = whole.tokens
    if session.run_count == then.run_count:
        session.cached_tokens = sent.tokens


def charge_recall(session: Session, tokens: int, usage: ReplyUsage) -> None:
    """Count a request that would not have been made if nothing had been collected."""
    before = session.whole_cost, session.whole_tokens
    charge_request(session, session, tokens, usage, untouched=False)
    session.whole_cost, session.whole_tokens = before


def record_cache_break(session: Session, plan: Plan, *, rewritten: bool) -> None:
    """Lower the cached token count after a run.

    `rewritten` means that text was edited before planning, so the plan does not show the change.
    """
    if not session.cached_tokens or plan.empty:
        return
    kept = 0 if rewritten else unchanged_tokens(plan.before, plan.after, plan.heap.meter)
    if kept is not None:
        session.cached_tokens = min(session.cached_tokens, round(kept * session.calibration))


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
