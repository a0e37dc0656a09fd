"""Sweeping: which of the older parts get the room that the roots leave."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field

from ctxgc.engine import briefing
from ctxgc.engine.heap import Heap
from ctxgc.engine.mark import Marks, Voice, passages_in
from ctxgc.engine.prose import prose
from ctxgc.engine.stubs import clip, collect, mask
from ctxgc.engine.tokens import MESSAGE_TOKENS
from ctxgc.engine.values import Fate, Kind, Message, Part, Placement, Reason, Role

# No single older part may take more of the room than this.
LARGEST_SHARE = 0.4
# Media has no words to weigh: it is taken to be worth this many passages for each token.
MEDIA_DENSITY = 0.1


@dataclass(slots=True, eq=False)
class _Choice:
    """Parts to keep in a certain form, if the choice that they build on is made too."""

    placements: dict[int, Placement] = field(default_factory=dict)
    passages: frozenset[int] = frozenset()
    tokens: int = 0
    bonus: float = 0.0
    needs: "_Choice | None" = None
    made: bool = False


def sweep(heap: Heap, marks: Marks, candidates: set[int], room: int) -> dict[int, Placement]:
    """A fate for each candidate, within `room`: most worth per token first, repeats never."""
    placements: dict[int, Placement] = {}
    choices = list(_Choices(heap, marks, candidates, int(room * LARGEST_SHARE)))

    def steps(choice: _Choice) -> list[_Choice]:
        return [step for step in (choice.needs, choice) if step and not step.made]

    def density(choice: _Choice) -> float:
        pending = steps(choice)
        passages = frozenset().union(*(step.passages for step in pending))
        worth = marks.gain(passages) + sum(step.bonus for step in pending)
        return round(worth / max(1, sum(step.tokens for step in pending)), 9)

    # Worth only falls as the payload fills, so a choice is weighed again only when its turn comes.
    queue = [(-density(choice), -order) for order, choice in enumerate(choices)]
    heapq.heapify(queue)
    while queue:
        _, order = heapq.heappop(queue)
        choice = choices[-order]
        tokens = sum(step.tokens for step in steps(choice))
        if choice.made or tokens > room or (now := density(choice)) <= 0:
            continue
        if queue and now < -queue[0][0]:
            heapq.heappush(queue, (-now, order))
            continue
        room -= tokens
        for step in steps(choice):
            step.made = True
            marks.take(step.passages)
            placements |= step.placements
    return {id: _explained(heap.parts[id], placements.get(id), marks) for id in candidates}


def _explained(part: Part, placement: Placement | None, marks: Marks) -> Placement:
    if placement and placement.fate is not Fate.MASKED:
        return placement
    reason = Reason.REPEATED if marks.repeated(part) else Reason.OUTRANKED
    if placement is None:
        return collect(reason)
    return Placement(Fate.MASKED, reason, placement.stub, placement.tokens)


class _Choices:
    """What can be kept without leaving the conversation in a state that reads wrongly.

    An assistant message is kept with a stub for each of its outputs, and an output only after the
    message that asked for it. What a person wrote stands alone.
    """

    def __init__(self, heap: Heap, marks: Marks, candidates: set[int], largest: int) -> None:
        self.heap, self.marks, self.candidates, self.largest = heap, marks, candidates, largest

    def __iter__(self) -> Iterator[_Choice]:
        lead: _Choice | None = None
        for message in self.heap.messages:
            parts = [part for part in message.parts if part.id in self.candidates]
            outputs = [part for part in parts if self.marks.voices[part.id] is Voice.OUTPUT]
            own = [part for part in parts if self.marks.voices[part.id] is not Voice.OUTPUT]
            for part in outputs:
                asked = lead and (part.group == part.id or part.group in lead.placements)
                yield self.output(message, part, lead if asked else None)
            if own:
                choice = self.whole(message, own)
                yield choice
                lead = choice if message.role is Role.ASSISTANT else None
            elif message.role is Role.ASSISTANT:
                lead = None

    def whole(self, message: Message, parts: list[Part]) -> _Choice:
        choice = _Choice(tokens=MESSAGE_TOKENS)
        for part in parts:
            placement = self.best(part)
            if part.kind is Kind.THOUGHT and part.divisible and len(parts) > 1:
                placement = self.least(part)  # its conclusions are in the rest of the message
            self.add(choice, message, part, placement)
        return choice

    def output(self, message: Message, part: Part, lead: _Choice | None) -> _Choice:
        choice = _Choice(needs=lead, tokens=MESSAGE_TOKENS)
        if lead:
            stub, before = self.least(part), lead.tokens
            self.add(lead, message, part, stub)
            lead.tokens += MESSAGE_TOKENS
            choice.tokens -= lead.tokens - before
        self.add(choice, message, part, self.best(part))
        return choice

    def add(self, choice: _Choice, message: Message, part: Part, placement: Placement) -> None:
        choice.placements[part.id] = placement
        choice.tokens += part.tokens_as(placement) + self.overhead(message, part)
        if placement.fate is Fate.LIVE:
            choice.passages |= self.marks.passages[part.id]
            choice.bonus += part.body_tokens * MEDIA_DENSITY * self.marks.freshness[part.id]
        elif placement.fate is Fate.CLIPPED:
            choice.passages |= passages_in(prose(part, placement.stub))

    def best(self, part: Part) -> Placement:
        """The most of the part that may stay."""
        if part.placement.reason is Reason.EXPIRED and self.heap.policy.expire:
            return part.placement
        if part.tokens > self.largest and part.divisible:
            return clip(part, self.heap.meter, Reason.OVERSIZED, self.largest)
        return Placement(Fate.LIVE, Reason.REFERENCED)

    def least(self, part: Part) -> Placement:
        stub = mask(part, self.heap.meter, Reason.OUTRANKED)
        return stub if stub.tokens < part.tokens else self.best(part)

    def overhead(self, message: Message, part: Part) -> int:
        policy, meter, tokens = self.heap.policy, self.heap.meter, 0
        if policy.inband_metadata:
            tokens += meter.count(briefing.message_header(message) + briefing.part_header(part))
        if policy.consolidated_index:
            tokens += meter.count(briefing.index_line(part, message, self.heap)) + 10
        return tokens
