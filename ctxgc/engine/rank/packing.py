"""Filling the room: every token gets a price, and whatever is worth more than it costs stays."""

import math
from dataclasses import dataclass

import numpy as np

from ctxgc.engine.rank.mark import Marks
from ctxgc.engine.rank.survey import Survey
from ctxgc.engine.rank.words import Flags, Floats, Ints

# A text is broken only to save this many tokens' worth, so that what stays reads as whole blocks.
SMALLEST_GAP = 20
GAP_TOKENS, FIRST_GAP_TOKENS = 4, 6

# A clipped text that would keep more than this share of its tokens stays whole.
MAX_CLIPPED_SHARE = 0.75
# With less of the room filled than this, a bundle that is too large is holding back all the rest.
FILLED = 0.6
MOST_TOO_LARGE = 8


@dataclass(frozen=True, slots=True)
class Offer:
    """For each part of a survey, how it could stay. A bundle's parts stay or go together."""

    bundle: Ints  # 0 for a part that is not on offer
    frame: Floats  # tokens that it costs in any form
    stub: Floats  # tokens that its stub costs; infinite if it has none
    only_stub: Flags
    whole: Flags  # not to be clipped


@dataclass(frozen=True, slots=True)
class Packing:
    kept: Flags  # by part
    stubbed: Flags
    lines: Flags
    tokens: Floats  # by part


def pack(marks: Marks, offer: Offer, taken: Flags, room: int) -> Packing:
    """`taken` has the lines that are in the payload whatever is chosen."""
    packer = _Packer(marks, offer)
    offered = (offer.bundle > 0)[marks.survey.part]
    first = packer.fill(marks.worth(taken, offered), room)
    # A passage may have been credited to a copy that did not stay, while another did.
    return packer.fill(marks.worth(taken, offered, first.lines), room)


class _Packer:
    def __init__(self, marks: Marks, offer: Offer) -> None:
        self.survey: Survey = marks.survey
        self.media, self.offer = marks.media, offer
        self.body = self.survey.each_part(lambda part: part.body_tokens)
        self.size = self.survey.by_part(self.survey.tokens)
        self.fixed = self.survey.edge | offer.whole[self.survey.part]

    def fill(self, worth: Floats, room: int) -> Packing:
        """At the lowest price at which it fits, which may go on falling past what is too large."""
        bundle = self.offer.bundle
        floors = np.zeros(len(bundle))
        for _ in range(MOST_TOO_LARGE):
            best, price, over = self.cheapest(worth, room, floors)
            if over is None or best.tokens.sum() >= FILLED * room:
                break
            floors[bundle == np.bincount(bundle, over.tokens - best.tokens).argmax()] = price
        return best

    def cheapest(
        self, worth: Floats, room: int, floors: Floats
    ) -> tuple[Packing, float, Packing | None]:
        """What fits, its price, and the next larger packing. No price goes below its floor."""
        low, high, over = -12.0, 12.0, None
        best = self.at(worth, np.maximum(floors, math.exp(high)))
        for _ in range(13):
            middle = (low + high) / 2
            trial = self.at(worth, np.maximum(floors, math.exp(middle)))
            if trial.tokens.sum() <= room:
                best, high = trial, middle
            else:
                over, low = trial, middle
        return best, math.exp(high), over

    def at(self, worth: Floats, price: Floats) -> Packing:
        survey, offer = self.survey, self.offer
        lines = self.blocks(worth / price[survey.part] - survey.tokens)
        nearly = survey.by_part(survey.tokens * lines) > MAX_CLIPPED_SHARE * self.size
        lines |= nearly[survey.part]
        gaps = survey.by_part(np.diff(lines.view(np.int8), prepend=1) < 0)
        extra = np.where(gaps, gaps * GAP_TOKENS + FIRST_GAP_TOKENS, self.body)
        tokens = survey.by_part(survey.tokens * lines) + extra
        gain = (survey.by_part(worth * lines) + self.media * (gaps == 0)) / price
        # A stub's hint says more than a first and a last line do.
        hollow = (gaps > 0) & (survey.by_part(lines & ~survey.edge) == 0) & np.isfinite(offer.stub)
        stubbed = offer.only_stub | hollow | (tokens - gain > offer.stub)
        tokens = np.where(stubbed, offer.stub, tokens) + offer.frame
        profit = np.bincount(offer.bundle, gain * ~stubbed - tokens)
        kept = (profit > 0)[offer.bundle] & (offer.bundle > 0)
        lines &= (kept & ~stubbed)[survey.part]
        return Packing(kept, stubbed, lines, tokens * kept)

    def blocks(self, profit: Floats) -> Flags:
        """The lines that pay, with the small gaps closed and then the small islands dropped."""
        lines = (profit > 0) | self.fixed
        for sign in (-1, 1):
            starts = np.flatnonzero(np.diff(lines, prepend=~lines[0]))
            small = sign * np.add.reduceat(profit, starts) < SMALLEST_GAP
            free = ~np.logical_or.reduceat(self.fixed, starts)
            turned = (lines[starts] == (sign > 0)) & small & free
            lines = np.repeat(lines[starts] ^ turned, np.diff(starts, append=len(lines)))
        return lines
