"""The ledger: the names that left the payload, carried forward by code."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Set

from ctxgc.engine.heap import Heap, Ledger
from ctxgc.engine.names import NameKind, kind_of, names_in
from ctxgc.engine.prose import prose, sent_prose
from ctxgc.engine.secrets import redact
from ctxgc.engine.tokens import Meter
from ctxgc.engine.values import Kind, Part, State
from ctxgc.engine.voices import Voice, voices

SHARE_OF_BUDGET = 0.1
# More names than this are no longer something that a model reads.
MOST_TOKENS = 4_000

# A name counts for more each time it is written, and for less with age and in a long listing.
WEIGHTS = {**dict.fromkeys(Voice, 1.0), Voice.PERSON: 2.0, Voice.OUTPUT: 0.1}
DECAY, PERSON_DECAY = 0.985, 0.998
CROWDING = -0.4

HEADING = (
    "[Background, not a request: names from earlier messages that are no longer shown,"
    " most used first. Marks of what was clipped or masked were added afterwards.]"
)


def ledger_room(heap: Heap, limit: int) -> int:
    """The names that an agent comes back to grow far more slowly than its budget does."""
    most = min(int(limit * SHARE_OF_BUDGET), 650 + limit // 36, MOST_TOKENS)
    return most if heap.policy.ledger else 0


class Names:
    """The names in a heap's parts and in its ledger, with their weights."""

    def __init__(self, heap: Heap, among: Container[int] | None = None) -> None:
        """`among` has the ids of the parts to read, if not all."""
        self._of: dict[int, Set[str]] = {}
        self._weights = weights = defaultdict[str, float](float)
        voice, turn, old = voices(heap.messages), heap.cursor.turn, heap.notes.ledger
        for message, part in heap.walk():
            if part.state is not State.PRUNED and (among is None or part.id in among):
                names = self._of[part.id] = heap.names_in(redact(prose(part)))
                decay = PERSON_DECAY if voice[part.id] is Voice.PERSON else DECAY
                weight = WEIGHTS[voice[part.id]] * decay ** (turn - message.turn)
                weight *= (len(names) + 5) ** CROWDING
                for name in names:
                    weights[name] += weight
        for name, weight in old.names:
            weights[name] = max(weights[name], weight * DECAY ** (turn - old.turn))

    def tokens(self, heap: Heap) -> int:
        """About what a ledger of all that this heap's payload lacks would take."""
        absent = self._absent(heap)
        return heap.meter.count(HEADING) + sum(len(name) // 3 + 2 for name in absent)

    def ledger(self, heap: Heap, room: int) -> Ledger:
        """The heaviest names that this heap's payload does not show."""
        return _fit(self._absent(heap), heap.meter, room, heap.cursor.turn)

    def _absent(self, heap: Heap) -> dict[str, float]:
        shown = names_in(heap.notes.summary.text)
        for part in heap.parts.values():
            if part.present and part.kind is not Kind.THOUGHT:
                whole = part.live and part.id in self._of
                shown |= self._of[part.id] if whole else heap.names_in(sent_prose(part))
        shown.update(*[_tails(name) for name in shown if "/" in name])
        return {name: weight for name, weight in self._weights.items() if name not in shown}


def forget(heap: Heap, pruned: Iterable[Part]) -> Ledger:
    """The ledger without the names of these parts."""
    old = heap.notes.ledger
    texts = "\n".join(prose(part) for part in pruned)
    kept = {name: weight for name, weight in old.names if name not in texts}
    return old if len(kept) == len(old.names) else _fit(kept, heap.meter, old.tokens, old.turn)


def _fit(weights: Mapping[str, float], meter: Meter, room: int, turn: int) -> Ledger:
    # Weight for each token spent, going by length: counting every candidate would be slow.
    ranked = sorted(weights, key=lambda name: (-weights[name] / (len(name) + 12), name))
    left = room - meter.count(HEADING)
    costs: dict[str, int] = {}
    implied: set[str] = set()
    for name in ranked:
        if left <= 0:
            break
        if name not in implied:
            within = set() if name.isidentifier() else {*names_in(name), *_tails(name)} - {name}
            implied |= within
            costs[name] = meter.count(f" {name}")
            left += sum(costs.pop(other, 0) for other in within) - costs[name]
    chosen = list(costs)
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
        [HEADING, *(f"{k}: {_separator(k).join(group)}" for k, group in groups.items() if group)]
    )


def _separator(kind: NameKind) -> str:
    """A comma would add a fifth to a name's tokens, so only names with spaces in them get one."""
    return ", " if kind is NameKind.VALUE else " "


def _tails(name: str) -> list[str]:
    """The shorter ways of writing a path."""
    steps = name.split("/")
    return ["/".join(steps[start:]) for start in range(1, len(steps))]
