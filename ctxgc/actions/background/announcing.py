"""Saying that there is work for the background. Whoever has a broker passes it on."""

from django.db import transaction
from django.db.models import Model
from django.dispatch import Signal

# Its sender is the model that has a new row.
work_queued = Signal()


def announce(kind: type[Model]) -> None:
    """After the commit, or a worker might look for the row before it is there."""
    transaction.on_commit(lambda: work_queued.send_robust(kind))
