"""Facts lost: the paths, ids and figures that a run took out of the payload altogether."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice

from ctxgc.engine.names import NameKind, kind_of
from ctxgc.engine.payload import Payload
from ctxgc.engine.plan import Plan
from ctxgc.engine.prose import SCAN_CHARS, prose, sent_prose
from ctxgc.engine.values import Kind

MOST_FACTS = 200
# A run that takes out more than this, as an import's may, is read from its newest part back.
MOST_CHARS = 10 * SCAN_CHARS

_SEPARATOR = re.compile(r"[-/.@]")


class Holder(StrEnum):
    """Where in the payload a fact was."""

    PART = "part"
    LEDGER = "ledger"
    SUMMARY = "summary"


@dataclass(frozen=True, slots=True)
class Fact:
    name: str
    holder: Holder
    part: int | None = None


@dataclass(frozen=True, slots=True)
class Losses:
    facts: tuple[Fact, ...] = ()
    count: int = 0  # an estimate, where there are more than `facts` holds


def facts_lost(plan: Plan, notes: Mapping[Holder, str], tools: str = "") -> Losses:
    """`notes` are the ledger and the summary as the payload had them before the run."""
    if plan.empty or not (candidates := _candidates(plan, notes)):
        return Losses()
    texts = _texts(plan.after, tools)
    after = "\n".join(texts)
    if len(candidates) > MOST_FACTS:  # one reading is then quicker than a search for each
        kept = set[str]().union(*map(plan.heap.names_in, texts))
        candidates = [fact for fact in candidates if fact.name not in kept]
    unchecked = iter(candidates)
    lost = tuple(islice((fact for fact in unchecked if not shows(after, fact.name)), MOST_FACTS))
    return Losses(lost, len(lost) + sum(1 for _ in unchecked))


def readable(payload: Payload) -> str:
    """All that the model can read of a payload's messages."""
    return "\n".join(_texts(payload))


def _texts(payload: Payload, tools: str = "") -> list[str]:
    pieces = (piece for entry in payload.entries for piece in entry.pieces)
    texts = (
        prose(p.part, p.text) if p.part and p.kind is Kind.TOOL_CALL else p.text for p in pieces
    )
    return [*texts, tools]


def shows(text: str, name: str) -> bool:
    """Whether the name is there as itself: INV-1 is not in INV-12, but a.py is in src/a.py."""
    at = text.find(name)
    while at >= 0:
        end = at + len(name)
        if not (_joins(text[at - 1 : at], name[0]) or _joins(name[-1], text[end : end + 1])):
            return True
        at = text.find(name, at + 1)
    return False


def _joins(left: str, right: str) -> bool:
    """Scripts that are written without spaces put their letters right against a name."""
    return all(char.isascii() and char.isalnum() for char in (left, right))


def _candidates(plan: Plan, notes: Mapping[Holder, str]) -> list[Fact]:
    """Most mentioned first, then each source in turn, so that no listing crowds out the rest."""
    facts: dict[str, Fact] = {}
    places: dict[str, int] = {}
    mentions: Counter[str] = Counter()
    for holder, part, text in _departures(plan, notes):
        names = _facts_among(plan.heap.names_in(text))
        mentions.update(names)
        for place, name in enumerate(name for name in names if name not in facts):
            facts[name], places[name] = Fact(name, holder, part), place
    return sorted(facts.values(), key=lambda fact: (-mentions[fact.name], places[fact.name]))


def _facts_among(names: Set[str]) -> list[str]:
    """Without symbols, and without pieces of other names, such as the 20931 of INV-20931."""
    pieces = {piece for name in names for piece in _SEPARATOR.split(name) if piece != name}
    return sorted(name for name in names - pieces if kind_of(name) is not NameKind.SYMBOL)


def _departures(
    plan: Plan, notes: Mapping[Holder, str]
) -> Iterator[tuple[Holder, int | None, str]]:
    left = MOST_CHARS
    for change in reversed(plan.changes):
        if left > 0 and change.before.present and not change.after.live:
            text = sent_prose(change.before)
            left -= len(text)
            yield Holder.PART, change.before.id, text
    now = {Holder.LEDGER: plan.heap.notes.ledger.text, Holder.SUMMARY: plan.heap.notes.summary.text}
    for holder, text in notes.items():
        if text not in now[holder]:
            yield holder, None, text
