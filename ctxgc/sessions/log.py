"""Reading, filtering and clearing the CwGC log. Clearing deletes nothing."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time

from django.db import transaction
from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet, Sum

from ctxgc.engine.triggers import Trigger
from ctxgc.engine.values import Fate, Reason
from ctxgc.errors import NotFound, Refused
from ctxgc.models import Clearing, Fact, Record, Run, Session
from ctxgc.models.log import CLIENT_KINDS
from ctxgc.models.part_status import ActorKind
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.lookups import get_session, matches_name
from ctxgc.sessions.writing import measure_again

CLIENT_REASONS = (Reason.TRIMMED, Reason.REPLACED)
# A client with a sliding window makes one of these at every turn.
IS_ROUTINE = Q(kind=Run.Kind.RESEND, event=True)
# What a page may call the last run: not cleared, and more than a record of what a client did.
COUNTS_AS_LAST_RUN = Q(clearing=None) & ~Q(kind__in=CLIENT_KINDS, event=True)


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


# One session, some, or None for all.
Within = Session | QuerySet[Session] | None


def runs_in(within: Within) -> QuerySet[Run]:
    if isinstance(within, Session):
        return within.runs.all()
    return Run.objects.all() if within is None else Run.objects.filter(session__in=within)


def matching_runs(within: Within, filters: RunFilter) -> QuerySet[Run]:
    return runs_in(within).filter(_condition(filters))


def shown_runs(within: Within, filters: RunFilter) -> QuerySet[Run]:
    return logged_runs(within).filter(_condition(filters))


def matching_records(within: Within, filters: RunFilter) -> QuerySet[Record]:
    runs = matching_runs(within, filters).filter(clearing=None)
    return Record.objects.filter(run__in=runs).order_by("-run_id", "-part_id")


def newest_run_id() -> int:
    return Run.objects.order_by("-id").values_list("id", flat=True).first() or 0


def list_clearings(within: Within) -> QuerySet[Clearing]:
    """Operators' clearings of the log, newest first. For one session, also its agent's."""
    hid_runs = Q(Exists(runs_in(within).filter(clearing=OuterRef("id"))))
    if not isinstance(within, Session):
        return Clearing.objects.filter(hid_runs).order_by("-id")
    own = Q(session=within) | Q(hid_runs, session=None)
    return Clearing.objects.filter(own).order_by("-id")


def _condition(filters: RunFilter) -> Q:
    condition = Q() if filters.cleared else Q(clearing=None)
    if filters.kind:
        condition &= Q(kind=filters.kind)
    if filters.trigger:
        # A run with no trigger was started by hand, unless it is the client's.
        by_hand = Q(trigger="") & ~Q(kind__in=CLIENT_KINDS)
        condition &= Q(trigger=filters.trigger) | (
            by_hand if filters.trigger == Trigger.MANUAL else Q()
        )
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


def runs_in_effect(session: Session) -> QuerySet[Run]:
    """The runs that have not been undone, newest first, without those that only log an event."""
    return _not_undone(session).filter(event=False)


def _not_undone(session: Session) -> QuerySet[Run]:
    # Filtering on `undoes=None` instead would make SQLite scan every session's runs.
    return session.runs.exclude(kind=Run.Kind.UNDO).filter(undone_by=None).order_by("-number")


def last_payload_run(session: Session) -> Run | None:
    """The newest run that is not an event."""
    if session.last_run and session.last_run.event:
        return session.runs.filter(event=False).order_by("-number").first()
    return session.last_run


def last_shown_run(session: Session) -> Run | None:
    return session.runs.filter(COUNTS_AS_LAST_RUN).order_by("-number").first()


def listed_run_count(session: Session) -> int:
    """How many runs the session's unfiltered log lists."""
    return session.runs.filter(clearing=None).exclude(IS_ROUTINE).count()


def undoable_run(session: Session) -> Run | None:
    """The newest run that changed settings or parts.

    A delayed prune is undone with the run that asked for it. A purge can't be undone, and neither
    can anything before it. The same holds where a client has replaced what the note had quoted.
    """
    run = _newest_change(session)
    purges = session.runs.filter(kind=Run.Kind.PURGE)
    final = run is None or run.by_client or purges.filter(number__gte=run.number).exists()
    return None if final else run


