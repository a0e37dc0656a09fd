"""Purging the sessions that nobody has written to for CTXGC_RETENTION_DAYS."""

from django.db import transaction

from ctxgc.actions.actor import Actor
from ctxgc.actions.purge.requests import purge_sessions
from ctxgc.models import Purge, Session
from ctxgc.models.standing import ActorKind
from ctxgc.queries.locks import lock_owners_of
from ctxgc.queries.purge.retention import cutoff, expired_sessions

RETENTION = Actor("retention", ActorKind.COLLECTOR)
MOST_AT_ONCE = 200


def expire_sessions() -> list[Purge]:
    """Queues the purges."""
    purges = []
    while (before := cutoff()) and (ids := expired_sessions(MOST_AT_ONCE)):
        with transaction.atomic():
            lock_owners_of(ids)
            list(Session.objects.filter(id__in=ids).select_for_update(no_key=True).values("id"))
            if ids == expired_sessions(MOST_AT_ONCE):  # none was written to meanwhile
                note = f"Not written to since {before:%Y-%m-%d}"
                purges.append(purge_sessions(ids, RETENTION, note=note, kind=Purge.Kind.RETENTION))
    return purges
