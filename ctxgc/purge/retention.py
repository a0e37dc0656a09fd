"""Purging the sessions that nobody has written to for CTXGC_RETENTION_DAYS."""

from collections import defaultdict
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from ctxgc.engine.values import State
from ctxgc.models import Part, Purge, Session
from ctxgc.models.part_status import ActorKind
from ctxgc.purge.related_sessions import lock_owners_of
from ctxgc.purge.requests import purge_sessions
from ctxgc.sessions.actor import Actor

KEEP_TAG = "keep"
RETENTION_ACTOR = Actor("retention", ActorKind.COLLECTOR)
MAX_SESSIONS_PER_PURGE = 200


def retention_cutoff() -> datetime | None:
    """Rounded down to midnight, so that sessions expire together and the disk is wiped daily."""
    if not settings.RETENTION_DAYS:
        return None
    then = timezone.now() - timedelta(days=settings.RETENTION_DAYS)
    return then.replace(hour=0, minute=0, second=0, microsecond=0)


def expired_sessions(limit: int | None = None) -> list[str]:
    """Related sessions expire together or not at all, so the result may exceed `limit`."""
    if (before := retention_cutoff()) is None or not Session.objects.filter(
        updated__lt=before
    ).exists():
        return []
    rows = Session.objects.filter(purging=False).order_by("id")
    found = {session.id: session for session in rows.only("parent", "updated", "tags")}
    families: defaultdict[str, list[str]] = defaultdict(list)
    for id in found:
        root = id
        while (parent := found[root].parent_id) and parent in found:
            root = parent
        families[root].append(id)
    pins = Part.objects.filter(state=State.PINNED, state_by_kind=ActorKind.OPERATOR)
    expired: list[str] = []
    for ids in families.values():
        if limit and len(expired) >= limit:
            break
        old = all(found[id].updated < before and KEEP_TAG not in found[id].tags for id in ids)
        if old and not any(pins.filter(session=id).exists() for id in ids):
            expired += ids
    return expired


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
