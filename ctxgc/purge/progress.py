"""A running purge: its lease, its deadline, and counts of what it has changed."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from django.db import connection, transaction
from django.db.models import QuerySet

from ctxgc.jobs.leases import LeaseLost
from ctxgc.models import Purge
from ctxgc.purge.related_sessions import lock_owners_of
from ctxgc.purge.rewriting import SessionRewrite, rewrite_session

# Pause regularly: a blocked SQLite writer polls ten times a second, and would miss shorter gaps.
WORK_SECONDS, PAUSE_SECONDS = 1, 0.12


@dataclass(slots=True)
class PurgeProgress:
    purge: Purge
    held: QuerySet[Purge]
    over: threading.Event
    deadline: float
    last_pause: float = field(default_factory=time.monotonic)

    def check_stop(self) -> None:
        """Call between transactions. Raises LeaseLost if the purge has to stop and requeue."""
        if self.over.is_set() or time.monotonic() > self.deadline:
            raise LeaseLost
        if connection.vendor == "sqlite" and time.monotonic() - self.last_pause > WORK_SECONDS:
            time.sleep(PAUSE_SECONDS)
            self.last_pause = time.monotonic()

    def save(self, **columns: object) -> None:
        if not self.held.update(**columns):
            raise LeaseLost
        vars(self.purge).update(columns)

    def add(self, places: Counter[str], sessions: int = 0) -> None:
        """Add to the counts. Call in the transaction that made the changes, to count them once."""
        self.save(
            places=dict(Counter(self.purge.places) + places),
            session_count=self.purge.session_count + sessions,
            attempts=1,
        )

    @contextmanager
    def rewriting(self, session_id: str) -> Iterator[SessionRewrite]:
        with transaction.atomic():
            lock_owners_of([session_id])  # the rewrite may also lock its children
            with rewrite_session(session_id, self.purge) as rewrite:
                yield rewrite
            if +rewrite.places:
                self.add(rewrite.places, rewrite.sessions)
