"""The endpoint that a session's page polls to learn whether the session has changed."""

from dataclasses import asdict, dataclass

from django.db.models import FilteredRelation, OuterRef, Q, Subquery
from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_safe

from ctxgc.models import Exchange
from ctxgc.models.leased import ACTIVE_STATUSES
from ctxgc.sessions.lookups import checked_session_query, session_not_found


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


@require_safe
def pulse(request: HttpRequest, id: str) -> JsonResponse:
    return JsonResponse(asdict(read_change_marker(id)))
