"""Purging the sessions that nobody has written to for CTXGC_RETENTION_DAYS."""

from django.db import transaction

from ctxgc.actions.actor import Actor
from ctxgc.actions.purge.requests import purge_sessions
from ctxgc.models import Purge, Session
from ctxgc.models.standing import ActorKind
from ctxgc.queries.locks import lock_owners_of
from ctxgc.queries.purge.retention import expired_sessions, retention_cutoff

RETENTION_ACTOR = Actor("retention", ActorKind.COLLECTOR)
MAX_SESSIONS_PER_PURGE = 200


def expire_sessions() -> list[Purge]:
    """Only queues the purges."""
    purges = []
    while (before := retention_cutoff()) and (ids := expired_sessions(MAX_SESSIONS_PER_PURGE)):
        with transaction.atomic():
            lock_owners_of(ids)
            list(Session.objects.filter(id__in=ids).select_for_update(no_key=True).values("id"))
            if ids == expired_sessions(MAX_SESSIONS_PER_PURGE):  # none was written to meanwhile
                note = f"Not written to since {before:%Y-%m-%d}"
                purge = purge_sessions(ids, RETENTION_ACTOR, note=note, kind=Purge.Kind.RETENTION)
                purges.append(purge)
    return purges
