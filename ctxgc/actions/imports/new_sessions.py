"""Making many sessions from whole histories, with a few statements for all of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ctxgc.actions.append import Arrival, insert_arrivals, take_in
from ctxgc.actions.inserting import insert
from ctxgc.actions.resending.resend import Resent, screened_envelope, screened_title
from ctxgc.actions.sessions import new_session, screened_setup
from ctxgc.actions.writing import changing, collect_if_due, note_size
from ctxgc.engine.heap import Heap
from ctxgc.engine.layout import lay_out
from ctxgc.engine.plan import due
from ctxgc.engine.summaries import summary_trigger
from ctxgc.formats.purge.finder import Finder
from ctxgc.models import Policy, Session
from ctxgc.queries.heap import empty_heap
from ctxgc.queries.purge.screen import screened


@dataclass(frozen=True, slots=True)
class Founding:
    """A session with its history, none of which is stored yet."""

    session: Session
    heap: Heap
    arrivals: Sequence[Arrival]
    due: bool  # for a collection or a summary


def can_found(resent: Resent) -> bool:
    """A parent's summary and a compaction each need a log entry before the history is whole."""
    return not (resent.parent or resent.conversation.events)


def prepare(resent: Resent, policy: Policy, strings: Finder) -> Founding:
    """Writes nothing, so one that is refused leaves the others as they are.

    `strings` are those that have been purged everywhere.
    """
    conversation = resent.conversation
    session = new_session(
        resent.owner,
        screened_setup(replace(resent.setup, title=screened_title(resent, strings)), strings),
        policy,
        key=resent.key,
        dialect=conversation.dialect,
        envelope=screened_envelope(resent, strings),
        version=1,
        **resent.columns,
    )
    sent = conversation.messages
    heap, arrivals = take_in(
        session, sent, screened(sent, strings), empty_heap(session), resent.hashes
    )
    payload = lay_out(heap)
    note_size(session, heap, payload)
    trigger = due(heap, payload.counted) or summary_trigger(heap, payload.counted)
    return Founding(session, heap, arrivals, trigger is not None)


def found_all(foundings: Sequence[Founding]) -> None:
    """Within a transaction that has locked the owner and seen no session with these keys."""
    sessions = [founding.session for founding in foundings]
    insert(Session, [vars(session) for session in sessions])
    insert_arrivals(sessions, [each for founding in foundings for each in founding.arrivals])
    for founding in foundings:
        founding.session._state.adding = False
        if founding.due:
            with changing(founding.session) as session:
                collect_if_due(session, founding.heap, keep=False)
