"""Rebuild the data that is derived from a session's history."""

from django.db.models import OuterRef, Subquery, Sum
from django.db.models.functions import Coalesce

from ctxgc.models import Part
from ctxgc.search.indexing import reindex_part, reindex_summary, stale_parts, stale_summaries
from ctxgc.sessions.writing import writing


def repair_session(session_id: str) -> None:
    """Recompute token totals and search entries. The history itself is not changed."""
    with writing(session_id, touch=False) as session:
        own = Part.objects.filter(message=OuterRef("id")).values("message")
        tokens = Subquery(own.annotate(sum=Sum("tokens")).values("sum"))
        session.messages.update(tokens=Coalesce(tokens, 0))
        session.history_tokens = session.parts.aggregate(sum=Sum("tokens", default=0))["sum"]
        for id in list(stale_parts(session)):
            part = session.parts.select_related("message").get(id=id)
            reindex_part(session, part, part.text)
        for summary in session.summaries.filter(id__in=list(stale_summaries(session))):
            reindex_summary(session, summary)
