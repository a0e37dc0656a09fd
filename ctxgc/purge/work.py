"""Carrying a purge out, stage by stage. One that is cut short goes on from where it was.

A string is found by its keyed hash, so a worker can go on with a purge that it was never told.
"""

import math
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from django.db import connection, transaction
from django.db.models import QuerySet
from django.utils import timezone

from ctxgc.errors import NotFound, Refused
from ctxgc.imports.uploads import import_next_upload
from ctxgc.jobs.attempts import run_attempt, work_on_next
from ctxgc.jobs.heartbeats import worker_is_up
from ctxgc.jobs.leases import claim_next, if_leased
from ctxgc.lab.files import delete_files_from_before
from ctxgc.lab.work import run_next_experiment
from ctxgc.models import Experiment, Purge, Run, Session, Token, Upload, User
from ctxgc.models.leased import ACTIVE_STATUSES
from ctxgc.models.purge import key_check
from ctxgc.models.token import Owner
from ctxgc.outages import log_outage
from ctxgc.purge.bans import finder_of
from ctxgc.purge.disk import wipe
from ctxgc.purge.parts import purge_parts_in
from ctxgc.purge.progress import PurgeProgress
from ctxgc.purge.related_sessions import with_descendants
from ctxgc.purge.screen import BanScreen
from ctxgc.purge.sessions import delete_session
from ctxgc.purge.stored_text import sessions_in
from ctxgc.purge.strings import purge_string_elsewhere, purge_string_in
from ctxgc.purge.vacuum import WAITING_MESSAGE, compact_database, compact_if_due
from ctxgc.sessions.long_writes import when_free
from ctxgc.sessions.lookups import get_session
from ctxgc.sessions.resending.identity import lock_owner
from ctxgc.sessions.resending.rehash import rehash
from ctxgc.sessions.writing import writing
from ctxgc.summaries.working_dir import rewrite_files

# How long a request works on its purge before it leaves the rest to a worker.
REQUEST_SECONDS = 5
NOT_REWRITTEN = (
    "Retention does not rewrite this database, so its files may hold old bytes until their space is"
    " reused. `ctxgc purge --compact` rewrites it."
)
Stage = Callable[[], None]


def run_purge(purge: Purge, *, seconds: float = math.inf, string: str = "") -> Purge:
    """Does the work here, for at most `seconds` if a worker is up to go on with it.

    A rewrite of the database is left to a worker, unless there is none and no limit in `seconds`.
    Knowing the `string` lets it find what an ellipsis has left of it, however little.
    """
    attended = worker_is_up()
    deadline = time.monotonic() + (seconds if attended else math.inf)
    while purge.active and not purge.rows_cleared and time.monotonic() < deadline:
        if claimed := claim_next(Purge, pk=purge.id, rows_cleared=None):
            try:
                _attempt(claimed, deadline, string)
            except Exception as error:
                if deadline == math.inf or not log_outage(error):
                    raise
                deadline = 0  # a worker goes on with it
        else:
            time.sleep(0.2)
        purge.refresh_from_db()
    if purge.active and purge.rows_cleared and not attended and seconds == math.inf:
        compact_database()
        purge.refresh_from_db()
    return purge


def run_next_purge() -> bool:
    """Whether another may be waiting."""
    if work_on_next(Purge, _attempt, rows_cleared=None):
        return True
    compact_if_due()
    return False


def _attempt(purge: Purge, deadline: float = math.inf, string: str = "") -> bool:
    def work(over: threading.Event) -> None:
        progress = PurgeProgress(purge, if_leased(purge), over, deadline)
        for stage in _stages(progress, string)[purge.stage :]:
            stage()
            progress.save(stage=purge.stage + 1, reached="")

    def end(error: str) -> None:
        if purge.rows_cleared:
            if_leased(purge).update(status=Purge.Status.QUEUED)
        else:
            status = Purge.Status.FAILED if error else Purge.Status.DONE
            if_leased(purge).update(status=status, error=error, finished=timezone.now())

    return run_attempt(purge, work, end, discreet=True)  # an error may quote the purged text


