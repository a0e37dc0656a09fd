"""What the agent knows, in sections for a page."""

from dataclasses import dataclass

from ctxgc.engine.heap import Tier
from ctxgc.engine.knowledge import KnownItem, known_items
from ctxgc.sessions.heap import heap_to_describe
from ctxgc.sessions.payload import PayloadContext
from ctxgc.sessions.rules import Rule, rules_of

# How many of the newest parts are read. Anything older is known from the collector's note.
GLANCE_DEPTH, FULL_DEPTH = 100, 4_000
GLANCE_ITEMS, MAX_ITEMS = 3, 500

# Tier: its anchor, its heading, and what to say if it is empty.
SECTIONS = {
    Tier.REQUEST: ("request", "Current request", "Nobody has asked for anything yet."),
    Tier.PERSON: ("instructions", "What the person said before", "Nothing before this request."),
    Tier.STANDING: ("plan", "Plan and to-do list", "The agent has no plan or to-do list."),
    Tier.DONE: ("done", "What was done", "No call has changed anything."),
}


@dataclass(frozen=True, slots=True)
class Section:
    anchor: str
    heading: str
    if_empty: str
    items: list[KnownItem]  # newest first
    more: bool


@dataclass(frozen=True, slots=True)
class Knowledge:
    glance: bool
    sections: list[Section]
    rules: list[Rule]
    tools: list[str]  # that a rule can be made for
    partial: bool  # the history is longer than what was read


def read_knowledge(context: PayloadContext, tools: list[str], *, glance: bool = True) -> Knowledge:
    session = context.session
    depth, limit = (GLANCE_DEPTH, GLANCE_ITEMS) if glance else (FULL_DEPTH, MAX_ITEMS)
    items = known_items(heap_to_describe(session, context.heap, depth))
    sections = []
    for tier, words in SECTIONS.items():
        own = [item for item in reversed(items) if item.tier is tier]
        shown = own[:limit]
        if tier is Tier.PERSON and len(own) > limit:
            shown[-1] = own[-1]  # the task
        sections.append(Section(*words, shown, len(own) > limit))
    return Knowledge(glance, sections, rules_of(session), tools, session.part_count > FULL_DEPTH)
