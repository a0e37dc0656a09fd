"""What a policy has to beat: sending everything, and a sliding window."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from ctxgc.engine.lab.audit import EssentialsAudit
from ctxgc.engine.lab.reading import SentMessage
from ctxgc.engine.lab.recording import Recording
from ctxgc.engine.lab.scoring import TrialOutcome, count_losses
from ctxgc.engine.layout import GAP_FILLER
from ctxgc.engine.prices import ASSUMED_PRICES, Bill, Prices
from ctxgc.engine.values import Kind, Message, Part, Role


def score_uncollected(recording: Recording, prices: Prices = ASSUMED_PRICES) -> TrialOutcome:
    """Score sending the whole history. Nothing is lost, and the prompt cache always hits."""
    sizes = tuple(recorded.tokens for recorded in recording.recorded_turns)
    audit = EssentialsAudit(recording, math.inf)
    needed = Counter(
        kind for recorded in recording.recorded_turns for kind, _ in audit.needs(recorded)
    )
    score = replace(
        count_losses(recording.recorded_turns, needed, ()),
        turns=len(sizes),
        peak=max(sizes, default=0),
        bill=sum((prices.request(size, last) for last, size in pairwise((0, *sizes))), Bill()),
    )
    return TrialOutcome(score, sizes)


def sliding_window(recording: Recording, budget: int) -> Iterator[list[SentMessage]]:
    """System text, and as many of the newest messages as fit. A call stays with its results.

    The newest call and its results, or the newest message, stay even if they don't fit.
    """
    lines = recording.lines
    (opener,) = recording.reader.messages([Message(Role.USER, (Part(Kind.TEXT, GAP_FILLER),))])
    instructions: list[SentMessage] = []  # system messages from before the window
    start = dropped = 0
    for recorded in recording.recorded_turns:
        while True:
            # Providers want a user's message first.
            opening = [opener] if dropped and lines[start].role is not Role.USER else []
            following = start + 1
            while following < recorded.lines and lines[following].role is Role.TOOL:
                following += 1
            tokens = recorded.tokens - dropped + opener.tokens * len(opening)
            if tokens <= budget or following >= recorded.lines:
                break
            if lines[start].role.is_system:
                instructions.append(lines[start])
            else:
                dropped += sum(sent.tokens for sent in lines[start:following])
            start = following
        yield [*instructions, *opening, *lines[start : recorded.lines]]
