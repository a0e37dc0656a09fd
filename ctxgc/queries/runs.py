"""Reading the CwGC log."""

from django.db.models import Count, F, Q, QuerySet

from ctxgc.engine.triggers import Trigger
from ctxgc.engine.values import Fate
from ctxgc.errors import NotFound
from ctxgc.models import Record, Run, Session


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


def undoable_run(session: Session) -> Run | None:
    """The newest run that changed settings or parts.

    A delayed prune is undone with the run that asked for it. A purge can't be undone, and neither
    can anything before it.
    """
    late_prune = Q(kind=Run.Kind.COLLECTION, trigger=Trigger.STATE)
    nothing_moved = Q(event=True) | Q(kind=Run.Kind.SETTINGS, record_count=0)
    runs = _not_undone(session).exclude(nothing_moved | late_prune, settings_changed={})
    run = runs.first()
    purges = session.runs.filter(kind=Run.Kind.PURGE)
    return None if run is None or purges.filter(number__gte=run.number).exists() else run


def logged_runs(session: Session | None = None) -> QuerySet[Run]:
    """A session's runs, or all runs, newest first and annotated for the log page."""
    runs = session.runs.order_by("-number") if session else Run.objects.order_by("-time", "-id")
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
