"""The built-in summary when the payload also has a note: only what the agent found out."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from ctxgc.engine.keep.authorship import Voice, without_harness
from ctxgc.engine.keep.note_rules import SUBAGENT_TOOLS
from ctxgc.engine.keep.steps import tool_matches
from ctxgc.engine.keep.summary_section import FINDING_LINE, FINDINGS_LABEL, NO_FINDINGS, REPORTED
from ctxgc.engine.plain_text import limit_for_scan
from ctxgc.engine.tokens import TokenMeter
from ctxgc.engine.values import Kind, Role
from ctxgc.summaries.chunks import Chunk
from ctxgc.summaries.extractive.excerpts import MAX_QUOTE_CHARS, sentences
from ctxgc.summaries.extractive.quote_scores import finding_score, gives_reason

# The share of the summary's size that findings may take. It leaves less room for ranked parts.
FINDINGS_SHARE = 0.4
MAX_PER_PART = 2
# How much less the oldest finding counts than the newest.
AGE_PENALTY = 0.35

_WORD = re.compile(r"[\u3040-\ud7af]|\w+")


class AgentFinding(NamedTuple):
    part: int
    line: str
    worth: float


def list_findings(previous: str, chunks: Sequence[Chunk], size: int, meter: TokenMeter) -> str:
    """List the best findings, below as much of `previous`'s other text as fits."""
    other_text, found = previous.removesuffix(NO_FINDINGS), list[AgentFinding]()
    other_text, _, listed = other_text.partition(FINDINGS_LABEL)
    for line in filter(None, listed.split("\n")):
        if match := FINDING_LINE.fullmatch(line):
            found.append(AgentFinding(int(match["part"]), line, finding_score(match["text"])))
        else:
            other_text += f"{line}\n"
    # Text by a model or a person must leave a quarter of the room for findings.
    other_text = _first_lines(other_text.strip(), size * 3 // 4, meter)
    found += (finding for chunk in chunks for finding in _findings(chunk))
    room = min(int(size * FINDINGS_SHARE), size - meter.count(other_text) - 2)
    lines = _choose(found, room - meter.count(FINDINGS_LABEL), meter)
    listed = "\n".join([FINDINGS_LABEL, *lines]) if lines else ""
    return "\n\n".join(filter(None, [other_text, listed])) or NO_FINDINGS


def _findings(chunk: Chunk) -> Iterator[AgentFinding]:
    for _, run in groupby(chunk.spans, lambda span: (span.message.id, span.part.block)):
        spans = list(run)
        first = spans[0]
        reported = first.voice is Voice.OUTPUT and tool_matches(first.part.tool, SUBAGENT_TOOLS)
        own = first.message.role is Role.ASSISTANT and first.part.kind is Kind.TEXT
        if not (reported or own):
            continue
        said = list(
            sentences(without_harness(limit_for_scan("".join(span.text for span in spans))))
        )
        if reported or first.voice is Voice.REPLY:
            said = said[1:-1]  # the note quotes how it starts and ends
        elif said and not gives_reason(said[-1]):
            said.pop()  # in any language, a remark ends by announcing its call
        for text in said:
            if len(text) <= 2 * MAX_QUOTE_CHARS and (worth := finding_score(text)):
                line = f"- {REPORTED * reported}{text} (part {first.part.id})"
                yield AgentFinding(first.part.id, line, worth)


def _choose(found: list[AgentFinding], room: int, meter: TokenMeter) -> list[str]:
    """The best findings that fit, in their original order, without near-duplicates."""
    newest = max((finding.part for finding in found), default=0) or 1
    chosen: dict[int, set[str]] = {}
    per_part: Counter[int] = Counter()

    def rank(n: int) -> tuple[float, int]:
        part, line, worth = found[n]
        return -worth * (1 - AGE_PENALTY * (1 - part / newest)) / (len(line) + 120) ** 0.5, -n

    for n in sorted(range(len(found)), key=rank):
        part, line, _ = found[n]
        if room < 15 or per_part[part] >= MAX_PER_PART:
            continue
        words = set(_WORD.findall(line.lower()))
        repeats = any(len(words & other) >= 0.6 * len(words | other) for other in chosen.values())
        if not repeats and (tokens := meter.count(line) + 1) <= room:
            chosen[n], room = words, room - tokens
            per_part[part] += 1
    return [found[n].line for n in sorted(chosen, key=lambda n: (found[n].part, n))]


def _first_lines(text: str, tokens: int, meter: TokenMeter) -> str:
    head = meter.head(text, tokens)
    return text if head == text else (head.rpartition("\n")[0] or head).strip()
