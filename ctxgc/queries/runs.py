"""Reading the CwGC log."""

from django.db.models import QuerySet

from ctxgc.models import Run, Session


def in_force(session: Session) -> QuerySet[Run]:
    """The runs that have not been undone, newest first."""
    return session.runs.filter(undoes=None, undone_by=None).order_by("-number")


def undoable_run(session: Session) -> Run | None:
    """A change of settings is not undone, only what it collected."""
    return in_force(session).exclude(kind=Run.Kind.SETTINGS, record_count=0).first()
