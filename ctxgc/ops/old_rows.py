"""Deleting old exchanges, receipts, calls and jobs, with their totals kept, and the lab's files."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from django.db import transaction
from django.db.models import Aggregate, Exists, F, OuterRef, QuerySet
from django.utils import timezone

from ctxgc.lab.files import delete_old_files
from ctxgc.models import Call, Exchange, ExpiredTotals, Job, Receipt, Session
from ctxgc.models.expired import CALL_SUMS, EXCHANGE_SUMS, KEPT_FOR
from ctxgc.models.leased import ACTIVE_STATUSES

DELETE_BATCH_SIZE = 300


def delete_old_rows() -> bool:
    """Deletes one batch. False if there was nothing to delete."""
    before = timezone.now() - KEPT_FOR
    # A job that is under way adds up its calls when it ends.
    calls = Call.objects.filter(time__lt=before).exclude(job__status__in=ACTIVE_STATUSES)
    # The newest job of a kind says whether that kind is failing. Calls find their session by job.
    newer = Job.objects.filter(
        session=OuterRef("session"), kind=OuterRef("kind"), id__gt=OuterRef("id")
    )
    jobs = Job.objects.filter(Exists(newer), finished__lt=before, calls=None)
    deleted = (
        _delete_batch(Exchange.objects.filter(time__lt=before), "session", EXCHANGE_SUMS)
        or _delete_batch(Receipt.objects.filter(time__lt=before), "session", {})
        or _delete_batch(calls, "job__session", CALL_SUMS)
        or _delete_batch(jobs, "session", {})
    )
    if not deleted:
        delete_old_files()
    return deleted


def _delete_batch(old: QuerySet[Any], session_path: str, sums: Mapping[str, Aggregate]) -> bool:
    old = old.exclude(**{f"{session_path}__purging": True})  # the purge deletes those
    by_session = defaultdict(list)
    for session_id, id in old.values_list(session_path, "id")[:DELETE_BATCH_SIZE]:
        by_session[session_id].append(id)
    for session_id, ids in by_session.items():
        with transaction.atomic():
            # The lock keeps two workers from counting the same rows.
            session = Session.objects.filter(id=session_id, purging=False).only("id")
            if session_id and not session.select_for_update(no_key=True).first():
                continue
            rows = old.model.objects.filter(id__in=ids)
            if session_id and any((added := rows.aggregate(**sums)).values()):
                ExpiredTotals.objects.get_or_create(session_id=session_id)
                ExpiredTotals.objects.filter(session=session_id).update(
                    **{name: F(name) + value for name, value in added.items()}
                )
            rows.delete()
    return bool(by_session)
