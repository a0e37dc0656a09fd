"""The facts that a run lost, and whether the payload has them again."""

from dataclasses import dataclass

from ctxgc.engine.facts import SOURCE_BY_TIER, contains_name, payload_text
from ctxgc.engine.heap import Tier
from ctxgc.engine.keep.note import shown_lines
from ctxgc.errors import NotFound, Refused
from ctxgc.models import Fact, Part, Run
from ctxgc.queries.payload import PayloadContext

# A database substring search also finds false matches, so up to this many are checked in Python.
MAX_CANDIDATES = 50


@dataclass(frozen=True, slots=True)
class LostFact:
    name: str
    holder: str
    part: int | None
    hint: str
    back: bool  # the next payload has it again

    @property
    def whole(self) -> bool:
        return self.holder in SOURCE_BY_TIER.values()


def lost_facts(run: Run, context: PayloadContext) -> list[LostFact]:
    facts = list(run.facts.order_by("id"))
    parts = context.session.parts.filter(number__in={fact.part for fact in facts})
    hints: dict[int | None, str] = dict(parts.values_list("number", "hint"))
    heap = context.heap
    sent_text = payload_text(context.payload, heap) if facts else ""
    note_lines = shown_lines(heap.notes.note)
    kept_parts = {id for line in note_lines if line.tier is not Tier.STANDING for id in line.parts}
    kept_parts |= {id for id, part in heap.parts.items() if part.live}
    return [
        LostFact(f.name, f.holder, f.part, "", f.part in kept_parts)
        if f.holder in SOURCE_BY_TIER.values()
        else LostFact(
            f.name, f.holder, f.part, hints.get(f.part, ""), contains_name(sent_text, f.name)
        )
        for f in facts
    ]


def get_fact(run: Run, name: str) -> Fact:
    if fact := run.facts.filter(name=name).first():
        return fact
    raise NotFound(f"run {run.number} lost no such fact")


def find_source_part(fact: Fact) -> int:
    """The part that held the fact. If unknown or edited, the newest older part with its text."""
    parts = Part.objects.filter(session=fact.run.session_id)
    whole = fact.holder in SOURCE_BY_TIER.values()
    if fact.part and (whole or parts.filter(number=fact.part, revision=0).exists()):
        return fact.part
    rows = parts.filter(message__number__lte=fact.run.at_message, text__contains=fact.name)
    for number, text in rows.order_by("-number").values_list("number", "text")[:MAX_CANDIDATES]:
        if contains_name(text, fact.name):
            return number
    raise Refused(f"no part of the history has {fact.name} word for word")
