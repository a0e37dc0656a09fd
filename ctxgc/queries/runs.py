"""Reading the CwGC log."""

from django.db.models import Count, F, QuerySet

from ctxgc.engine.triggers import Trigger
from ctxgc.engine.values import Fate
from ctxgc.errors import NotFound
from ctxgc.models import Record, Run, Session


def in_force(session: Session) -> QuerySet[Run]:
    """The runs that have not been undone, newest first. An event only repeats another's notes."""
    # Asked for those that undo nothing, SQLite would go through every session's runs.
    runs = session.runs.exclude(kind=Run.Kind.UNDO)
    return runs.filter(undone_by=None, event=False).order_by("-number")


def undoable_run(session: Session) -> Run | None:
    """Of a settings change only what it collected is undone; a late prune goes with its cause.

    A purge is never undone, and so neither is anything before it.
    """
    runs = in_force(session).exclude(kind=Run.Kind.SETTINGS, record_count=0)
    run = runs.exclude(kind=Run.Kind.COLLECTION, trigger=Trigger.STATE).first()
    purges = session.runs.filter(kind=Run.Kind.PURGE)
    return None if run is None or purges.filter(number__gte=run.number).exists() else run


def logged_runs(session: Session | None = None) -> QuerySet[Run]:
    """A session's runs or everyone's, newest first, with what a line of the log says of each."""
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
    """In the order of the history, and without the parts' content."""
    records = run.records.defer("stub").order_by("part__number")
    return records.annotate(
        part_number=F("part__number"),
        message_number=F("part__message__number"),
        kind=F("part__kind"),
        hint=F("part__hint"),
    )


def moves_of(run: Run) -> dict[Fate, int]:
    """How many parts the run gave each fate."""
    moved = run.records.exclude(fate=F("new_fate")).values("new_fate").annotate(n=Count("id"))
    counts = dict(moved.values_list("new_fate", "n"))
    return {fate: counts[fate] for fate in Fate if fate in counts}
