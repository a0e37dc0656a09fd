"""Purging the sessions that nobody has written to for as long as their project keeps them."""

from collections import defaultdict
from datetime import datetime, timedelta

from django.utils import timezone

from ctxgc.engine.values import State
from ctxgc.models import Part, Project, Purge, Session
from ctxgc.models.part_status import ActorKind
from ctxgc.purge.related_sessions import lock_owners_of
from ctxgc.purge.requests import purge_sessions
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.long_writes import atomic_write

KEEP_TAG = "keep"
RETENTION_ACTOR = Actor("retention", ActorKind.COLLECTOR)
MAX_SESSIONS_PER_PURGE = 200


def retention_cutoff(project: Project) -> datetime | None:
    """Rounded down to midnight, so that sessions expire together and the disk is wiped daily."""
    if not project.days_kept:
        return None
    then = timezone.now() - timedelta(days=project.days_kept)
    return then.replace(hour=0, minute=0, second=0, microsecond=0)


def expired_sessions(project: Project, limit: int | None = None) -> list[str]:
    """Related sessions expire together or not at all, so the result may exceed `limit`."""
    before = retention_cutoff(project)
    if before is None or not project.sessions.filter(updated__lt=before).exists():
        return []
    rows = project.sessions.filter(purging=False).order_by("id")
    found = {session.id: session for session in rows.only("project", "parent", "updated", "tags")}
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
    return [purge for project in Project.objects.all() for purge in _expire_in(project)]


def _expire_in(project: Project) -> list[Purge]:
    purges, before = [], retention_cutoff(project)
    while before and (ids := expired_sessions(project, MAX_SESSIONS_PER_PURGE)):
        purges += _purge_if_unchanged(project, ids, f"Not written to since {before:%Y-%m-%d}")
    return purges


@atomic_write
def _purge_if_unchanged(project: Project, ids: list[str], note: str) -> list[Purge]:
    lock_owners_of(ids)
    list(Session.objects.filter(id__in=ids).select_for_update(no_key=True).values("id"))
    if ids != expired_sessions(project, MAX_SESSIONS_PER_PURGE):
        return []
    return [purge_sessions(ids, RETENTION_ACTOR, note=note, kind=Purge.Kind.RETENTION)]
