"""Update the running costs on a locked session. Nothing here queries the database."""

from collections.abc import Sequence

from ctxgc.engine import spending
from ctxgc.engine.plan import Plan
from ctxgc.engine.spending import RequestSize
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
    framing = PRIMING_TOKENS + MESSAGE_TOKENS * then.message_count
    counted = then.history_tokens + then.tool_tokens + framing
    whole = RequestSize(round(counted * then.calibration), then.whole_tokens)
    sent = whole if untouched else RequestSize(tokens, then.cached_tokens)
    prices = model_prices(then.model)
    if usage.input_tokens:
        cache = usage.cache_read_tokens, usage.cache_write_tokens
        cost, whole_cost = spending.reported_costs(prices, sent, whole, usage.input_tokens, *cache)
    else:
        cost, whole_cost = spending.estimated_costs(prices, sent, whole)
    session.request_count += 1
    session.reported_count += bool(usage.input_tokens)
    session.unpriced_count += prices.assumed
    session.sent_cost += cost
    session.whole_cost += whole_cost
    session.whole_tokens = whole.tokens
    if session.run_count == then.run_count:
        session.cached_tokens = sent.tokens


def record_cache_break(session: Session, plan: Plan, *, rewritten: bool) -> None:
    """Lower the cached token count after a run.

    `rewritten` means that text was edited before planning, so the plan does not show the change.
    """
    if not session.cached_tokens or plan.empty:
        return
    kept = 0 if rewritten else spending.unchanged_tokens(plan.before, plan.after, plan.heap.meter)
    if kept is not None:
        session.cached_tokens = min(session.cached_tokens, round(kept * session.calibration))
