"""Choosing the parts and lines that fit the room.

Each token is given a price, and whatever scores more than it costs is kept. A binary search finds
the lowest price at which the result fits.
"""

import math
from dataclasses import dataclass

import numpy as np

from ctxgc.engine.rank.scores import PassageScores
from ctxgc.engine.rank.text_features import TextFeatures
from ctxgc.engine.rank.words import Bools, Floats, Ints

# A gap must save at least this many tokens, so that kept text reads as whole blocks.
MIN_GAP_TOKENS = 20
GAP_TOKENS, FIRST_GAP_TOKENS = 4, 6

# A clipped text that would keep more than this share of its tokens stays whole.
MAX_CLIPPED_SHARE = 0.75
# If less of the room than this is filled, one oversized bundle is keeping the price too high.
MIN_FILLED_SHARE = 0.6
MAX_OVERSIZED_BUNDLES = 8


@dataclass(frozen=True, slots=True)
class PartOptions:
    """The forms in which each part could stay, by part. A bundle's parts stay or go together."""

    bundle: Ints  # 0 for a part that is not a candidate
    frame: Floats  # tokens that it costs in any form
    stub: Floats  # tokens that its stub costs; infinite if it has none
    only_stub: Bools
    whole: Bools  # not to be clipped


@dataclass(frozen=True, slots=True)
class Packing:
    kept: Bools  # by part
    stubbed: Bools
    lines: Bools
    tokens: Floats  # by part


class Packer:
    def __init__(self, scores: PassageScores, options: PartOptions, taken: Bools) -> None:
        """`taken` has the lines that are in the payload whatever is chosen."""
        self.features: TextFeatures = scores.features
        self.scores, self.taken = scores, taken
        self.media, self.options = scores.media, options
        self.body = self.features.per_part(lambda part: part.body_tokens)
        self.size = self.features.by_part(self.features.tokens)
        self.fixed = self.features.edge | options.whole[self.features.part]
        self.fixed_before = np.r_[0, np.cumsum(self.fixed)]  # how many, by line
        self.inner, self.has_stub = ~self.features.edge, np.isfinite(options.stub)
        self.offered = self.features.for_lines(options.bundle > 0)
        self.first_scores = scores.line_scores(taken, self.offered)

    def pack(self, room: int) -> Packing:
        first = self.fill(self.first_scores, room)
        # A passage may have been credited to a copy that did not stay, while another did.
        return self.fill(self.scores.line_scores(self.taken, self.offered, first.lines), room)

    def fill(self, scores: Floats, room: int) -> Packing:
        """Pack at the lowest price that fits, retrying without any oversized bundle in the way."""
        bundle = self.options.bundle
        floors = np.zeros(len(bundle))
        for _ in range(MAX_OVERSIZED_BUNDLES):
            best, price, over = self.search_price(scores, room, floors)
            if over is None or best.tokens.sum() >= MIN_FILLED_SHARE * room:
                break
            floors[bundle == np.bincount(bundle, over.tokens - best.tokens).argmax()] = price
        return best

    def search_price(
        self, scores: Floats, room: int, floors: Floats
    ) -> tuple[Packing, float, Packing | None]:
        """The best fit, its price, and the next larger packing. `floors` are minimum prices."""
        low, high, best, over = -12.0, 12.0, None, None
        for _ in range(13):
            middle = (low + high) / 2
            trial = self.pack_at_price(scores, np.maximum(floors, math.exp(middle)))
            if trial.tokens.sum() <= room:
                best, high = trial, middle
            else:
                over, low = trial, middle
        best = best or self.pack_at_price(scores, np.maximum(floors, math.exp(high)))
        return best, math.exp(high), over

    def pack_at_price(self, scores: Floats, price: Floats) -> Packing:
        features, options = self.features, self.options
        lines = self.choose_lines(scores / features.for_lines(price) - features.tokens)
        tokens = features.by_part(features.tokens * lines)
        nearly_whole = tokens > MAX_CLIPPED_SHARE * self.size
        lines |= features.for_lines(nearly_whole)
        opens_gap = np.concatenate(([True], lines[:-1])) & ~lines
        gaps = np.bincount(features.part[opens_gap], minlength=len(price))
        extra = np.where(gaps, gaps * GAP_TOKENS + FIRST_GAP_TOKENS, self.body)
        tokens = np.where(nearly_whole, self.size, tokens) + extra
        gain = (features.by_part(scores * lines) + self.media * (gaps == 0)) / price
        # A stub's hint says more than a first and a last line do.
        only_edges = (gaps > 0) & ~features.any_by_part(lines & self.inner) & self.has_stub
        stubbed = options.only_stub | only_edges | (tokens - gain > options.stub)
        tokens = np.where(stubbed, options.stub, tokens) + options.frame
        profit = np.bincount(options.bundle, gain * ~stubbed - tokens)
        kept = (profit > 0)[options.bundle] & (options.bundle > 0)
        lines &= features.for_lines(kept & ~stubbed)
        return Packing(kept, stubbed, lines, tokens * kept)

    def choose_lines(self, profit: Floats) -> Bools:
        """The profitable lines, after closing small gaps and dropping small isolated runs."""
        lines = (profit > 0) | self.fixed
        for sign in (-1, 1):
            bounds = np.concatenate(([True], lines[1:] != lines[:-1], [True])).nonzero()[0]
            starts, ends = bounds[:-1], bounds[1:]
            small = sign * np.add.reduceat(profit, starts) < MIN_GAP_TOKENS
            free = self.fixed_before[starts] == self.fixed_before[ends]
            flipped = (lines[starts] == (sign > 0)) & small & free
            lines = (lines[starts] ^ flipped).repeat(ends - starts)
        return lines
