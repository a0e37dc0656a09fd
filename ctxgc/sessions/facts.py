"""The facts that a run lost, and restoring one to the payload."""

import re
from dataclasses import dataclass

from ctxgc.engine.heap import Tier
from ctxgc.engine.keep.note import shown_lines
from ctxgc.engine.lost_facts import SOURCE_BY_TIER, contains_name, payload_text
from ctxgc.engine.values import State
from ctxgc.errors import NotFound, Refused
from ctxgc.models import Fact, Part, Run
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.payload import PayloadContext
from ctxgc.sessions.state import set_state

# A database substring search also finds false matches, so up to this many are checked in Python.
MAX_CANDIDATES = 50
# The note contains the fact, so a purge needs a pattern to find it there.
RESTORE_NOTE = "Restores {name}, lost in run {run}"
NAME_IN_NOTE = re.compile(r"(?<=\ARestores ).+(?=, lost in run \d+\Z)")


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


def restore_fact(fact: Fact, actor: Actor) -> tuple[int, Run | None]:
    """Pin the part that contains the fact. Return that part's id, and the run."""
    part, note = find_source_part(fact), RESTORE_NOTE.format(name=fact.name, run=fact.run.number)
    return part, set_state(fact.run.session_id, State.PINNED, actor, part_ids=[part], note=note)
