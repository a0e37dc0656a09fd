"""Sweeping: which of the older parts, and which of their lines, get the room that roots leave."""

import math
from dataclasses import replace

import numpy as np

from ctxgc.engine import briefing
from ctxgc.engine.heap import Heap
from ctxgc.engine.keep.authorship import Voice
from ctxgc.engine.layout import LEFT_OUT
from ctxgc.engine.rank.lines import only_lines
from ctxgc.engine.rank.mark import Marks
from ctxgc.engine.rank.packing import Offer, Packing, pack
from ctxgc.engine.rank.words import Flags
from ctxgc.engine.stubs import collect, mask, without_reasoning
from ctxgc.engine.tokens import MESSAGE_TOKENS
from ctxgc.engine.values import Fate, Kind, Message, Part, Placement, Reason, Role

# A part this small stays whole or not at all.
SMALLEST_TO_CLIP = 100
# What is left out is called a repeat if the payload has this share of it elsewhere.
REPEAT = 0.9


class Sweep:
    """What can be kept without leaving the conversation in a state that reads wrongly.

    Only output is cut. An assistant message is kept with at least a stub for each of its outputs,
    and an output only after the message that asked for it. A request goes with its reply, or it
    would look unanswered.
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
        voices = (Voice.PERSON, Voice.REPLY) if heap.policy.traces else ()
        self.talk = np.array([voice in voices for voice in self.survey.voices], np.bool_)
        self.staying = self.survey.each_part(lambda part: floor.parts[part.id].present) > 0
        bundles: dict[int, int] = {}  # by group
        lead = asked = 0
        for message in heap.messages:
            parts = [part for part in message.parts if part.id in candidates]
            own = [part for part in parts if self._voice(part) is not Voice.OUTPUT]
            first = own[0].id if own else 0
            said = {self._voice(part) for part in message.parts if part.id in self.survey.places}
            if Voice.PERSON in said:
                first = asked = asked or first
            elif Voice.REPLY in said:
                first, asked = asked or first, 0
            for part in parts:
                output = self._voice(part) is Voice.OUTPUT
                bundle = bundles.setdefault(part.group, (lead or part.id) if output else first)
                self._offer(message, part, bundle, own)
            if own or message.role is Role.ASSISTANT:
                lead = own[0].id if own and message.role is Role.ASSISTANT else 0

    def within(self, room: int) -> dict[int, Placement]:
        """A fate for each candidate. Sizes are estimates, so the result has to be measured."""
        survey, places = self.survey, np.flatnonzero(self.offer.bundle).tolist()
        if not places:
            return {}
        packing = pack(self.marks, self.offer, self.taken, room)
        if (stranded := self._stranded(packing)).any():
            offer = replace(self.offer, bundle=self.offer.bundle * ~stranded)
            packing = pack(self.marks, offer, self.taken, room)
            packing = replace(packing, kept=packing.kept & ~self._stranded(packing))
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

    def _stranded(self, packing: Packing) -> Flags:
        """The exchanges before one that goes. In place, they would seem to follow on each other."""
        bundle = self.offer.bundle
        gone = np.flatnonzero(self.talk & ~packing.kept & ~self.staying)
        earlier = self.talk & (np.arange(len(bundle)) < gone.max(initial=0))
        return np.isin(bundle, bundle[earlier]) & (bundle > 0)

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
        cuttable = voice is Voice.OUTPUT and part.divisible and part.kind is not Kind.BLOB
        offer.whole[place] = not cuttable or part.tokens < SMALLEST_TO_CLIP
        expired = part.placement.reason is Reason.EXPIRED and self.heap.policy.expire
        follows = voice is Voice.OUTPUT and bundle != part.id
        image = part.kind is Kind.BLOB and message.role is not Role.ASSISTANT
        if expired:
            stub, offer.only_stub[place] = part.placement, True
        elif part.kind is Kind.THOUGHT and part.divisible and len(own) > 1:
            # Its conclusions are in the rest of its message.
            stub, offer.only_stub[place] = without_reasoning(Reason.OUTRANKED), True
        elif part.divisible and (follows or image):
            stub = mask(part, self.heap.meter, Reason.OUTRANKED)
            if 2 * stub.tokens > part.tokens:
                return
        else:
            return
        self.stubs[place], offer.stub[place] = stub, stub.tokens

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
