"""The points at which an imported history was compacted by the tool that wrote it."""

from dataclasses import dataclass

from django.db.models.functions import Left

from ctxgc.models import Run, Session
from ctxgc.models.fields import AnyTextField
from ctxgc.queries.transcript import PREVIEW_CHARS

MAX_PER_PAGE = 50


@dataclass(frozen=True, slots=True)
class Compaction:
    run: int
    after: int
    text: str


def compactions_between(session: Session, first: int, last: int) -> list[Compaction]:
    """The compactions that directly follow any of the messages `first` to `last`."""
    runs = session.runs.filter(kind=Run.Kind.COMPACTION, at_message__range=(first, last))
    start = Left("note", PREVIEW_CHARS + 1, output_field=AnyTextField())
    rows = runs.order_by("number").values_list("number", "at_message", start)
    return [Compaction(*row) for row in rows[:MAX_PER_PAGE]]
