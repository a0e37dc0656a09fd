"""A cheap check of whether a session has changed, for pages that poll."""

from dataclasses import dataclass

from django.db.models import FilteredRelation, OuterRef, Q, Subquery

from ctxgc.models import Exchange
from ctxgc.models.leased import ACTIVE_STATUSES
from ctxgc.queries.lookups import checked_session_query, session_not_found


@dataclass(frozen=True, slots=True)
class ChangeMarker:
    version: int
    job: str  # status and progress, which can change without a new session version
    exchange: int  # the newest id; a failed request does not change the version either


def read_change_marker(session_id: str) -> ChangeMarker:
    active = FilteredRelation("jobs", condition=Q(jobs__status__in=ACTIVE_STATUSES))
    newest = Exchange.objects.filter(session=OuterRef("id")).order_by("-id").values("id")[:1]
    session = checked_session_query(session_id).annotate(job=active, exchange=Subquery(newest))
    rows = list(session.values_list("version", "exchange", "job__status", "job__batches"))
    if not rows:
        raise session_not_found(session_id)
    jobs = sorted(f"{status} {batches}" for _, _, status, batches in rows if status)
    return ChangeMarker(rows[0][0], ", ".join(jobs), rows[0][1] or 0)
