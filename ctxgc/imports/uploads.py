"""Imports uploads in the background. An interrupted import restarts and adds what is missing."""

import threading
from collections.abc import Iterable
from datetime import timedelta
from functools import partial
from itertools import count
from pathlib import Path, PurePosixPath

from django.conf import settings
from django.db.models import Q, QuerySet

from ctxgc.engine.limits import validate_budget
from ctxgc.engine.plain_text import shorten
from ctxgc.formats.sources import InputFile, unpack_file
from ctxgc.imports.files import Imported, Importer, ImportProblem, import_sources
from ctxgc.jobs.attempts import run_attempt, work_on_next
from ctxgc.jobs.leases import LeaseLost, if_leased
from ctxgc.jobs.signals import signal_work_queued
from ctxgc.jobs.spool import delete_spooled_files, spool_files
from ctxgc.models import Upload, User
from ctxgc.models.leased import ACTIVE_STATUSES
from ctxgc.models.project import DEFAULT_PROJECT
from ctxgc.models.token import UserInProject
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.lookups import get_policy
from ctxgc.sessions.setup import Setup

MAX_LISTED = 100
REPORT_RETENTION = timedelta(days=30)
_REPORT_COLUMNS = (
    *("share_done", "session_count", "added", "sessions"),
    *("skipped_count", "fault_count", "skipped"),
)
MAX_REPORTS_SHOWN = 30
# Files uploaded within this time before the newest one are reported together.
BATCH_WINDOW = timedelta(hours=1)
# Uploads that failed or were only partly read.
HAS_ERRORS = Q(status=Upload.Status.FAILED) | Q(status=Upload.Status.DONE, fault_count__gt=0)


def queue_upload(
    owner: User, name: str, chunks: Iterable[bytes], setup: Setup, project: str = DEFAULT_PROJECT
) -> Upload:
    upload = Upload(
        project_id=project,
        owner=owner,
        name=name,
        policy=get_policy(setup.policy).name if setup.policy else "",
        budget=validate_budget(setup.budget) if setup.budget is not None else None,
    )
    with spool_files({upload_path(upload): chunks}) as upload.size:
        upload.save()
    expired = Upload.objects.filter(created__lt=upload.created - REPORT_RETENTION)
    expired.exclude(status__in=ACTIVE_STATUSES).delete()
    signal_work_queued(Upload)
    return upload


def upload_path(upload: Upload) -> Path:
    return Path(settings.DATA_FOLDER, "uploads", upload.stored_as)


def cancel_upload(id: int) -> None:
    """Sessions that were already imported are kept."""
    upload = Upload.objects.filter(id=id).first()
    waiting = Upload.objects.filter(id=id, status__in=ACTIVE_STATUSES)
    if upload and waiting.update(status=Upload.Status.CANCELLED):
        delete_spooled_files(upload_path(upload))


def import_next_upload() -> bool:
    """Return True if another upload may be waiting."""
    return work_on_next(Upload, _attempt)


def _attempt(upload: Upload) -> bool:
    def end(error: str) -> None:
        if error:
            _report_skipped(upload, ImportProblem(upload.name, error, failed=True))
        failed = error or not (upload.session_count or _source_file(upload.name).optional)
        if _save(upload, status=Upload.Status.FAILED if failed else Upload.Status.DONE):
            delete_spooled_files(upload_path(upload))

    return run_attempt(upload, partial(_import, upload), end)


def _import(upload: Upload, stop: threading.Event) -> None:
    setup = Setup(policy=upload.policy or None, budget=upload.budget)
    # After a restart, sessions that were already reported come again and must not be counted twice.
    reported, positions = upload.session_count, count(1)
    upload.skipped_count, upload.fault_count, upload.skipped = 0, 0, []

    def advance(share: float) -> None:
        upload.share_done = max(upload.share_done, min(1, share))

    def on_stored(batch: list[Imported]) -> None:
        for imported in batch:
            if next(positions) > reported:
                _report_session(upload, imported)
        progress = {"attempts": 1} if upload.session_count > reported else {}
        if stop.is_set() or not _save(upload, **progress):
            raise LeaseLost

    owner = UserInProject(upload.owner, upload.project)
    importer = Importer(owner, Actor.of(upload.owner), setup, on_stored=on_stored)
    sources = unpack_file(_source_file(upload.name), upload_path(upload), advance)
    for result in import_sources(sources, importer):
        if isinstance(result, ImportProblem):
            _report_skipped(upload, result)


def _source_file(name: str) -> InputFile:
    return (
        InputFile.found_in_folder(name, PurePosixPath(name.partition("/")[2]))
        if "/" in name
        else InputFile(name, name)
    )


def _report_session(upload: Upload, imported: Imported) -> None:
    session = imported.session
    upload.session_count += 1
    upload.added += imported.added
    if len(upload.sessions) < MAX_LISTED:
        other_policy = upload.policy and upload.policy != session.policy.name
        kept = bool(other_policy) or upload.budget not in (None, session.budget)
        title = shorten(session.title, 200)
        upload.sessions.append(imported.entry | {"title": title, "kept_settings": kept})


def _report_skipped(upload: Upload, unread: ImportProblem) -> None:
    """Faults are listed first, so that harmless entries can't crowd them out."""
    fault = unread.failed or unread.partial
    upload.skipped.insert(upload.fault_count if fault else MAX_LISTED, unread.entry)
    del upload.skipped[MAX_LISTED:]
    upload.skipped_count += 1
    upload.fault_count += fault


def _save(upload: Upload, **columns: object) -> bool:
    report = {name: getattr(upload, name) for name in _REPORT_COLUMNS}
    return bool(if_leased(upload).update(**report, **columns))


def uploads_to_show(among: QuerySet[Upload]) -> QuerySet[Upload]:
    """The newest uploads, plus any that are running or had errors."""
    uploads = among.select_related("owner").order_by("-id")
    newest = Q(id__in=uploads.values("id")[:MAX_REPORTS_SHOWN])
    return uploads.filter(newest | HAS_ERRORS | Q(status=Upload.Status.RUNNING))


def latest_upload_batch(among: QuerySet[Upload]) -> QuerySet[Upload]:
    uploads = among.order_by("-id")
    newest = uploads.values_list("created", flat=True).first()
    return uploads.filter(created__gt=newest - BATCH_WINDOW) if newest else uploads


def any_upload_active(among: QuerySet[Upload]) -> bool:
    return among.filter(status__in=ACTIVE_STATUSES).exists()