def undo_refusal(session: Session) -> str:
    """Why nothing can be undone, if a change by the client is the cause."""
    run = _newest_change(session)
    if run is None or not run.by_client:
        return ""
    return (
        f"run {run.number} follows a change that the client made to its history,"
        " so neither it nor an earlier run can be undone"
    )


def _newest_change(session: Session) -> Run | None:
    late_prune = Q(kind=Run.Kind.COLLECTION, trigger=Trigger.STATE)
    nothing_moved = Q(event=True) | Q(kind=Run.Kind.SETTINGS, record_count=0)
    return _not_undone(session).exclude(nothing_moved | late_prune, settings_changed={}).first()


def logged_runs(within: Within) -> QuerySet[Run]:
    """Newest first, and annotated for the log page."""
    order = ["-number"] if isinstance(within, Session) else ["-time", "-id"]
    runs = runs_in(within).order_by(*order)
    return runs.annotate(
        session_title=F("session__title"),
        undone_in=F("undone_by__number"),
        undid=F("undoes__number"),
    )


def get_run(session: Session, number: int) -> Run:
    if run := logged_runs(session).filter(number=number).first():
        return run
    raise NotFound(f"the session has no run {number}")


def records_of(run: Run) -> QuerySet[Record]:
    """The run's records in history order, without the parts' content."""
    records = run.records.defer("stub").order_by("part__number")
    return records.annotate(
        part_number=F("part__number"),
        message_number=F("part__message__number"),
        kind=F("part__kind"),
        hint=F("part__hint"),
    )


def fate_counts(run: Run) -> dict[Fate, int]:
    """How many parts the run gave each fate."""
    moved = run.records.exclude(fate=F("new_fate")).values("new_fate").annotate(n=Count("id"))
    counts = dict(moved.values_list("new_fate", "n"))
    return {fate: counts[fate] for fate in Fate if fate in counts}


ALL_RUNS = RunFilter()


def clear_log(session_id: str, actor: Actor, filters: RunFilter = ALL_RUNS) -> Clearing:
    """Hide the records of a session's matching runs.

    An operator hides them from the console and the agent; an agent only from itself.
    """
    return _clear(get_session(session_id), actor, filters)


def clear_logs(projects: Iterable[str], actor: Actor, filters: RunFilter = ALL_RUNS) -> Clearing:
    """As `clear_log`, in all of their sessions. Stores a row for each project; returns the sum."""
    each = [_clear(Session.objects.filter(project=name), actor, filters) for name in projects]
    return Clearing(
        run_count=sum(clearing.run_count for clearing in each),
        record_count=sum(clearing.record_count for clearing in each),
    )


def _clear(within: Within, actor: Actor, filters: RunFilter) -> Clearing:
    clearing, indexed = _hide_runs(within, actor, filters)
    for id in indexed:  # outside that transaction, so that only one session is locked at a time
        with suppress(NotFound):
            measure_again(id)
    return clearing


@transaction.atomic
def _hide_runs(within: Within, actor: Actor, filters: RunFilter) -> tuple[Clearing, list[str]]:
    """Also returns the sessions whose payloads had log lines from those runs."""
    by_agent, indexed = actor.kind is ActorKind.AGENT, []
    session = within if isinstance(within, Session) else None
    if by_agent and session is None:
        raise Refused("an agent can clear only its own session's log")
    runs = matching_runs(within, filters).filter(clearing=None)
    if by_agent:
        runs = runs.filter(hidden_from_agent=False)
    clearing = Clearing(session=session, actor=actor.name, actor_kind=actor.kind)
    if newest := runs.order_by("-id").values_list("id", flat=True).first():
        runs = runs.filter(id__lte=newest)  # so that the counts match the runs that are hidden
        clearing.record_count = runs.aggregate(n=Sum("record_count", default=0))["n"]
        clearing.run_count = runs.count()
        clearing.save()
        with_index = runs.filter(session__settings__consolidated_index=True)
        indexed = list(with_index.values_list("session", flat=True).distinct())
        runs.update(hidden_from_agent=True, clearing=None if by_agent else clearing)
    return clearing, indexed
