"""The log lines that a payload with an index carries, and what they add to its size.

The engine plans with fixed room for them, since a run writes its own. A size that is stored or
shown has to count the real ones.
"""

from ctxgc.engine.heap import Heap
from ctxgc.engine.layout.build import counting_log
from ctxgc.engine.layout.payload import Payload
from ctxgc.engine.plan import Plan
from ctxgc.models import Record, Session
from ctxgc.models.log import CLIENT_KINDS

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