def _stages(progress: PurgeProgress, string: str) -> list[Stage]:
    purge = progress.purge
    last: list[Stage] = [partial(_wipe, progress)]
    if purge.kind in (Purge.Kind.SESSIONS, Purge.Kind.RETENTION):
        return [partial(_delete_sessions, progress), *last]
    if purge.key_check != key_check():  # it would find nothing, and call that done
        raise Refused(
            "it was asked for under another secret key; give every process the same"
            " CTXGC_SECRET_KEY, and resume it"
        )
    last.insert(0, partial(_rewrite_files, progress))
    finder = finder_of(purge.bans.all())
    finder.find(string)
    act: Callable[[str], None] = partial(purge_string_in, finder=finder, progress=progress)
    if purge.kind == Purge.Kind.PARTS:
        act = partial(purge_parts_in, progress=progress)
    # Each has a second walk: a child that was made meanwhile may have its parent's old text.
    if purge.sessions:
        return [
            partial(_walk, progress, act, lambda: purge.sessions),
            partial(_walk, progress, act, lambda: _latecomers(purge)),
            *last,
        ]
    sessions = sessions_in(purge.project_id)
    late = sessions.filter(updated__gte=purge.created).exclude(parent=None)
    elsewhere = partial(purge_string_elsewhere, finder, progress)
    return [
        _wait_for_new_sessions,
        elsewhere,  # first too, since a session takes its policy's text again with each write
        partial(_walk, progress, act, lambda: _ids(sessions)),
        partial(_walk, progress, act, lambda: _ids(late)),
        partial(_wait_for_queued_files, progress),
        elsewhere,
        *last,
    ]


def _latecomers(purge: Purge) -> list[str]:
    family = with_descendants(purge.sessions, branches_only=purge.kind == Purge.Kind.PARTS)
    for id in (late := family[len(purge.sessions) :]):
        with suppress(NotFound):
            if (child := get_session(id)).parent_id:
                BanScreen(child.parent_id).copy_to(child)
    return late


def _ids(sessions: QuerySet[Session]) -> list[str]:
    return list(sessions.values_list("id", flat=True))


def _walk(
    progress: PurgeProgress, act: Callable[[str], None], ids: Callable[[], Iterable[str]]
) -> None:
    for id in sorted(id for id in ids() if id > progress.purge.reached):
        with suppress(NotFound):  # another purge has taken it
            when_free(act)(id)
        progress.save(reached=id, attempts=1)
        progress.check_stop()


def _delete_sessions(progress: PurgeProgress) -> None:
    for id in reversed(progress.purge.sessions):
        delete_session(id, progress)


def _wait_for_new_sessions() -> None:
    """A session that was being made when the ban came can't be seen until it is committed."""
    owners: list[Owner] = [*User.objects.only("id"), *Token.objects.filter(revoked=None)]
    for owner in owners:
        with transaction.atomic():
            lock_owner(owner)


def _wait_for_queued_files(progress: PurgeProgress) -> None:
    """A file that waits for an import or the lab may hold the string. It goes after its job."""
    waiting = {"status__in": ACTIVE_STATUSES, "created__lte": progress.purge.created}
    for rows, run_next in (
        (Upload.objects.filter(**waiting), import_next_upload),
        (Experiment.objects.filter(**waiting).exclude(files=[]), run_next_experiment),
    ):
        while rows.exists():
            progress.check_stop()
            if worker_is_up() or not run_next():
                time.sleep(0.5)
    delete_files_from_before(progress.purge.created, progress.purge.project_id)


def _rewrite_files(progress: PurgeProgress) -> None:
    purge = progress.purge
    runs = Run.objects.filter(time__gte=purge.created, kind=Run.Kind.PURGE, note=str(purge))
    _walk(progress, _rehash_and_rewrite_files, lambda: set(runs.values_list("session", flat=True)))


def _rehash_and_rewrite_files(session_id: str) -> None:
    with writing(session_id, touch=False) as session:
        rehash(session)
    rewrite_files(session_id)


def _wipe(progress: PurgeProgress) -> None:
    # No database can do it within a transaction.
    if connection.in_atomic_block or wipe(progress.check_stop):
        return
    if progress.purge.kind == Purge.Kind.RETENTION:
        progress.save(remains=NOT_REWRITTEN)
    else:
        progress.save(remains=WAITING_MESSAGE, rows_cleared=timezone.now())
