"""Purge sessions. Each is hidden at once, and its rows are then deleted in batches."""

from collections import Counter
from typing import Any

from django.db import transaction
from django.db.models import F, QuerySet

from ctxgc import models
from ctxgc.engine.values import PURGED_MARK
from ctxgc.models import Ban, Job, Purge, Session
from ctxgc.models.leased import ACTIVE_STATUSES
from ctxgc.purge.bans import conversation_digests
from ctxgc.purge.derived import update_title_copies
from ctxgc.purge.progress import PurgeProgress
from ctxgc.purge.related_sessions import lock_owners_of
from ctxgc.purge.stored_text import model_label
from ctxgc.sessions.claims import settle
from ctxgc.sessions.long_writes import atomic_write
from ctxgc.sessions.sharing import hand_over_content
from ctxgc.summaries.working_dir import delete_files

DELETE_BATCH_SIZE = 300


def mark_as_purging(purge: Purge, sessions: list[Session]) -> None:
    """Hide locked sessions from lookups and from history matching, and ban their conversations."""
    for session in sessions:
        Session.objects.filter(id=session.id).update(
            purging=True,
            archived=True,
            title=PURGED_MARK,
            key=f"purging:{session.id}",
            parent_key="",
            tags=[],
            review_at=None,
            summary=None,
            last_run=None,
            version=F("version") + 1,
        )
        session.jobs.filter(status__in=ACTIVE_STATUSES).update(status=Job.Status.CANCELLED)
    for session in sessions:
        others = Session.objects.filter(
            project=session.project_id, owner=session.owner_id, token=None, key=session.key
        )
        digests = conversation_digests(
            session, expired=purge.kind == Purge.Kind.RETENTION, alone=not others.exists()
        )
        Ban.objects.bulk_create(
            Ban(purge=purge, kind=Ban.Kind.CONVERSATION, digest=digest) for digest in digests
        )


def delete_session(session_id: str, progress: PurgeProgress) -> None:
    settle(session_id)
    if (session := Session.objects.filter(id=session_id).only("id").first()) is None:
        return
    atomic_write(hand_over_content)(session.messages.values("id"))
    for rows in _large_tables(session):
        while ids := list(rows.order_by("-pk").values_list("pk", flat=True)[:DELETE_BATCH_SIZE]):
            progress.check_stop()
            with transaction.atomic():
                _, deleted = rows.model._base_manager.filter(pk__in=ids).only("pk").delete()
                if rows.model is not models.SearchEntry:
                    progress.add(
                        Counter({model_label(rows.model): deleted[rows.model._meta.label]})
                    )
    delete_files(session_id)
    with transaction.atomic():
        lock_owners_of([session_id])
        update_title_copies(session_id, PURGED_MARK)
        # A child that an import has attached since the request has its own history, and is kept.
        session.children.update(parent=None, relation="")
        session.delete()
        progress.add(Counter(sessions=1), sessions=1)


def _large_tables(session: Session) -> list[QuerySet[Any]]:
    """The session's large tables, in a safe order for deleting. The others cascade."""
    shelf = models.Shelf.objects.filter(session=session).first()
    return [
        models.SearchEntry.objects.filter(id__range=shelf.ids if shelf else (0, 0)),
        models.Fact.objects.filter(run__session=session),
        models.Record.objects.filter(run__session=session),
        session.runs.all(),
        session.ledgers.all(),
        session.memories.all(),
        session.summaries.all(),
        session.parts.all(),
        session.messages.all(),
        session.exchanges.all(),
        session.receipts.all(),
        session.former_values.all(),
    ]
