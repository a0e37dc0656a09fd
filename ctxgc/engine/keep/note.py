"""The collector's note: choosing which of the rules' lines fit in it.

Each run starts from the previous run's lines and adds lines for the parts that it removes. So the
note covers the whole history, although no run reads all of it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from itertools import chain
from typing import NamedTuple

from ctxgc.engine.heap import Heap, Line, Note, Tier
from ctxgc.engine.keep.note_rules import newest_results
from ctxgc.engine.keep.note_text import (
    NOTE_LABEL,
    OMITTED_KEY,
    common_root,
    render_line,
    render_note,
)
from ctxgc.engine.keep.roots import conversation_of, shared_room
from ctxgc.engine.keep.shell import Effect
from ctxgc.engine.plain_text import shorten_middle
from ctxgc.engine.tokens import TokenMeter
from ctxgc.engine.values import Fate, State

HEADING_TOKENS = 25
# The fraction of the person's share that is reserved for likely standing instructions.
INSTRUCTIONS_SHARE = 0.25
# The fraction that goes to the newest messages, whatever their size.
NEWEST_SHARE = 0.85
MAX_SHORT_CHARS = 600
# Older test runs and scratch scripts are only counted.
MAX_HARMLESS_LINES = 4
# A line keeps the ids of this many calls that are no longer in the heap, and counts the rest.
MAX_OLD_PARTS = 3

# Each run rebuilds the lines of these tiers, and cuts them to the room available.
_CUT_TO_FIT = (Tier.NEWEST, Tier.STANDING)
# These words only raise a message's rank. In other languages, instructions are found by their
# unusual vocabulary.
_RULE_WORDS = re.compile(
    r"\b(?:never|always|must|don'?t|do not|only|from now on|remember|avoid|prefer|allergic|nunca"
    r"|siempre|sempre|jamais|toujours|niemals|immer|никогда|всегда)\b|不要|不能|必须|只用|必ず|ないで",
    re.IGNORECASE,
)
_WORD = re.compile(r"[\u3040-\ud7af]|[^\W\d]{2,}")


class _Wording(NamedTuple):
    """What tells whether a short message is a standing instruction."""

    words: tuple[str, ...]
    has_rule_word: bool
    asks: bool

    @classmethod
    def of(cls, text: str) -> "_Wording":
        words = tuple(set(_WORD.findall(text.lower())))
        return cls(words, bool(_RULE_WORDS.search(text)), "?" in text or "？" in text)


class NoteWriter:
    def __init__(self, heap: Heap, limit: int = 0) -> None:
        self.meter, self.room, policy = heap.meter, shared_room(heap, limit), heap.policy
        self.lines = _add_previous_lines(heap, lines_for_heap(heap))
        self.root = common_root(line.head for line in self.lines if line.tier is Tier.DONE)
        self.label_tokens = self.meter.count(NOTE_LABEL)
        self._costs: dict[tuple[object, ...], int] = {}
        self._wording = cache(_Wording.of)  # a run writes its note three times
        self.shares = {
            Tier.NEWEST: 0.4,
            Tier.PERSON: policy.person_share,
            Tier.STANDING: policy.standing_share,
            Tier.DONE: policy.done_share,
            Tier.FINDINGS: policy.findings_share,
        }

    def write(self, heap: Heap, max_tokens: int, spare: int | None = None) -> Note:
        """Write the note for a heap with its new fates, in at most `max_tokens`.

        Findings may take it past `spare` tokens only to say how requests were answered.
        """
        # Skip an old test run if a later one is still in the payload: it could be taken as current.
        missing, shown_runs = [], {}
        for line in self.lines:
            if is_missing(line, heap):
                missing.append(line)
            elif line.rank == Effect.HARMLESS:
                shown_runs[line.key] = line.parts[-1]
        lines = merge_lines(
            line
            for line in missing
            if not (line.tier is Tier.DONE and line.parts[-1] < shown_runs.get(line.key, 0))
        )
        standing = conversation_of(heap).kept_part_ids(Tier.STANDING)
        in_place = sum(heap.parts[id].sent_tokens for id in standing)
        allowances = {tier: int(share * self.room) for tier, share in self.shares.items()}
        allowances[Tier.STANDING] -= in_place
        kept = self._choose(lines, allowances, self.room, max_tokens if spare is None else spare)
        # Lines that don't fit now are hidden, and still stored for the next run.
        shown, limit, step = kept, max_tokens, 20
        while (note := build_note(shown, self.meter, kept)).tokens > max_tokens and limit > 0:
            shown = self._choose(kept, allowances, limit, limit)
            limit, step = limit - step, 2 * step
        return note if note.tokens <= max_tokens else build_note([], self.meter, kept)

    def tokens_up_to(self, tier: Tier, note: Note) -> int:
        """The note's size without the tiers after `tier`."""
        lines = [line for line in note.lines or () if line.shown and line.tier <= tier]
        return build_note(lines, self.meter, ()).tokens

    def _choose(
        self, lines: Sequence[Line], allowances: dict[Tier, int], max_tokens: int, spare: int
    ) -> list[Line]:
        chosen: list[Line] = []
        used = self.label_tokens
        for tier, allowance in allowances.items():
            own = [line for line in lines if line.tier is tier]
            if tier is Tier.FINDINGS:
                allowance = min(allowance, max(spare - used, allowance // 2))
            if own and (allowance := min(allowance, max_tokens - used - HEADING_TOKENS)) > 0:
                fitted = self._fill([line for line in own if line.key != OMITTED_KEY], allowance)
                used += HEADING_TOKENS + sum(map(self._cost, fitted))
                chosen += fitted
            if tier in (Tier.PERSON, Tier.DONE):
                have = {line.parts for line in chosen if line.tier is tier}
                folded = _count_lines([line for line in own if line.parts not in have])
                used += sum(map(self._cost, folded))
                chosen += folded
        return chosen

    def _fill(self, lines: list[Line], allowance: int) -> list[Line]:
        """Take as many lines as fit in short form, then expand as many of them as fit in full."""
        if not lines:
            return []
        tier, left = lines[0].tier, allowance
        lines.sort(key=lambda line: (-line.rank, -line.parts[-1]))
        if tier in _CUT_TO_FIT:
            return [self._cut(line, allowance // len(lines)) for line in lines]
        if tier is Tier.PERSON:
            lines = self._instructions_first(lines, allowance)
        elif tier is Tier.DONE:
            changes = sum(line.rank > Effect.HARMLESS for line in lines)
            del lines[changes + MAX_HARMLESS_LINES :]
        reserved = allowance // 3 if tier is Tier.FINDINGS else 0  # for the newest in full
        chosen: dict[int, Line] = {}
        for index, line in enumerate(lines):
            if left - reserved < HEADING_TOKENS // 2:
                break
            whole = tier is Tier.PERSON and not self._is_paste(line, allowance)
            form = line if whole or line.text == line.short else line._replace(text=line.short)
            if (cost := self._cost(form)) <= left - reserved:
                chosen[index], left = form, left - cost
        for index, form in chosen.items():
            full = lines[index] if len(lines[index].text) < 8 * allowance else form
            if (more := self._cost(full) - self._cost(form)) <= left:
                chosen[index], left = full, left - more
        return list(chosen.values())

    def _instructions_first(self, lines: list[Line], allowance: int) -> list[Line]:
        """Order the lines: likely instructions, the newest, older short ones, then long pastes."""
        short = [line for line in lines if len(line.text) <= MAX_SHORT_CHARS]
        wordings = {line.parts: self._wording(line.text) for line in short}
        uses = Counter(chain.from_iterable(each.words for each in wordings.values()))
        rare = {word for word, count in uses.items() if count == 1}
        scores = {
            parts: len(rare.intersection(words)) / (len(words) + 3) + has_rule_word - asks / 2
            for parts, (words, has_rule_word, asks) in wordings.items()
        }
        first, left = [], INSTRUCTIONS_SHARE * allowance
        for line in sorted(short, key=lambda line: (-scores[line.parts], line.parts)):
            if scores[line.parts] < 0.3 or left < HEADING_TOKENS // 2:
                break
            if (cost := self._cost(line)) <= left:
                first.append(line)
                left -= cost
        taken = set(first)
        rest = [line for line in lines if line not in taken and line.rank >= 0]
        pastes = [line for line in rest if self._is_paste(line, allowance)]
        rest = [line for line in rest if not self._is_paste(line, allowance)]
        left = NEWEST_SHARE * allowance
        while rest and (left := left - self._cost(rest[0])) >= 0:
            first.append(rest.pop(0))
        return [*first, *sorted(rest, key=lambda line: len(line.text) > MAX_SHORT_CHARS), *pastes]

    def _is_paste(self, line: Line, allowance: int) -> bool:
        return len(line.text) > allowance // 2 and (
            len(line.text) > 8 * allowance or self._cost(line) > 0.6 * allowance
        )

    def _cut(self, line: Line, tokens: int) -> Line:
        text = shorten_middle(line.text, 8 * tokens)
        while text and (cost := self._cost(line._replace(text=text))) > tokens:
            chars = int(0.9 * len(text) * tokens / cost)
            text = shorten_middle(line.text, chars) if chars > 40 else ""
        return line._replace(text=text, short=text)

    def _cost(self, line: Line) -> int:
        if (key := (line.head, line.text, line.parts)) not in self._costs:
            self._costs[key] = self.meter.count(render_line(line, self.root)) + 1
        return self._costs[key]


def lines_for_heap(heap: Heap) -> list[Line]:
    """Lines for all parts, whatever their fate. Without tracing, only the newest results'."""
    conversation = conversation_of(heap)
    if not heap.policy.uses_tracing:
        return list(newest_results(conversation))
    lines = list(conversation.lines)
    for keep in conversation.keeps:
        if keep.tier is Tier.STANDING:
            head = f'tool_output tool="{keep.name}"'
            lines.append(Line(Tier.STANDING, keep.parts[:1], keep.parts, head, keep.text, ""))
    return lines


def is_missing(line: Line, heap: Heap) -> bool:
    """Whether the payload lacks what the line says."""
    fates = [heap.parts[id].fate if id in heap.parts else Fate.COLLECTED for id in line.sources]
    if line.tier is Tier.DONE and line.rank > Effect.HARMLESS:
        return not fates or any(fate is not Fate.LIVE for fate in fates)
    if line.tier in (Tier.DONE, Tier.NEWEST):
        return not fates or fates[0] is Fate.COLLECTED
    return not fates or Fate.COLLECTED in fates or Fate.MASKED in fates


def build_note(shown: Sequence[Line], meter: TokenMeter, kept: Sequence[Line]) -> Note:
    """Render the `shown` lines, and store all the `kept` lines for the next run."""
    text = render_note(shown) if shown else ""
    forms = {(line.tier, line.parts, line.key) for line in shown}
    lines = [line.with_shown((line.tier, line.parts, line.key) in forms) for line in kept]
    return Note(text, meter.count(text), tuple(lines))


def revise_note(heap: Heap, note: Note, changed: Collection[int]) -> Note:
    """Update the note after the `changed` parts were pruned, edited, purged or pinned.

    The heap must hold the parts that the affected lines were made from.
    """
    lines = note.lines or ()
    if not (changed and any(id in changed for x in lines for id in (*x.parts, *x.sources))):
        return note
    fresh, new = [line for line in lines_for_heap(heap) if is_missing(line, heap)], []
    places = {(f.tier, id): n for n, f in reversed(list(enumerate(fresh))) for id in f.sources}
    for line in lines:
        parts = tuple(id for id in line.parts if id not in changed)
        if set(line.sources).isdisjoint(changed):
            new += [line._replace(parts=parts)] if parts else []
            continue
        if same := [places[line.tier, id] for id in line.sources if (line.tier, id) in places]:
            again = fresh[min(same)]
            text = again.text if line.text != line.short else again.short
            text = shorten_middle(again.text, len(line.text)) if line.tier in _CUT_TO_FIT else text
            head = line.head if line.head.startswith(("person", "your_reply")) else again.head
            parts = (*line.parts[:-1], *again.parts)
            again = again._replace(head=head, text=text, parts=parts, more=line.more)
            new.append(again._replace(shown=line.shown))
        elif line.tier is Tier.DONE and (parts := tuple(set(parts) - set(line.sources))):
            new.append(line._replace(parts=tuple(sorted(parts)), sources=(), text="", short=""))
    shown = [line for line in new if line.shown]
    return build_note(shown, heap.meter, new)


def shown_lines(note: Note) -> list[Line]:
    """The visible lines, except those that only count omitted items."""
    return [line for line in note.lines or () if line.shown and line.key != OMITTED_KEY]


def lost_lines(before: Heap, after: Heap) -> list[Line]:
    """The instructions, standing items and actions that one payload has, and the next does not."""
    fresh = lines_for_heap(after)

    def visible(heap: Heap) -> list[Line]:
        noted = shown_lines(heap.notes.note)
        in_place = [line for line in fresh if not is_missing(line, heap)]
        return [line for line in noted if line.tier is not Tier.STANDING] + in_place

    remaining = visible(after)
    kept = {(line.tier, line.key or line.parts) for line in remaining}
    pruned = {id for id, part in after.parts.items() if part.state is State.PRUNED}
    listed = {(line.tier, id) for line in remaining for id in line.parts}
    return [
        line
        for line in merge_lines(visible(before))
        if (line.tier in (Tier.PERSON, Tier.STANDING) or line.rank > Effect.HARMLESS)
        and (line.tier, line.key or line.parts) not in kept
        and (line.tier, line.parts[-1]) not in listed
        and pruned.isdisjoint((*line.parts, *line.sources))
    ]


def note_source_ids(note: Note, changed: Collection[int]) -> set[int]:
    """The ids of the parts to load for a run: sources of standing lines and of changed lines."""
    return {
        id
        for line in note.lines or ()
        if line.tier is Tier.STANDING or not set(line.sources).isdisjoint(changed)
        for id in line.sources
    }


def _add_previous_lines(heap: Heap, fresh: list[Line]) -> list[Line]:
    """Add the previous note's lines about parts that are wholly or partly missing from the heap."""
    carried: list[Line] = []
    for line in heap.notes.note.lines or () if heap.policy.uses_tracing else ():
        parts = [id for id in line.parts if id not in heap.parts]
        if line.tier in _CUT_TO_FIT:
            continue
        if not all(id in heap.parts for id in line.sources):
            parts = sorted({*parts, line.parts[-1]})
        elif line.tier is Tier.DONE or line.key == OMITTED_KEY:
            line = line._replace(sources=(), text="", short="")
        else:
            continue
        if parts:
            more = line.more + len(parts[:-MAX_OLD_PARTS])
            kept = tuple(parts[-MAX_OLD_PARTS:])
            carried.append(line._replace(parts=kept, more=more, shown=True))
    partial = {(line.tier, id) for line in carried for id in line.sources}
    return carried + [f for f in fresh if partial.isdisjoint((f.tier, id) for id in f.sources)]


def merge_lines(lines: Iterable[Line]) -> list[Line]:
    """Merge lines with the same key into the newest of them."""
    alike: defaultdict[object, list[Line]] = defaultdict(list)
    for line in sorted(lines, key=lambda line: line.parts[-1]):
        alike[line.tier, line.key or line.parts, line.rank].append(line)
    merged = []
    for *older, newest in alike.values():
        if older and (newest.tier is Tier.DONE or newest.key == OMITTED_KEY):
            parts = tuple(sorted({id for line in (*older, newest) for id in line.parts}))
            newest = newest._replace(parts=parts, more=newest.more + sum(x.more for x in older))
        merged.append(newest)
    return merged


def _count_lines(lines: list[Line]) -> list[Line]:
    """Replace lines that don't fit by counts: one for harmless calls, and one for the others."""
    counts = []
    for line in lines:
        rank = min(max(line.rank, 0), Effect.UNKNOWN)
        counts.append(
            Line(line.tier, line.parts, (), "", "", "", OMITTED_KEY, rank, more=line.more)
        )
    return merge_lines(counts)
