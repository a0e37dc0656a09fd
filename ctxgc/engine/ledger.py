"""The ledger: the names that left the payload, carried forward by code."""

from collections.abc import Iterable, Mapping

from ctxgc.engine.heap import Heap, Ledger
from ctxgc.engine.mark import DECAY, Marks
from ctxgc.engine.names import NameKind, kind_of, names_in
from ctxgc.engine.prose import prose, sent_prose
from ctxgc.engine.tokens import Meter
from ctxgc.engine.values import Part

SHARE_OF_BUDGET = 0.1
# More names than this are no longer something that a model reads.
MOST_TOKENS = 4_000

HEADING = (
    "[Background, not a request: names from earlier messages that are no longer shown,"
    " most used first.]"
)


def ledger_room(heap: Heap, limit: int) -> int:
    return min(int(limit * SHARE_OF_BUDGET), MOST_TOKENS) if heap.policy.ledger else 0


def write_ledger(heap: Heap, marks: Marks, room: int) -> Ledger:
    """The heaviest names that the payload no longer shows, old entries included."""
    old = heap.notes.ledger
    fading = DECAY ** (heap.cursor.turn - old.turn)
    weights = dict(marks.name_weights)
    for name, weight in old.names:
        weights[name] = max(weights.get(name, 0.0), weight * fading)
    shown = names_in(heap.notes.summary.text)
    for part in heap.parts.values():
        if part.present:
            whole = part.live and part.id in marks.names
            shown |= marks.names[part.id] if whole else names_in(sent_prose(part))
    absent = {name: weight for name, weight in weights.items() if name not in shown}
    return _fit(absent, heap.meter, room, heap.cursor.turn)


def forget(heap: Heap, pruned: Iterable[Part]) -> Ledger:
    """The ledger without the names of these parts."""
    old = heap.notes.ledger
    texts = "\n".join(prose(part) for part in pruned)
    kept = {name: weight for name, weight in old.names if name not in texts}
    return old if len(kept) == len(old.names) else _fit(kept, heap.meter, old.tokens, old.turn)


def _fit(weights: Mapping[str, float], meter: Meter, room: int, turn: int) -> Ledger:
    # Weight for each token spent, going by length: counting every candidate would be slow.
    ranked = sorted(weights, key=lambda name: (-weights[name] / (len(name) + 12), name))
    left = room - meter.count(_text(ranked[:0]))
    chosen: list[str] = []
    implied: set[str] = set()
    for name in ranked:
        if left <= 0:
            break
        if name not in implied:
            chosen.append(name)
            implied |= names_in(name)
            left -= meter.count(f", {name}")
    while chosen:
        by_use = sorted(chosen, key=lambda name: (-weights[name], name))
        text = _text(by_use)
        if (tokens := meter.count(text)) <= room:
            return Ledger(text, tokens, tuple((n, round(weights[n], 6)) for n in by_use), turn)
        del chosen[-max(1, (tokens - room) // 8) :]
    return Ledger()


def _text(names: list[str]) -> str:
    groups: dict[NameKind, list[str]] = {kind: [] for kind in NameKind}
    for name in names:
        groups[kind_of(name)].append(name)
    return "\n".join(
        [HEADING, *(f"{k}: {', '.join(group)}" for k, group in groups.items() if group)]
    )
