"""The person's standing rules, which a summary carries word for word in a section of their own.

A model only points at them. Their text is always taken from the person's messages.
"""

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from itertools import groupby, pairwise

from ctxgc.engine.keep.authorship import without_harness
from ctxgc.engine.keep.summary_section import RULE_LINE, RULES_HEADING
from ctxgc.engine.tokens import TokenMeter
from ctxgc.summaries.chunks import Chunk
from ctxgc.summaries.extractive.excerpts import SENTENCE_END, SummaryQuote, sentences, speaker_of
from ctxgc.summaries.extractive.quote_scores import is_rule

# The largest share of a summary that rules may take.
RULES_SHARE = 0.6
# How similar an inexact quote must be to a sentence to count as quoting it.
MIN_SIMILARITY = 0.85
# A shorter piece of a sentence could match by chance.
MIN_QUOTE_BYTES = 10

_SECTION = re.compile(rf"^{re.escape(RULES_HEADING)}\n+((?:[-*] .*(?:\n|\Z))*)", re.MULTILINE)
_ANSWER = re.compile(r"^\W*(RULE|WITHDRAWN|NONE)\b", re.MULTILINE | re.IGNORECASE)
_WITHDRAWN = re.compile(r"\W*WITHDRAWN\b\W*(.*)", re.IGNORECASE)
_BEFORE_QUOTE = re.compile(r"^[-*•\s]*(?:\d+[.)] )?(?:\**RULE\W*?:\**)?\s*(?:\[\d+\] (?:User:)?)?")


def split_rules(summary: str) -> tuple[list[str], str]:
    """Split a summary into its rule lines and the remaining text."""
    rules = [line for found in _SECTION.findall(summary) for line in found.split("\n") if line]
    return rules, _SECTION.sub("", summary).strip()


def with_rules(rules: Sequence[str], rest: str) -> str:
    return "\n".join([RULES_HEADING, *rules, "", rest]).strip() if rules else rest


def person_messages(chunk: Chunk) -> list[SummaryQuote]:
    """The person's messages in a chunk, without the text that an agent harness added."""
    messages = []
    for id, run in groupby(chunk.spans, lambda span: span.message.id):
        spans = list(run)
        blocks = groupby(spans, lambda span: span.part.block)
        text = "\n".join("".join(span.text for span in block) for _, block in blocks)
        if text := without_harness(text):
            messages.append(SummaryQuote(id, speaker_of(spans[0].message), text))
    return messages


def revise_rules(rules: Sequence[str], messages: Sequence[SummaryQuote], reply: str) -> list[str]:
    """Apply a model's reply, which quotes new rules and withdraws old ones by number (`R1`)."""
    withdrawn: set[int] = set()
    found: list[SummaryQuote] = []
    for line in reply.split("\n"):
        if named := _WITHDRAWN.match(line):
            withdrawn.update(map(int, re.findall(r"\bR(\d{1,4})\b", named[1])))
        elif quote := _BEFORE_QUOTE.sub("", line).strip(' "“”「」«»'):
            found += _find_quoted_sentences(" ".join(quote.split()), messages)
    if not (found or _ANSWER.search(reply)):
        # The reply ignored the format. Find the rules by their wording, so that none is lost.
        said = (SummaryQuote(m.message, m.speaker, s) for m in messages for s in sentences(m.text))
        found = list(filter(is_rule, said))
    kept = [rule for number, rule in enumerate(rules, 1) if number not in withdrawn]
    found.sort(key=lambda rule: rule.message)
    kept += (f"- [{rule.message}] {rule.speaker}: {rule.text}" for rule in found)
    # A rule that is said again keeps its newest place.
    return list({_rule_text(rule): rule for rule in reversed(kept)}.values())[::-1]


def rules_that_fit(rules: Sequence[str], size: int, meter: TokenMeter) -> list[str]:
    """Drop the longest rules until the rest fit their share of `size`."""
    kept = list(rules)
    while kept and meter.count(with_rules(kept, "")) > RULES_SHARE * size:
        kept.remove(max(kept, key=meter.count))
    return kept


def _rule_text(rule: str) -> str:
    return match["text"] if (match := RULE_LINE.fullmatch(rule)) else rule


def _find_quoted_sentences(quote: str, messages: Sequence[SummaryQuote]) -> list[SummaryQuote]:
    """The whole sentences that hold the quote: "push to main" must not lose its "never"."""
    candidates: dict[str, SummaryQuote] = {}
    for message in reversed(messages):
        lines = [" ".join(line.split()) for line in message.text.split("\n") if line.strip()]
        text, bounds = " ".join(lines), sorted(set(_sentence_bounds(lines)))
        if len(quote.encode()) >= MIN_QUOTE_BYTES and (at := text.find(quote)) >= 0:
            start = max(bound for bound in bounds if bound <= at)
            end = min(bound for bound in bounds if bound >= at + len(quote))
            return [SummaryQuote(message.message, message.speaker, text[start:end].strip())]
        for sentence in (text[start:end].strip() for start, end in pairwise(bounds)):
            candidates.setdefault(
                sentence, SummaryQuote(message.message, message.speaker, sentence)
            )
    return [candidates[each] for each in get_close_matches(quote, candidates, 1, MIN_SIMILARITY)]


def _sentence_bounds(lines: Sequence[str]) -> Iterator[int]:
    """The offsets of sentence boundaries in the lines, once they are joined by spaces."""
    start = 0
    for line in lines:
        yield start
        yield from (start + end.end() for end in SENTENCE_END.finditer(line))
        start += len(line) + 1
    yield start
