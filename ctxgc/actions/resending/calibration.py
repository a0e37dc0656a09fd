"""Correcting our token counts by what a provider reports."""

from ctxgc.engine.payload import TokenCategory
from ctxgc.models import Session
from ctxgc.queries.payload import PayloadContext

# A report outside this range is about some other request, or is a provider's mistake.
PLAUSIBLE = (0.25, 8.0)
# On smaller payloads the provider's fixed overhead would be taken for a ratio.
MIN_SAMPLE_TOKENS = 400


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
    session.calibration = max(1.0, ratio)
    return True


def counted_tokens(sent: PayloadContext) -> int:
    return sent.payload.tokens - sent.payload.shares[TokenCategory.CALIBRATION]
