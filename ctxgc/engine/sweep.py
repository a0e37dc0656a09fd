"""Sweeping: which of the older parts, and which of their lines, get the room that roots leave."""

import math

import numpy as np

from ctxgc.engine import briefing
from ctxgc.engine.heap import Heap
from ctxgc.engine.layout import LEFT_OUT
from ctxgc.engine.lines import only_lines
from ctxgc.engine.mark import Marks
from ctxgc.engine.packing import Offer, Packing, Room, pack
from ctxgc.engine.stubs import collect, mask
from ctxgc.engine.tokens import MESSAGE_TOKENS
from ctxgc.engine.values import Fate, Kind, Message, Part, Placement, Reason, Role
from ctxgc.engine.voices import Voice

# A part this small stays whole or not at all.
SMALLEST_TO_CLIP = 100
# What is left out is called a repeat if the payload has this share of it elsewhere.
REPEAT = 0.9


class Sweep:
    """What can be kept without leaving the conversation in a state that reads wrongly.

    An assistant message is kept with at least a stub for each of its outputs, and an output only
    after the message that asked for it. What a person wrote stands alone.
    """

    def __init__(self, heap: Heap, marks: Marks, candidates: set[int], floor: Heap) -> None:
        """`floor` is the heap with only what stays anyway."""
        self.heap, self.marks, self.survey = heap, marks, marks.survey
        self.taken = self.survey.shown(floor)
        self.stubs: dict[int, Placement] = {}
        count = len(self.survey.parts)
        self.offer = Offer(
            bundle=np.zeros(count, np.int64),
            frame=np.zeros(count),
            stub=np.full(count, math.inf),
            only_stub=np.zeros(count, np.bool_),
            whole=np.zeros(count, np.bool_),
        )
        bundles: dict[int, int] = {}  # by group
        lead = 0
        for message in heap.messages:
            parts = [part for part in message.parts if part.id in candidates]
            own = [part for part in parts if self._voice(part) is not Voice.OUTPUT]
            for part in parts:
                output = self._voice(part) is Voice.OUTPUT
                bundle = bundles.setdefault(part.group, (lead or part.id) if output else own[0].id)
                self._offer(message, part, bundle, own)
            if own or message.role is Role.ASSISTANT:
                lead = own[0].id if own and message.role is Role.ASSISTANT else 0

    def within(self, room: Room) -> dict[int, Placement]:
        """A fate for each candidate. Sizes are estimates, so the result has to be measured."""
        survey, places = self.survey, np.flatnonzero(self.offer.bundle).tolist()
        if not places:
            return {}
        packing = pack(self.marks, self.offer, self.taken, room)
        left_out = ~packing.lines[survey.words.line]
        elsewhere = left_out & survey.passages_in(self.taken | packing.lines)[survey.passage]
        gone, again = (survey.by_part(survey.by_line(words)) for words in (left_out, elsewhere))
        repeated = (again >= REPEAT * gone) & (gone > 0)
        return {
            survey.parts[place][1].id: self._placement(
                place, packing, Reason.REPEATED if repeated[place] else Reason.OUTRANKED
            )
            for place in places
        }

    def _voice(self, part: Part) -> Voice:
        return self.survey.voices[self.survey.places[part.id]]

    def _offer(self, message: Message, part: Part, bundle: int, own: list[Part]) -> None:
        offer, place, voice = self.offer, self.survey.places[part.id], self._voice(part)
        first = not own or own[0] is part
        offer.bundle[place] = self.survey.places[bundle] + 1
        offer.frame[place] = self._metadata(message, part)
        if first or voice is Voice.OUTPUT:
            offer.frame[place] += MESSAGE_TOKENS
        if first and voice is Voice.REPLY:  # it may need a mark between it and the reply before
            offer.frame[place] += (MESSAGE_TOKENS + self.heap.meter.count(LEFT_OUT)) / 2
        offer.whole[place] = (
            not part.divisible or part.kind is Kind.BLOB or part.tokens < SMALLEST_TO_CLIP
        )
        expired = part.placement.reason is Reason.EXPIRED and self.heap.policy.expire
        # A thought's conclusions are in the rest of its message.
        aside = part.kind is Kind.THOUGHT and len(own) > 1
        follows = voice is Voice.OUTPUT and bundle != part.id
        if expired or (part.divisible and (aside or follows or part.kind is Kind.BLOB)):
            stub = part.placement if expired else mask(part, self.heap.meter, Reason.OUTRANKED)
            if expired or stub.tokens < part.tokens:
                self.stubs[place], offer.stub[place] = stub, stub.tokens
                offer.only_stub[place] = expired or aside

    def _metadata(self, message: Message, part: Part) -> int:
        policy, meter, tokens = self.heap.policy, self.heap.meter, 0
        if policy.inband_metadata:
            tokens += meter.count(briefing.message_header(message) + briefing.part_header(part))
        if policy.consolidated_index:
            tokens += meter.count(briefing.index_line(part, message, self.heap)) + 10
        return tokens

    def _placement(self, place: int, packing: Packing, reason: Reason) -> Placement:
        part, lines = self.survey.parts[place][1], packing.lines[self.survey.span(place)]
        if not packing.kept[place]:
            return collect(reason)
        if packing.stubbed[place]:
            stub = self.stubs[place]
            return Placement(stub.fate, reason, stub.stub, stub.tokens)
        if not lines.all():
            text = only_lines(part, self.survey.texts[place], lines.tolist())
            if (tokens := self.heap.meter.count_as(part, text)) < part.tokens:
                return Placement(Fate.CLIPPED, reason, text, tokens)
        return Placement(Fate.LIVE, Reason.REFERENCED)
