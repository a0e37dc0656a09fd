"""Finding the instructions, actions, paths, ids and figures that a run removed completely."""

import re
from collections import Counter
from collections.abc import Iterator, Set
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice

from ahocorasick_rs import AhoCorasick

from ctxgc.engine.heap import Heap, Line, Tier
from ctxgc.engine.keep.note import lost_lines
from ctxgc.engine.layout.payload import Payload
from ctxgc.engine.names import NameKind, name_kind
from ctxgc.engine.plain_text import SCAN_CHARS, part_text, sent_part_text, shorten
from ctxgc.engine.plan import Plan
from ctxgc.engine.tokens import replace_surrogates
from ctxgc.engine.values import Fate, Kind

MAX_FACTS = 200
# The most removed text that is scanned, newest part first. An import's run may remove more.
MAX_SCANNED_CHARS = 10 * SCAN_CHARS

_TIME = re.compile(r"T\d\d:")  # after a date
_CUT_WORD = re.compile(r"\S*…\S*")
_SEPARATOR = re.compile(r"[-/.@]")


class FactSource(StrEnum):
    """Where in the payload a fact was."""

    PART = "part"
    LEDGER = "ledger"
    SUMMARY = "summary"
    # These three are whole items, from the messages or the note, named by their first words.
    INSTRUCTION = "instruction"
    STANDING = "standing item"
    ACTION = "action"


SOURCE_BY_TIER = {
    Tier.PERSON: FactSource.INSTRUCTION,
    Tier.STANDING: FactSource.STANDING,
    Tier.DONE: FactSource.ACTION,
}


@dataclass(frozen=True, slots=True)
class RemovedFact:
    name: str
    holder: FactSource
    part: int | None = None


@dataclass(frozen=True, slots=True)
class RemovedFacts:
    facts: tuple[RemovedFact, ...] = ()
    count: int = 0  # the total; an estimate if `facts` was cut off at its maximum


def facts_lost(plan: Plan, tools: str = "") -> RemovedFacts:
    if plan.empty or plan.earlier is None:
        return RemovedFacts()
    whole = [_fact_for(line) for line in lost_lines(plan.earlier, plan.heap)]
    whole.sort(key=lambda fact: (list(FactSource).index(fact.holder), -(fact.part or 0)))
    candidates = _candidates(plan, plan.earlier)
    texts = _texts(plan.after, plan.heap, tools) if candidates else []
    after = "\n".join(texts)
    if len(candidates) > MAX_FACTS:  # for the count, since not all of them are searched for
        kept = set[str]().union(*map(plan.heap.names_in, texts))
        candidates = [fact for fact in candidates if fact.name not in kept]
    unchecked, seen = iter(candidates), _occurring([fact.name for fact in candidates], after)
    gone = (f for f in unchecked if not (f.name in seen and contains_name(after, f.name)))
    lost = [*whole, *islice(gone, MAX_FACTS)]
    return RemovedFacts(tuple(lost[:MAX_FACTS]), len(lost) + sum(1 for _ in unchecked))


def payload_text(payload: Payload, heap: Heap) -> str:
    """All the text that the model can read in a payload's messages."""
    return "\n".join(_texts(payload, heap))


def _fact_for(line: Line) -> RemovedFact:
    text = {Tier.PERSON: line.text, Tier.DONE: line.head}.get(line.tier)
    name = text or line.head.partition('"')[2].removesuffix('"')
    return RemovedFact(shorten(name, 120), SOURCE_BY_TIER[line.tier], line.parts[-1])


def _texts(payload: Payload, heap: Heap, tools: str = "") -> list[str]:
    pieces = (piece for entry in payload.entries for piece in entry.pieces)
    texts = (
        part_text(p.part, p.text) if p.part and p.kind is Kind.TOOL_CALL else p.text for p in pieces
    )
    return [*texts, _paths_in_full(heap), tools]


def _paths_in_full(heap: Heap) -> str:
    """The full paths behind the note and the ledger, which abbreviate a shared folder."""
    heads = (line.head for line in heap.notes.note.lines or () if line.shown)
    return "\n".join([*heads, *(name.text for name in heap.notes.ledger.names)])


def _occurring(names: list[str], text: str) -> set[str]:
    """Those that are anywhere in the text, even within a word. It takes one pass for all."""
    finder = AhoCorasick(names, store_patterns=True)
    return set(finder.find_matches_as_strings(replace_surrogates(text), overlapping=True))


def contains_name(text: str, name: str) -> bool:
    """Whether the text has the whole name: INV-1 is not in INV-12, but a.py is in src/a.py."""
    at = text.find(name)
    while at >= 0:
        end = at + len(name)
        following = "" if _TIME.match(text, end) else text[end : end + 1]
        if not (_same_word(text[at - 1 : at], name[0]) or _same_word(name[-1], following)):
            return True
        at = text.find(name, at + 1)
    return False


def _same_word(left: str, right: str) -> bool:
    """Whether two characters are in one word. ASCII only: Chinese puts no space around a name."""
    return all(char.isascii() and char.isalnum() for char in (left, right))


def _candidates(plan: Plan, before: Heap) -> list[RemovedFact]:
    """The removed names, most mentioned first. Ties take one from each text in turn."""
    facts: dict[str, RemovedFact] = {}
    positions: dict[str, int] = {}
    mentions: Counter[str] = Counter()
    for holder, part, text in _removed_texts(plan, before):
        names = _fact_names(plan.heap.names_in(text))
        mentions.update(names)
        for position, name in enumerate(name for name in names if name not in facts):
            facts[name], positions[name] = RemovedFact(name, holder, part), position
    return sorted(facts.values(), key=lambda fact: (-mentions[fact.name], positions[fact.name]))


def _fact_names(names: Set[str]) -> list[str]:
    """Drop code symbols, and pieces of other names, such as the 20931 of INV-20931."""
    pieces = _SEPARATOR.split("/".join(filter(_SEPARATOR.search, names)))
    return sorted(name for name in names - {*pieces} if name_kind(name) is not NameKind.SYMBOL)


def _removed_texts(plan: Plan, before: Heap) -> Iterator[tuple[FactSource, int | None, str]]:
    """The texts that the run removed. Stubs and cut words are skipped: they hold partial names."""
    left = MAX_SCANNED_CHARS
    for change in reversed(plan.changes):
        if left > 0 and change.before.fate in (Fate.LIVE, Fate.CLIPPED) and not change.after.live:
            text = sent_part_text(change.before)
            if not change.before.live:
                real = before.names_in(text) & before.names_in(part_text(change.before))
                text = "\n".join(sorted(real))
            left -= len(text)
            yield FactSource.PART, change.before.id, text
    if before.notes.ledger != plan.heap.notes.ledger:
        yield FactSource.LEDGER, None, "\n".join(name.text for name in before.notes.ledger.names)
    if before.notes.summary.text not in plan.heap.notes.summary.text:
        yield FactSource.SUMMARY, None, _CUT_WORD.sub("", before.notes.summary.text)
