"""Filter the runs and records of the CwGC log."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time

from django.db.models import Exists, OuterRef, Q, QuerySet

from ctxgc.engine.triggers import Trigger
from ctxgc.models import Clearing, Fact, Record, Run, Session
from ctxgc.queries.runs import logged_runs
from ctxgc.queries.sessions import matches_name


@dataclass(frozen=True, slots=True)
class RunFilter:
    kind: str = ""
    trigger: str = ""
    actor: str = ""
    session: str = ""  # an id, or words of a title
    fact: str = ""
    since: date | None = None
    until: date | None = None
    cleared: bool = False  # also show cleared runs, without their records
    through: int | None = None  # ignore runs with a higher row id, which the page had not seen


def matching_runs(session: Session | None, filters: RunFilter) -> QuerySet[Run]:
    runs = session.runs.all() if session else Run.objects.all()
    return runs.filter(_condition(filters))


def shown_runs(session: Session | None, filters: RunFilter) -> QuerySet[Run]:
    return logged_runs(session).filter(_condition(filters))


def matching_records(session: Session | None, filters: RunFilter) -> QuerySet[Record]:
    runs = matching_runs(session, filters).filter(clearing=None)
    return Record.objects.filter(run__in=runs).order_by("-run_id", "-part_id")


def newest_run_id() -> int:
    return Run.objects.order_by("-id").values_list("id", flat=True).first() or 0


def list_clearings(session: Session | None) -> QuerySet[Clearing]:
    """Operators' clearings of the log, newest first. For one session, also its agent's."""
    hidden_runs = Run.objects.filter(clearing=OuterRef("id"))
    if session is None:
        return Clearing.objects.filter(Exists(hidden_runs)).order_by("-id")
    own = Q(session=session) | Q(Exists(hidden_runs.filter(session=session)), session=None)
    return Clearing.objects.filter(own).order_by("-id")


def _condition(filters: RunFilter) -> Q:
    condition = Q() if filters.cleared else Q(clearing=None)
    if filters.kind:
        condition &= Q(kind=filters.kind)
    if filters.trigger:
        # A run with no trigger was started by hand.
        untriggered = [""] if filters.trigger == Trigger.MANUAL else []
        condition &= Q(trigger__in=[filters.trigger, *untriggered])
    if filters.actor:
        condition &= Q(actor__icontains=filters.actor)
    if filters.session:
        condition &= Q(session__in=Session.objects.filter(matches_name(filters.session)))
    if filters.fact:
        run_ids = Fact.objects.filter(name=filters.fact).values("run")
        condition &= Q(id__in=run_ids, clearing=None)
    if filters.since:
        condition &= Q(time__gte=datetime.combine(filters.since, time.min, UTC))
    if filters.until:
        condition &= Q(time__lte=datetime.combine(filters.until, time.max, UTC))
    if filters.through is not None:
        condition &= Q(id__lte=filters.through)
    return condition
