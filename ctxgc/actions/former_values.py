"""Keeping the values that a write replaces in a session's row."""

from collections.abc import Iterator
from contextlib import contextmanager

from ctxgc.models import FormerValue, Session
from ctxgc.models.former import PAYLOAD_COLUMNS


@contextmanager
def keeping_former_values(session: Session) -> Iterator[None]:
    """For a session that is locked."""
    start = session.message_count
    before = {column: getattr(session, column) for column in PAYLOAD_COLUMNS}
    yield
    # Settings come before the messages of the same write; calibration is learned from its reply.
    until = {**dict.fromkeys(before, start), "calibration": session.message_count}
    FormerValue.objects.bulk_create(
        FormerValue(session=session, column=column, at_message=until[column], value=value)
        for column, value in before.items()
        if until[column] and value != getattr(session, column)
    )
