"""What a payload with an index carries from the database: log lines, and what was pruned.

The engine plans with fixed room for the lines, since a run writes its own. A size that is stored or
shown has to count the real ones.
"""

from collections.abc import Mapping
from itertools import groupby
from operator import itemgetter

from ctxgc.engine.heap import Heap, PrunedRange
from ctxgc.engine.layout.build import counting_log
from ctxgc.engine.layout.context_metadata import MAX_PRUNED_LINES
from ctxgc.engine.layout.payload import Payload
from ctxgc.engine.plan import Plan
from ctxgc.engine.states import parts_out_of_state
from ctxgc.engine.values import State
from ctxgc.models import Part, Record, Session
from ctxgc.models.log import CLIENT_KINDS
from ctxgc.sessions.lookups import batches

LOG_RECORDS = 5
MAX_RUNS_SEARCHED = 100


def log_lines(session: Session, coming: Plan | None = None) -> list[str]:
    """The newest records of ctxgc's own runs, or as they will be once `coming` is logged.

    The client knows what it has dropped.
    """
    ahead = coming is not None
    recent = (session.run_count + ahead - MAX_RUNS_SEARCHED, session.run_count)
    own = session.runs.filter(number__range=recent).exclude(kind__in=CLIENT_KINDS)
    newest = own.order_by("-number").values("number")[: LOG_RECORDS - ahead]
    runs = session.runs.filter(number__in=newest, hidden_from_agent=False)
    records = Record.objects.filter(run__in=runs).order_by("-id")
    rows = records.values_list("part__number", "new_fate", "new_reason", "reclaimed")[:LOG_RECORDS]
    changes = coming.changes[-LOG_RECORDS:] if coming else ()
    new = [(c.after.id, c.after.fate, c.after.placement.reason, c.reclaimed) for c in changes]
    return [
        f"part {part} {fate}{f' ({reason})' if reason else ''}, {reclaimed} tokens reclaimed"
        for part, fate, reason, reclaimed in [*reversed(list(rows)), *new][-LOG_RECORDS:]
    ]


def sized_as_sent(
    session: Session, heap: Heap, payload: Payload, coming: Plan | None = None
) -> Payload:
    """A payload that was built without log lines, with their tokens counted."""
    if heap.policy.consolidated_index and (session.run_count or coming):
        return counting_log(heap, payload, log_lines(session, coming))
    return payload


def newest_pruned(session: Session, new_states: Mapping[int, State]) -> tuple[PrunedRange, ...]:
    """The newest pruned ranges once `new_states` are applied, oldest first.

    It returns one more than the index shows, so that the index can tell that there are others.
    """
    ids = set(session.parts.filter(state=State.PRUNED).values_list("number", flat=True))
    ids = {id for id in ids | new_states.keys() if new_states.get(id, State.PRUNED) is State.PRUNED}
    message_of: dict[int, int] = {}
    for batch in batches(ids):
        messages = session.parts.filter(number__in=batch).values("message")
        inside = Part.objects.filter(message__in=messages)
        message_of.update(inside.values_list("number", "message__number"))
    found: list[PrunedRange] = []
    for message, rows in groupby(sorted(message_of.items()), itemgetter(1)):
        parts = [id for id, _ in rows]
        if not ids.issuperset(parts):
            found += [PrunedRange(message, message, id) for id in parts if id in ids]
        elif found and not found[-1].part and found[-1].last == message - 1:
            found[-1] = PrunedRange(found[-1].first, message)
        else:
            found.append(PrunedRange(message, message))
    return tuple(found[-MAX_PRUNED_LINES - 1 :])


def pruned_for_index(
    session: Session, heap: Heap, states: Mapping[int, State]
) -> tuple[PrunedRange, ...]:
    """Under expiry every turn is a run, so the list is read again only if it may have changed."""
    if not heap.policy.consolidated_index:
        return ()
    if states or parts_out_of_state(heap) or not heap.notes.pruned:
        return newest_pruned(session, states)
    return heap.notes.pruned
