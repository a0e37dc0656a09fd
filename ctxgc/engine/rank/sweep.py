"""Deciding which older parts, and which of their lines, fill the room that the roots leave."""

import math
from dataclasses import replace

import numpy as np

from ctxgc.engine.cached_property import cached_property
from ctxgc.engine.heap import Heap
from ctxgc.engine.keep.authorship import Voice
from ctxgc.engine.layout import context_metadata
from ctxgc.engine.layout.build import GAP_FILLER
from ctxgc.engine.rank.lines import join_kept_lines
from ctxgc.engine.rank.packing import Packer, Packing, PartOptions
from ctxgc.engine.rank.scores import PassageScores
from ctxgc.engine.rank.words import Bools
from ctxgc.engine.stubs import as_collected, as_empty_reasoning, as_masked
from ctxgc.engine.tokens import MESSAGE_TOKENS
from ctxgc.engine.values import Fate, Kind, Message, Part, Placement, Reason, Role

# A part this small stays whole or not at all.
MIN_TOKENS_TO_CLIP = 100
# Removed text gets the reason REPEATED if the payload has this share of it elsewhere.
MIN_REPEATED_SHARE = 0.9


class Sweep:
    """Chooses what to keep, so that the conversation still reads correctly.

    Only output is cut. An assistant message is kept with at least a stub for each of its outputs,
    and an output only after the message that asked for it. A request goes with its reply, or it
    would look unanswered.
    """

    def __init__(
        self, heap: Heap, scores: PassageScores, candidates: set[int], floor: Heap
    ) -> None:
        """`floor` is the heap with only what stays anyway."""
        self.heap, self.scores, self.features = heap, scores, scores.features
        self.taken = self.features.shown(floor)
        self.stubs: dict[int, Placement] = {}
        count = len(self.features.parts)
        self.options = PartOptions(
            bundle=np.zeros(count, np.int64),
            frame=np.zeros(count),
            stub=np.full(count, math.inf),
            only_stub=np.zeros(count, np.bool_),
            whole=np.zeros(count, np.bool_),
        )
        voices = (Voice.PERSON, Voice.REPLY) if heap.policy.uses_tracing else ()
        self.is_dialogue = np.array([voice in voices for voice in self.features.voices], np.bool_)
        self.staying = self.features.per_part(lambda part: floor.parts[part.id].present) > 0
        bundles: dict[int, int] = {}  # by group
        lead = asked = 0
        for message in heap.messages:
            parts = [part for part in message.parts if part.id in candidates]
            own = [part for part in parts if self._voice(part) is not Voice.OUTPUT]
            first = own[0].id if own else 0
            speakers = {self._voice(p) for p in message.parts if p.id in self.features.index_of}
            if Voice.PERSON in speakers:
                first = asked = asked or first
            elif Voice.REPLY in speakers:
                first, asked = asked or first, 0
            for part in parts:
                output = self._voice(part) is Voice.OUTPUT
                bundle = bundles.setdefault(part.group, (lead or part.id) if output else first)
                self._add_options(message, part, bundle, own)
            if own or message.role is Role.ASSISTANT:
                lead = own[0].id if own and message.role is Role.ASSISTANT else 0

    @cached_property
    def packer(self) -> Packer:
        return Packer(self.scores, self.options, self.taken)

    def within(self, room: int) -> dict[int, Placement]:
        """A fate for each candidate. Sizes are estimates, so the result has to be measured."""
        features, index_of = self.features, np.flatnonzero(self.options.bundle).tolist()
        if not index_of:
            return {}
        packing = self.packer.pack(room)
        if (before_gap := self._before_gap(packing)).any():
            options = replace(self.options, bundle=self.options.bundle * ~before_gap)
            packing = Packer(self.scores, options, self.taken).pack(room)
            packing = replace(packing, kept=packing.kept & ~self._before_gap(packing))
        left_out = ~packing.lines[features.words.line]
        elsewhere = left_out & features.passages_in(self.taken | packing.lines)[features.passage]
        gone, again = features.count_words(left_out), features.count_words(elsewhere)
        repeated = (again >= MIN_REPEATED_SHARE * gone) & (gone > 0)
        return {
            features.parts[index][1].id: self._placement(
                index, packing, Reason.REPEATED if repeated[index] else Reason.OUTRANKED
            )
            for index in index_of
        }

    def _before_gap(self, packing: Packing) -> Bools:
        """A mask of the exchanges older than a dropped one. Keeping them would hide the gap."""
        bundle = self.options.bundle
        gone = np.flatnonzero(self.is_dialogue & ~packing.kept & ~self.staying)
        earlier = self.is_dialogue & (np.arange(len(bundle)) < gone.max(initial=0))
        return np.isin(bundle, bundle[earlier]) & (bundle > 0)

    def _voice(self, part: Part) -> Voice:
        return self.features.voices[self.features.index_of[part.id]]

    def _add_options(self, message: Message, part: Part, bundle: int, own: list[Part]) -> None:
        options, index, voice = self.options, self.features.index_of[part.id], self._voice(part)
        first = not own or own[0] is part
        options.bundle[index] = self.features.index_of[bundle] + 1
        options.frame[index] = self._metadata_tokens(message, part)
        if first or voice is Voice.OUTPUT:
            options.frame[index] += MESSAGE_TOKENS
        if first and voice is Voice.REPLY:  # it may need a filler after the previous reply
            options.frame[index] += (MESSAGE_TOKENS + self.heap.meter.count(GAP_FILLER)) / 2
        cuttable = voice is Voice.OUTPUT and part.can_be_stubbed and part.kind is not Kind.BLOB
        options.whole[index] = not cuttable or part.tokens < MIN_TOKENS_TO_CLIP
        expired = part.placement.reason is Reason.EXPIRED and self.heap.policy.expire
        follows = voice is Voice.OUTPUT and bundle != part.id
        image = part.kind is Kind.BLOB and message.role is not Role.ASSISTANT
        if expired:
            stub, options.only_stub[index] = part.placement, True
        elif part.kind is Kind.THOUGHT and part.can_be_stubbed and len(own) > 1:
            # Its conclusions are in the rest of its message.
            stub, options.only_stub[index] = as_empty_reasoning(Reason.OUTRANKED), True
        elif part.can_be_stubbed and (follows or image):
            stub = as_masked(part, self.heap.meter, Reason.OUTRANKED)
            if 2 * stub.tokens > part.tokens:
                return
        else:
            return
        self.stubs[index], options.stub[index] = stub, stub.tokens

    def _metadata_tokens(self, message: Message, part: Part) -> int:
        policy, meter, tokens = self.heap.policy, self.heap.meter, 0
        if policy.inband_metadata:
            tokens += meter.count(
                context_metadata.message_header(message) + context_metadata.part_header(part)
            )
        if policy.consolidated_index:
            tokens += meter.count(context_metadata.index_line(part, message, self.heap)) + 10
        return tokens

    def _placement(self, index: int, packing: Packing, reason: Reason) -> Placement:
        if not packing.kept[index]:
            return as_collected(reason)
        if packing.stubbed[index]:
            stub = self.stubs[index]
            return Placement(stub.fate, reason, stub.stub, stub.tokens)
        part, lines = self.features.parts[index][1], packing.lines[self.features.span(index)]
        if not lines.all():
            text = join_kept_lines(part, self.features.texts[index], lines.tolist())
            if (tokens := self.heap.meter.count_as(part, text)) < part.tokens:
                return Placement(Fate.CLIPPED, reason, text, tokens)
        return Placement(Fate.LIVE, Reason.REFERENCED)
