"""Choosing the quotes, and formatting them so that the next batch can parse them again."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby

from ctxgc.engine.keep.authorship import Voice
from ctxgc.engine.keep.summary_section import FINDINGS_LABEL, NO_FINDINGS
from ctxgc.engine.names import NameKind, name_kind, names_in
from ctxgc.engine.plain_text import part_text, shorten
from ctxgc.engine.tokens import TokenMeter
from ctxgc.summaries.chunks import Chunk
from ctxgc.summaries.extractive.excerpts import (
    CALL,
    EARLIER,
    MAX_QUOTE_CHARS,
    REMARK,
    REPLY,
    RESULT,
    USER,
    SummaryQuote,
    quotes_in,
)
from ctxgc.summaries.extractive.findings import list_findings
from ctxgc.summaries.extractive.quote_scores import is_filler, is_request, is_rule, quote_score
from ctxgc.summaries.steps import BatchStep, SummaryStep

NAME = "extractive"
# No model window applies here. This only limits the RAM that one batch uses.
BATCH_TOKENS = 48_000

LABEL = "Extractive summary: quotes from the messages, each with its message's number."
RULES_TITLE = "## Rules and preferences"
EVENTS_TITLE = "## What happened, in order"
VALUES_TITLE = "## Exact values"
VALUES_SHARE = 0.15
MIN_SCORE = 1.5
# How much less the oldest quote counts than the newest, rules aside.
AGE_PENALTY = 0.35

_LINE = re.compile(rf"- \[(\d+)\] ({USER}[^:]*|{REMARK}|{REPLY}|{CALL}|{RESULT}): (.*)")
_SEPARATOR = " … "
_WORD = re.compile(r"\w+")


def summarize(
    previous: str, step: BatchStep, size: int, meter: TokenMeter, *, has_note: bool
) -> str:
    """Write this step's memory or summary, in at most `size` tokens.

    If the payload `has_note`, the summary holds only what the collector's note lacks.
    """
    if isinstance(step, SummaryStep):
        chunks, source_tokens, label = step.chunks, step.source_tokens, [LABEL]
        earlier = [previous, *(memory.text for memory in step.memories)]
    else:
        chunks, source_tokens, label, earlier = (step.chunk,), step.chunk.tokens, [], []
    if has_note:
        return list_findings("\n".join(earlier), chunks, size, meter)
    quotes: list[SummaryQuote] = []
    values: Counter[str] = Counter()
    for text in earlier:
        quotes += _parse_summary(text, values)
    for chunk in chunks:
        quotes += _quotes(chunk, values)
    # Always be shorter than the source, however much room there is.
    size = min(size, max(60, meter.count(previous) + source_tokens * 3 // 5))
    room = size - meter.count("\n\n".join([*label, RULES_TITLE, EVENTS_TITLE, VALUES_TITLE]))
    chosen = _choose(quotes, int(room * (1 - VALUES_SHARE * bool(values))), meter)
    text = "\n\n".join([*label, *_sections(chosen)])
    room = min(size - meter.count(f"{text}\n\n{VALUES_TITLE}\n"), size // 4)
    listed = _list_values(values, text, room, meter)
    sections = [text, listed and f"{VALUES_TITLE}\n{listed}"]
    return "\n\n".join(filter(None, sections)) or "Nothing of note."


def _quotes(chunk: Chunk, values: Counter[str]) -> Iterator[SummaryQuote]:
    acting = {span.message.id for span in chunk.spans if span.voice is Voice.ACTION}
    for span in chunk.spans:
        yield from quotes_in(span, span.message.id in acting)
        if span.voice is not Voice.OUTPUT:
            text = part_text(span.part, span.text)
            for name in sorted(names_in(text)):
                # Symbols can be read from the code again; an id or an amount may be gone for good.
                weight = 1 if name_kind(name) is NameKind.SYMBOL else 3
                values[name] += weight * (3 if span.voice is Voice.PERSON else 1)


def _parse_summary(text: str, values: Counter[str]) -> Iterator[SummaryQuote]:
    """Parse an earlier summary's quotes. Lines by a model or a person become "Earlier" quotes."""
    heading = ""
    for line in filter(None, map(str.strip, text.split("\n"))):
        if line.startswith("#"):
            heading = line
        elif match := _LINE.fullmatch(line):
            yield from (
                SummaryQuote(int(match[1]), match[2], q) for q in match[3].split(_SEPARATOR)
            )
        elif heading == VALUES_TITLE and not line.startswith("- "):
            names = line.split(", ")
            values.update(
                {name: 4 + 6 * (len(names) - n) // len(names) for n, name in enumerate(names)}
            )
        elif line not in (LABEL, FINDINGS_LABEL, NO_FINDINGS, "Nothing of note."):
            note = line.removeprefix("- ").removeprefix(f"{EARLIER}: ")
            topic = "" if heading in ("", EVENTS_TITLE) else f"{heading.lstrip('# ')}: "
            yield SummaryQuote(0, EARLIER, shorten(topic + note, 4 * MAX_QUOTE_CHARS))


def _choose(quotes: list[SummaryQuote], room: int, meter: TokenMeter) -> list[SummaryQuote]:
    """The best quotes that fit, in their original order, without near-duplicates."""
    newest = max((quote.message for quote in quotes), default=0) or 1
    scores = [quote_score(quote) for quote in quotes]
    outcomes = _replies_to_requests(quotes, scores)
    chosen: dict[int, set[str]] = {}
    lines: Counter[tuple[int, str, bool]] = Counter()

    def rank(n: int) -> tuple[float, int]:
        age = 0 if is_rule(quotes[n]) or not quotes[n].message else 1 - quotes[n].message / newest
        return -scores[n] * (1 - AGE_PENALTY * age) / (len(quotes[n].text) + 120) ** 0.5, -n

    def cost(quote: SummaryQuote) -> int:
        opening = "" if lines[_line_key(quote)] else f"- [{quote.message}] {quote.speaker}: "
        return meter.count(opening + quote.text) + 2

    for n in sorted((n for n, value in enumerate(scores) if value >= MIN_SCORE), key=rank):
        quote = quotes[n]
        # One long message must not crowd out the rest.
        crowded = lines[_line_key(quote)] >= (3 if quote.speaker.startswith(USER) else 2)
        if room < 10 or (crowded and quote.message and not is_rule(quote)):
            continue
        words = _words(quote)
        if any(len(words & other) >= 0.8 * len(words | other) for other in chosen.values()):
            continue
        together = {n, outcomes.get(n, n)} - chosen.keys()
        if (tokens := sum(cost(quotes[each]) for each in together)) <= room:
            room -= tokens
            chosen |= {each: _words(quotes[each]) for each in together}
            lines.update(_line_key(quotes[each]) for each in together)
    return [quotes[n] for n in sorted(chosen, key=lambda n: (quotes[n].message, n))]


def _line_key(quote: SummaryQuote) -> tuple[int, str, bool]:
    return quote.message, quote.speaker, is_rule(quote)


def _words(quote: SummaryQuote) -> set[str]:
    return set(_WORD.findall(quote.text.lower()))


def _replies_to_requests(quotes: list[SummaryQuote], scores: list[float]) -> dict[int, int]:
    """For each request, the reply to quote with it: alone, it would read as still open."""
    said = [n for n, quote in enumerate(quotes) if quote.speaker.startswith(USER)]
    turns = [list(run) for _, run in groupby(said, lambda n: quotes[n].message)]
    outcomes = {}
    for turn, following in zip(turns, [*turns[1:], [len(quotes)]], strict=False):
        after = range(turn[-1] + 1, following[0])
        replies = [n for n in after if quotes[n].speaker == REPLY and not is_filler(quotes[n].text)]
        if replies:
            for n in filter(lambda n: is_request(quotes[n]), turn):
                asked = {word for word in _words(quotes[n]) if len(word) > 3}
                outcomes[n] = max(replies, key=lambda r: scores[r] + len(asked & _words(quotes[r])))
    return outcomes


def _sections(quotes: list[SummaryQuote]) -> Iterator[str]:
    for heading, rules in ((RULES_TITLE, True), (EVENTS_TITLE, False)):
        if lines := list(_lines(quote for quote in quotes if is_rule(quote) is rules)):
            yield "\n".join([heading, *lines])


def _lines(quotes: Iterable[SummaryQuote]) -> Iterator[str]:
    for (message, speaker), run in groupby(quotes, lambda quote: (quote.message, quote.speaker)):
        if speaker == EARLIER:
            yield from (f"- {EARLIER}: {quote.text}" for quote in run)
        else:
            yield f"- [{message}] {speaker}: {_SEPARATOR.join(quote.text for quote in run)}"


def _list_values(values: Counter[str], quoted: str, room: int, meter: TokenMeter) -> str:
    listed: list[str] = []
    for name in sorted(values, key=lambda name: (-values[name], -len(name), name)):
        cost = meter.count(name) + 1
        if cost <= room and name not in quoted and not any(name in other for other in listed):
            listed.append(name)
            room -= cost
    return ", ".join(listed)
