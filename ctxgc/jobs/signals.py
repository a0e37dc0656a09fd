"""A signal that background work was queued. The tasks layer forwards it to the broker."""

from django.db import transaction
from django.db.models import Model
from django.dispatch import Signal

# The sender is the model class of the new row.
work_queued = Signal()


def signal_work_queued(kind: type[Model]) -> None:
    """Send the signal after the commit, or a worker could look for the row too early."""
    transaction.on_commit(lambda: work_queued.send_robust(kind))
