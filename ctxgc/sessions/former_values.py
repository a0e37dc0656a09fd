"""Keeps the values that a write replaces in a session's row, for rebuilding earlier payloads."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db.models.functions import Coalesce

from ctxgc.models import FormerValue, Session
from ctxgc.models.field_history import PAYLOAD_COLUMNS

MAX_TOOLS_COMPARED = 50


@contextmanager
def keeping_former_values(session: Session) -> Iterator[None]:
    """For a session that is locked."""
    start = session.message_count
    before = {column: getattr(session, column) for column in PAYLOAD_COLUMNS}
    yield
    # Settings come before the messages of the same write; calibration is learned from its reply.
    until = {**dict.fromkeys(before, start), "calibration": session.message_count}
    FormerValue.objects.bulk_create(
        _former_value(session, column, until[column], value)
        for column, value in before.items()
        if until[column] and value != getattr(session, column)
    )


def _former_value(session: Session, column: str, at_message: int, value: Any) -> FormerValue:
    """Tools are large, and agents switch among a few sets, so a recent copy is shared."""
    row = FormerValue(session=session, column=column, at_message=at_message)
    if column == "tools":
        recent = session.former_values.filter(column=column).order_by("-at_message")
        holders = recent.values_list(Coalesce("same_as", "id"))[:MAX_TOOLS_COMPARED]
        copies = FormerValue.objects.filter(id__in=holders, value=value)
        row.same_as = copies.only("id").first()
    row.value = None if row.same_as else value
    return row
