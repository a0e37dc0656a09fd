"""Learns from a provider's answers: how it counts tokens, and what its real limit is."""

import math
from collections.abc import Mapping, Sequence

from ctxgc.engine.layout.payload import TokenCategory
from ctxgc.engine.plan import make_plan
from ctxgc.llm.overflow import OVERFLOW_STATUSES, Overflow
from ctxgc.models import Run, Session
from ctxgc.sessions.actor import COLLECTOR
from ctxgc.sessions.heap import heap_to_collect, limits_of
from ctxgc.sessions.payload import PayloadContext, build_context, heap_for_request
from ctxgc.sessions.runs import Cause
from ctxgc.sessions.writing import run_plan

# A report outside this range is about some other request, or is a provider's mistake.
PLAUSIBLE = (0.25, 8.0)
# On smaller payloads the provider's fixed overhead would be taken for a ratio.
MIN_SAMPLE_TOKENS = 400
# Every change of the ratio is kept for earlier payloads. So it is rounded up to a hundredth, and
# stays while it is no more than this above the provider's.
RATIO_TOLERANCE = 0.02
# After an overflow that no figure explains, payloads stay under this share of the refused one.
DEEPER = 0.8


def calibrate(session: Session, sent: PayloadContext, input_tokens: int) -> bool:
    """Takes the provider's count for a payload. False if it was of no use.

    Only the ratio is kept, and only from a payload that no run has changed since: an old total
    would show an overflow that a collection has already put right.
    """
    counted = counted_tokens(sent)
    ratio = input_tokens / counted
    if counted < MIN_SAMPLE_TOKENS or not PLAUSIBLE[0] <= ratio <= PLAUSIBLE[1]:
        return False
    if (session.run_count, session.model) != (sent.session.run_count, sent.session.model):
        return False
    # An estimate is only ever raised: a payload that is too small is never rejected.
    if not 0 <= session.calibration - max(1.0, ratio) <= RATIO_TOLERANCE:
        session.calibration = max(1.0, math.ceil(100 * input_tokens / counted) / 100)
    return True


def counted_tokens(sent: PayloadContext) -> int:
    return sent.payload.tokens - sent.payload.shares[TokenCategory.CALIBRATION]


def trial_payload(
    session: Session,
    refused: PayloadContext,
    overflow: Overflow,
    request: tuple[Sequence[int], Mapping[int, str]] | None,
) -> PayloadContext:
    """The payload under a lower limit, which is set on `session` but not saved.

    If the session does not end with the `request`, that has its messages' ids and system text.
    """
    _lower_limit(session, refused, overflow)
    if request:
        heap = heap_for_request(session, *request, afresh=True)
    else:
        heap = make_plan(heap_to_collect(session)).heap
    return build_context(session, heap, sending=True)


def keep_limit(session: Session, trial: Session) -> None:
    """Stores the limit that a trial has confirmed, and its collection. The session is locked."""
    if session.model != trial.model:
        return
    session.calibration = trial.calibration
    session.ceiling, session.ceiling_reserve = trial.ceiling, trial.ceiling_reserve
    note = "The provider refused the payload as too large"
    run_plan(session, Cause(Run.Kind.COLLECTION, COLLECTOR, note))


def _lower_limit(session: Session, refused: PayloadContext, overflow: Overflow) -> None:
    calibrate(session, refused, overflow.input_tokens)
    size = int(counted_tokens(refused) * session.calibration)
    # If the last request's trial was refused too, this one has to go further.
    previous = session.exchanges.order_by("-id").first()
    if previous and previous.retried and previous.status in OVERFLOW_STATUSES:
        size = min(size, previous.payload_tokens)
    reserve = 0 if overflow.input_limit else session.reply_tokens
    if limit := overflow.input_limit or overflow.window:
        session.ceiling = max(limit - (reserve or limit // 8), limit // 10)
        session.ceiling_reserve = limit - session.ceiling if reserve else 0
    if limits_of(session).budget >= size:
        session.ceiling, session.ceiling_reserve = max(1, int(size * DEEPER)), reserve
