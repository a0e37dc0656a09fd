"""A purge under way: its lease, its time, and the count of what it has changed."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from django.db import connection, transaction
from django.db.models import QuerySet

from ctxgc.actions.background.leases import LeaseLost
from ctxgc.actions.purge.rewriting import Rewrite, rewriting
from ctxgc.models import Purge
from ctxgc.queries.locks import lock_owners_of

# A writer that waits for SQLite's lock tries ten times a second, and could miss every short gap.
WORK_SECONDS, REST_SECONDS = 1, 0.12


@dataclass(slots=True)
class Progress:
    purge: Purge
    held: QuerySet[Purge]
    over: threading.Event
    deadline: float
    rested: float = field(default_factory=time.monotonic)

    def go_on(self) -> None:
        """Between two transactions. The purge is handed back if it has to stop here."""
        if self.over.is_set() or time.monotonic() > self.deadline:
            raise LeaseLost
        if connection.vendor == "sqlite" and time.monotonic() - self.rested > WORK_SECONDS:
            time.sleep(REST_SECONDS)
            self.rested = time.monotonic()

    def save(self, **columns: object) -> None:
        if not self.held.update(**columns):
            raise LeaseLost
        vars(self.purge).update(columns)

    def add(self, places: Counter[str], sessions: int = 0) -> None:
        """In the transaction that changed them, so that each is counted once."""
        self.save(
            places=dict(Counter(self.purge.places) + places),
            session_count=self.purge.session_count + sessions,
            attempts=1,
        )

    @contextmanager
    def rewriting(self, session_id: str) -> Iterator[Rewrite]:
        with transaction.atomic():
            lock_owners_of([session_id])  # it may go on to the children
            with rewriting(session_id, self.purge) as rewrite:
                yield rewrite
            if +rewrite.places:
                self.add(rewrite.places, rewrite.sessions)
