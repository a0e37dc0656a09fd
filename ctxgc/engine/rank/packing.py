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


def pack(scores: PassageScores, options: PartOptions, taken: Bools, room: int) -> Packing:
    """`taken` has the lines that are in the payload whatever is chosen."""
    packer = _Packer(scores, options)
    offered = (options.bundle > 0)[scores.features.part]
    first = packer.fill(scores.line_scores(taken, offered), room)
    # A passage may have been credited to a copy that did not stay, while another did.
    return packer.fill(scores.line_scores(taken, offered, first.lines), room)


class _Packer:
    def __init__(self, scores: PassageScores, options: PartOptions) -> None:
        self.features: TextFeatures = scores.features
        self.media, self.options = scores.media, options
        self.body = self.features.per_part(lambda part: part.body_tokens)
        self.size = self.features.by_part(self.features.tokens)
        self.fixed = self.features.edge | options.whole[self.features.part]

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
        low, high, over = -12.0, 12.0, None
        best = self.pack_at_price(scores, np.maximum(floors, math.exp(high)))
        for _ in range(13):
            middle = (low + high) / 2
            trial = self.pack_at_price(scores, np.maximum(floors, math.exp(middle)))
            if trial.tokens.sum() <= room:
                best, high = trial, middle
            else:
                over, low = trial, middle
        return best, math.exp(high), over

    def pack_at_price(self, scores: Floats, price: Floats) -> Packing:
        features, options = self.features, self.options
        lines = self.choose_lines(scores / price[features.part] - features.tokens)
        nearly_whole = features.by_part(features.tokens * lines) > MAX_CLIPPED_SHARE * self.size
        lines |= nearly_whole[features.part]
        gaps = features.by_part(np.diff(lines.view(np.int8), prepend=1) < 0)
        extra = np.where(gaps, gaps * GAP_TOKENS + FIRST_GAP_TOKENS, self.body)
        tokens = features.by_part(features.tokens * lines) + extra
        gain = (features.by_part(scores * lines) + self.media * (gaps == 0)) / price
        # A stub's hint says more than a first and a last line do.
        inner_lines = features.by_part(lines & ~features.edge)
        only_edges = (gaps > 0) & (inner_lines == 0) & np.isfinite(options.stub)
        stubbed = options.only_stub | only_edges | (tokens - gain > options.stub)
        tokens = np.where(stubbed, options.stub, tokens) + options.frame
        profit = np.bincount(options.bundle, gain * ~stubbed - tokens)
        kept = (profit > 0)[options.bundle] & (options.bundle > 0)
        lines &= (kept & ~stubbed)[features.part]
        return Packing(kept, stubbed, lines, tokens * kept)

    def choose_lines(self, profit: Floats) -> Bools:
        """The profitable lines, after closing small gaps and dropping small isolated runs."""
        lines = (profit > 0) | self.fixed
        for sign in (-1, 1):
            starts = np.flatnonzero(np.diff(lines, prepend=~lines[0]))
            small = sign * np.add.reduceat(profit, starts) < MIN_GAP_TOKENS
            free = ~np.logical_or.reduceat(self.fixed, starts)
            flipped = (lines[starts] == (sign > 0)) & small & free
            lines = np.repeat(lines[starts] ^ flipped, np.diff(starts, append=len(lines)))
        return lines
