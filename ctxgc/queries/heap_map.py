"""A whole history in a bounded number of cells."""

import math
from dataclasses import dataclass

from django.db.models import F, Max, Min, Q, Sum

from ctxgc.engine.values import Fate, State
from ctxgc.models import Session

MOST_BUCKETS = 300


@dataclass(frozen=True, slots=True)
class Cell:
    """The parts of one fate in a bucket of neighbours. In a short history, that is one part."""

    first: int
    last: int
    fate: Fate
    tokens: int
    pin: int | None  # its first pinned part


def read_cells(session: Session) -> list[Cell]:
    """In the order of the history. The database adds them up, and reads no text to do so."""
    size = max(1, math.ceil(session.part_count / MOST_BUCKETS))
    rows = (
        session.parts.filter(number__lte=session.part_count)
        .values("fate", bucket=(F("number") - 1) / size)
        .annotate(
            first=Min("number"),
            last=Max("number"),
            total=Sum("tokens"),
            pin=Min("number", filter=Q(state=State.PINNED)),
        )
        .values_list("first", "last", "fate", "total", "pin")
    )
    return [Cell(first, last, Fate(fate), *rest) for first, last, fate, *rest in sorted(rows)]
