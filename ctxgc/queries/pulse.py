"""Whether a session has moved on, for pages that ask every few seconds."""

from dataclasses import dataclass

from django.db.models import FilteredRelation, Q

from ctxgc.models.job import ACTIVE
from ctxgc.queries.lookups import no_session, session_with


@dataclass(frozen=True, slots=True)
class Pulse:
    version: int
    job: str  # changes with the job's progress, some of which is no write to the session


def read_pulse(session_id: str) -> Pulse:
    active = FilteredRelation("jobs", condition=Q(jobs__status__in=ACTIVE))
    rows = session_with(session_id).annotate(job=active)
    for version, status, batches in rows.values_list("version", "job__status", "job__batches"):
        return Pulse(version, f"{status} {batches}" if status else "")
    raise no_session(session_id)
