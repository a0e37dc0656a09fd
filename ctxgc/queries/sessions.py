"""Lists of sessions."""

from django.db.models import F, QuerySet

from ctxgc.models import Session


def recent_sessions() -> QuerySet[Session]:
    """Last written first, each with `last_run_time`."""
    sessions = Session.objects.select_related("policy").defer("tools", "envelope")
    return sessions.annotate(last_run_time=F("last_run__time")).order_by("-updated", "id")
