"""A long write's claim on a session, and the removal of what a failed one has staged.

On SQLite a claim lasts while its writer locks the file of that name, and on PostgreSQL while it
locks the session's row. Either lock ends with its process, so no claim has to be renewed.
"""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django.core.files import locks
from django.db import connection, transaction
from django.db.models import ProtectedError, QuerySet, Value
from django.db.models.functions import Length

from ctxgc.errors import Busy
from ctxgc.models import Fact, Ledger, Message, Part, Record, Run, SearchEntry, Session, Shelf
from ctxgc.models.staged import IsStaged
from ctxgc.models.write_queue import lock_file, lock_within, open_lock_file
from ctxgc.sessions.lookups import STEP_CHARS, batches_by_size

# How the claim of a write that has made its session starts. If it fails, the session goes too.
NEW_SESSION = "new-"
# Longer than the largest request takes.
MAX_WAIT_SECONDS = 300


@contextmanager
def new_claim(prefix: str) -> Iterator[str]:
    """A name for `Session.claim`, which others wait for until the block ends."""
    name = prefix + secrets.token_hex(8)
    if connection.vendor != "sqlite":
        yield name
        return
    file = open_lock_file(name)
    try:
        locks.lock(file, locks.LOCK_EX)
        yield name
    finally:
        os.close(file)
        _remove_file(name)


def settle(session_id: str, *, wait: bool = True) -> None:
    """Waits until the session has no claim, and removes whatever a failed write has staged."""
    session = Session.objects.filter(id=session_id)
    while name := session.values_list("claim", flat=True).first():
        if connection.vendor != "sqlite":
            with transaction.atomic():
                if session.filter(claim=name).select_for_update(no_key=True, skip_locked=not wait):
                    _delete_staged(session_id, name)
        elif not _has_ended(name, wait=wait):
            if wait:
                raise Busy(session_id)
        elif session.filter(claim=name).exists():
            with new_claim(NEW_SESSION if name.startswith(NEW_SESSION) else "") as own:
                if session.filter(claim=name).update(claim=own):  # or another has begun to
                    _remove_file(name)
                    _delete_staged(session_id, own)
        if not wait:
            return


def settle_failed_writes() -> None:
    for id in list(Session.objects.filter(claim__isnull=False).values_list("id", flat=True)):
        settle(id, wait=False)


def _has_ended(name: str, *, wait: bool) -> bool:
    try:
        with lock_file(name).open() as file:
            return lock_within(file.fileno(), locks.LOCK_SH, MAX_WAIT_SECONDS * wait, pause=0.01)
    except FileNotFoundError:
        return True


def _remove_file(name: str) -> None:
    with suppress(OSError):  # Windows refuses while a waiter has it open
        lock_file(name).unlink()


def _delete_staged(session_id: str, claim: str) -> None:
    for rows in _tables_with_staged_rows(session_id):
        size = Length("text") if rows.model is SearchEntry else Value(STEP_CHARS // 200)
        staged = rows.filter(IsStaged(claim)).order_by("-pk").values_list("pk", size)
        for batch in batches_by_size(list(staged), lambda row: row[1], STEP_CHARS):
            rows.model._base_manager.filter(pk__in=[id for id, _ in batch]).only("pk").delete()
    session = Session.objects.filter(id=session_id)
    if claim.startswith(NEW_SESSION):
        with suppress(ProtectedError):  # a sub-agent has begun under it
            session.filter(purging=False).delete()
    session.update(claim=None)


def _tables_with_staged_rows(session_id: str) -> list[QuerySet[Any]]:
    """In a safe order for deleting."""
    shelf = Shelf.objects.filter(session=session_id).first()
    return [
        SearchEntry._base_manager.filter(id__range=shelf.ids if shelf else (0, 0)),
        *(model._base_manager.filter(run__session=session_id) for model in (Fact, Record)),
        *(model._base_manager.filter(session=session_id) for model in (Run, Ledger, Part, Message)),
    ]
