"""Learning a provider's real limit: a smaller payload is tried, and kept only if it is answered."""

from collections.abc import Mapping

from ctxgc.actions.actor import COLLECTOR
from ctxgc.actions.resending.calibration import calibrate, counted_tokens
from ctxgc.actions.runs import Cause
from ctxgc.actions.writing import run_plan
from ctxgc.engine.plan import make_plan
from ctxgc.engine.rewind import collect_from_scratch
from ctxgc.llm.overflow import OVERFLOW_STATUSES, Overflow
from ctxgc.models import Run, Session
from ctxgc.queries.heap import heap_to_collect, limits_of, load_messages
from ctxgc.queries.payload import PayloadContext, build_context

# After an overflow that no figure explains, payloads stay under this share of the refused one.
DEEPER = 0.8


def trial_payload(
    session: Session,
    refused: PayloadContext,
    overflow: Overflow,
    last: int,
    texts: Mapping[int, str],
) -> PayloadContext:
    """The payload under a lower limit, for a request that ends at message `last`.

    `texts` is the request's own system text. The limit is set on `session`, which is not saved.
    """
    _lower_limit(session, refused, overflow)
    heap = heap_to_collect(session)
    same_text = all(heap.parts[id].text == text for id, text in texts.items() if id in heap.parts)
    if session.message_count == last and same_text:
        return build_context(session, make_plan(heap).heap, sending=True)
    history = load_messages(session.parts.filter(message__number__lte=last))
    return build_context(session, collect_from_scratch(heap, history, texts), sending=True)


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
