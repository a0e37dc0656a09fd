"""Transactions that lock a session, and how a long one lets other sessions' writers in.

SQLite has one lock for all writers. So before long work a write claims its session (`claims.py`)
and commits. It then works with no transaction, and stores only rows that readers can't see yet
(`models/staged.py`). Its last transaction changes the rest, and shows them all at once.

On PostgreSQL a write locks only its session, and stays one transaction.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import wraps
from typing import ParamSpec, TypeVar

from django.db import DatabaseError, connection, transaction

from ctxgc.errors import Busy
from ctxgc.models import Session
from ctxgc.models.staged import own_claim
from ctxgc.sessions.claims import NEW_SESSION, new_claim, settle
from ctxgc.sessions.lookups import get_session, session_not_found
from ctxgc.threads import long_work

P = ParamSpec("P")
T = TypeVar("T")


class _Write:
    """A thread's outermost `_transaction`. Django's own may end and begin again within it."""

    def __init__(self) -> None:
        self.transaction, self.until_end = ExitStack(), ExitStack()
        self.claimed: Session | None = None
        self.claim_prefix = ""
        self.visible_parts = 0  # how many of the claimed session's parts readers see
        self.safe_changes = 0  # SQLite's count of changed rows, while all of them may be committed
        self.commits_changes = False  # some of them readers will see
        self.postponed: list[Callable[[], object]] = []

    def begin(self) -> None:
        self.transaction.enter_context(transaction.atomic())
        self.safe_changes = _changes()

    @property
    def may_commit(self) -> bool:
        return len(connection.atomic_blocks) == 1 and _changes() == self.safe_changes

    def claim(self, session: Session) -> None:
        own_claim.name = self.until_end.enter_context(new_claim(self.claim_prefix))
        self.claimed, row = session, Session.objects.filter(id=session.id)
        self.visible_parts = row.values_list("part_count", flat=True).get()
        row.update(claim=own_claim.name)

    def commit(self, session: Session) -> None:
        if self.commits_changes:
            self.commits_changes, session.version = False, session.version + 1
            Session.objects.filter(id=session.id).update(version=session.version)
        self.transaction.close()


class _Current(threading.local):
    write: _Write | None = None


_current = _Current()


def _changes() -> int:
    return int(getattr(connection.connection, "total_changes", 0))


@contextmanager
def _transaction() -> Iterator[None]:
    if connection.in_atomic_block:
        with transaction.atomic():
            yield
        return
    write = _current.write = _Write()
    try:
        with write.until_end, write.transaction:
            write.begin()
            try:
                yield
                if write.claimed:
                    _end_claim(write.claimed.id)
            finally:
                _current.write, own_claim.name = None, ""
    except BaseException:
        if write.claimed:
            with suppress(DatabaseError, OSError):  # its next writer, or the sweep, will do it
                settle(write.claimed.id, wait=False)
        raise


def _end_claim(session_id: str) -> None:
    own = Session.objects.filter(id=session_id, claim=own_claim.name, purging=False)
    if not own.update(claim=None):
        raise session_not_found(session_id)


def _wait_for(busy: Busy) -> None:
    if connection.in_atomic_block:  # the long write needs the locks that we hold
        raise busy
    settle(busy.session_id)


@contextmanager
def locked(session_id: str) -> Iterator[Session]:
    """A transaction that has locked the session. It waits for a long write to that session."""
    while True:
        session = None
        try:
            with _transaction():
                yield (session := get_session(session_id, lock=True))
            return
        except Busy as busy:
            if session:
                raise
            _wait_for(busy)


def atomic_write(action: Callable[P, T]) -> Callable[P, T]:
    """`transaction.atomic` for a function that locks sessions. See `when_free`."""
    return wraps(action)(when_free(_transaction()(action)))


def when_free(action: Callable[P, T]) -> Callable[P, T]:
    """Whenever `action` meets a long write, this waits for that and starts it again."""

    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        while True:
            try:
                return action(*args, **kwargs)
            except Busy as busy:
                _wait_for(busy)

    return run


@contextmanager
def staging(session: Session, *, long: bool = False) -> Iterator[None]:
    """For a block that changes no rows but those beyond a locked session's stored counts.

    If it is `long`, or follows one that was, it runs without SQLite's lock. Once the write has
    changed what readers would see, only a long one does, and only after a `commit_point`.
    """
    if (write := _current.write) and long:
        write.until_end.enter_context(long_work())
    if not (write and connection.vendor == "sqlite" and write.may_commit):
        yield
    elif long or (write.claimed and not write.commits_changes):
        if not write.claimed:
            write.claim(session)
        write.commit(session)
        try:
            with _without_syncing():
                yield
        finally:
            write.begin()
    else:
        yield
        write.safe_changes = _changes()


@contextmanager
def _without_syncing() -> Iterator[None]:
    """Staged rows need not outlast a power cut, and the commit that shows them syncs them all."""
    database = connection.connection
    (usual,) = database.execute("PRAGMA synchronous").fetchone()
    database.execute(f"PRAGMA synchronous={min(usual, 1)}")
    try:
        yield
    finally:
        database.execute(f"PRAGMA synchronous={usual}")


def commit_point() -> None:
    """What the write has saved so far is whole without the rest, and may be committed before it."""
    if write := _current.write:
        write.commits_changes |= write.safe_changes != _changes()
        write.safe_changes = _changes()


def wait_for_twin(fingerprint: str) -> None:
    """A client that gives up on a long first request sends it again, before anything matches it."""
    # Only the claim is in the query, or SQLite goes through all the owner's sessions.
    twins = Session.objects.filter(claim__isnull=False, claim__startswith=NEW_SESSION + fingerprint)
    if twin := twins.values_list("id", flat=True)[:1]:
        raise Busy(twin[0])


def note_new_session(session: Session, fingerprint: str, *, long: bool) -> None:
    """If filling it is `long`, this commits it while empty, so that its owner is free again."""
    if not (write := _current.write) or len(connection.atomic_blocks) > 1:
        return
    write.claim_prefix = NEW_SESSION + fingerprint
    if long:
        write.claim(session)
        write.commit(session)
        write.begin()
        if not Session.objects.filter(claim=own_claim.name).select_for_update(no_key=True):
            raise Busy(session.id)  # between the two locks, another took it for a failed write's


def is_staged(part_id: int) -> bool:
    write = _current.write
    return bool(write and write.claimed and part_id > write.visible_parts)


def after_staging(change: Callable[[], object]) -> None:
    """Makes a change that readers see: at once or, in a long write, in `finish_staging`."""
    if (write := _current.write) and write.claimed:
        write.postponed.append(change)
    else:
        change()


def finish_staging() -> None:
    while (write := _current.write) and write.postponed:
        write.postponed.pop(0)()
