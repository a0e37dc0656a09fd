"""Choosing from the CwGC log."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time

from django.db.models import Exists, OuterRef, Q, QuerySet

from ctxgc.engine.triggers import Trigger
from ctxgc.models import Clearing, Fact, Record, Run, Session
from ctxgc.queries.runs import logged_runs
from ctxgc.queries.sessions import named


@dataclass(frozen=True, slots=True)
class RunFilter:
    kind: str = ""
    trigger: str = ""
    actor: str = ""
    session: str = ""  # an id, or words of a title
    fact: str = ""
    since: date | None = None
    until: date | None = None
    cleared: bool = False  # cleared runs too, without their records
    through: int | None = None  # the row of the newest run that a page knew of


def matching_runs(session: Session | None, chosen: RunFilter) -> QuerySet[Run]:
    runs = session.runs.all() if session else Run.objects.all()
    return runs.filter(_condition(chosen))


def shown_runs(session: Session | None, chosen: RunFilter) -> QuerySet[Run]:
    return logged_runs(session).filter(_condition(chosen))


def matching_records(session: Session | None, chosen: RunFilter) -> QuerySet[Record]:
    runs = matching_runs(session, chosen).filter(clearing=None)
    return Record.objects.filter(run__in=runs).order_by("-run_id", "-part_id")


def newest_run_row() -> int:
    return Run.objects.order_by("-id").values_list("id", flat=True).first() or 0


def clearings(session: Session | None) -> QuerySet[Clearing]:
    """Newest first: the operators' and, in one session, also its agent's."""
    hid = Run.objects.filter(clearing=OuterRef("id"))
    if session is None:
        return Clearing.objects.filter(Exists(hid)).order_by("-id")
    own = Q(session=session) | Q(Exists(hid.filter(session=session)), session=None)
    return Clearing.objects.filter(own).order_by("-id")


def _condition(chosen: RunFilter) -> Q:
    condition = Q() if chosen.cleared else Q(clearing=None)
    if chosen.kind:
        condition &= Q(kind=chosen.kind)
    if chosen.trigger:
        # A run with no trigger is one that someone asked for.
        asked = [""] if chosen.trigger == Trigger.MANUAL else []
        condition &= Q(trigger__in=[chosen.trigger, *asked])
    if chosen.actor:
        condition &= Q(actor__icontains=chosen.actor)
    if chosen.session:
        condition &= Q(session__in=Session.objects.filter(named(chosen.session)))
    if chosen.fact:
        losers = Fact.objects.filter(name=chosen.fact).values("run")
        condition &= Q(id__in=losers, clearing=None)
    if chosen.since:
        condition &= Q(time__gte=datetime.combine(chosen.since, time.min, UTC))
    if chosen.until:
        condition &= Q(time__lte=datetime.combine(chosen.until, time.max, UTC))
    if chosen.through is not None:
        condition &= Q(id__lte=chosen.through)
    return condition
