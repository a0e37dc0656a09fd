"""Correcting our counts and limits by what a provider reports. For sessions that are locked."""

from ctxgc.engine.payload import Share
from ctxgc.llm.overflow import Overflow
from ctxgc.models import Session
from ctxgc.queries.heap import limits_of
from ctxgc.queries.payload import Context

# A report outside this range is about some other request, or is a provider's mistake.
PLAUSIBLE = (0.25, 8.0)
# On smaller payloads the provider's fixed overhead would be taken for a ratio.
SMALLEST_SAMPLE = 400
# After an overflow that no figure explains, payloads stay under this share of the refused one.
DEEPER = 0.8


def calibrate(session: Session, sent: Context, input_tokens: int) -> bool:
    """Takes the provider's count for a payload. False if it was of no use.

    Only the ratio is kept, and only from a payload that no run has changed since: an old total
    would show an overflow that a collection has already put right.
    """
    counted = _counted(sent)
    ratio = input_tokens / counted
    if counted < SMALLEST_SAMPLE or not PLAUSIBLE[0] <= ratio <= PLAUSIBLE[1]:
        return False
    if (session.run_count, session.model) != (sent.session.run_count, sent.session.model):
        return False
    # An estimate is only ever raised: a payload that is too small is never rejected.
    session.calibration = max(1.0, ratio)
    return True


def learn_from_overflow(session: Session, sent: Context, overflow: Overflow) -> None:
    """Brings the budget under the size of a payload that the provider has refused."""
    calibrate(session, sent, overflow.input_tokens)
    refused = int(_counted(sent) * session.calibration)
    if overflow.window:
        reserve = session.reply_tokens or overflow.window // 8
        session.ceiling = max(overflow.window - reserve, overflow.window // 10)
    if limits_of(session).budget >= refused:
        session.ceiling = max(1, int(refused * DEEPER))


def _counted(sent: Context) -> int:
    return sent.payload.tokens - sent.payload.shares[Share.CALIBRATION]
