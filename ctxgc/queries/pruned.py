"""Which messages and parts the index lists as pruned."""

from collections.abc import Mapping
from itertools import groupby
from operator import itemgetter

from ctxgc.engine.briefing import MAX_PRUNED_LINES
from ctxgc.engine.heap import PrunedRange
from ctxgc.engine.values import State
from ctxgc.models import Part, Session
from ctxgc.queries.lookups import batches


def newest_pruned(session: Session, new_states: Mapping[int, State]) -> tuple[PrunedRange, ...]:
    """The newest pruned ranges once `new_states` are applied, oldest first.

    It returns one more than the index shows, so that the index can tell that there are others.
    """
    ids = set(session.parts.filter(state=State.PRUNED).values_list("number", flat=True))
    ids = {id for id in ids | new_states.keys() if new_states.get(id, State.PRUNED) is State.PRUNED}
    message_of: dict[int, int] = {}
    for batch in batches(ids):
        messages = session.parts.filter(number__in=batch).values("message")
        inside = Part.objects.filter(message__in=messages)
        message_of.update(inside.values_list("number", "message__number"))
    found: list[PrunedRange] = []
    for message, rows in groupby(sorted(message_of.items()), itemgetter(1)):
        parts = [id for id, _ in rows]
        if not ids.issuperset(parts):
            found += [PrunedRange(message, message, id) for id in parts if id in ids]
        elif found and not found[-1].part and found[-1].last == message - 1:
            found[-1] = PrunedRange(found[-1].first, message)
        else:
            found.append(PrunedRange(message, message))
    return tuple(found[-MAX_PRUNED_LINES - 1 :])
