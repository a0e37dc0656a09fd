"""What the agent was asked, told and has done, and how much of each the next payload holds."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum

from ctxgc.engine.heap import Heap, Line, Tier
from ctxgc.engine.keep.authorship import spoken_text, without_harness
from ctxgc.engine.keep.conversation import ConversationView
from ctxgc.engine.keep.note import merge_lines
from ctxgc.engine.keep.note_rules import answers_and_refusals, completed_actions, person_messages
from ctxgc.engine.keep.note_text import OMITTED_KEY
from ctxgc.engine.values import Kind, Part, State

_ENTRY_KEYS = ("content", "step", "title", "subject", "description", "text")


class Presence(StrEnum):
    WHOLE = "whole"
    SHORTENED = "shortened"  # some of it is clipped, masked or collected
    NOTED = "noted"  # the collector's note quotes it, or has a line for it
    ABSENT = "absent"


@dataclass(frozen=True, slots=True)
class KnownItem:
    tier: Tier
    parts: tuple[int, ...]  # its source, and what a pin takes
    label: str  # for a call or a standing item
    text: str
    presence: Presence
    pinned: bool
    times: int = 1
    checklist: tuple[tuple[str, str], ...] = ()  # a to-do list's entries, each with its status


def known_items(heap: Heap) -> list[KnownItem]:
    """Items of the request, person, standing and done tiers, oldest first.

    They come from the heap's parts, whatever their fate, and from the note for older ones.
    """
    # The tracing rules say what matters, also where another policy decides what stays.
    policy = heap.policy.model_copy(update={"expire": False, "sweep_at": "trigger"})
    conversation = ConversationView(replace(heap, policy=policy))
    stored = [line for line in heap.notes.note.lines or () if line.key != OMITTED_KEY]
    noted = {(line.tier, id) for line in stored if line.shown for id in line.parts}
    lines = list(_fresh_lines(conversation))
    covered = {id for line in lines for id in line.parts}
    for line in stored:
        older = tuple(id for id in line.parts if id not in covered)
        if older and line.tier in (Tier.PERSON, Tier.DONE):
            lines.append(line._replace(parts=older))
    items = (_item(line, heap, noted) for line in merge_lines(lines))
    return sorted(items, key=lambda item: item.parts[0])


def _fresh_lines(conversation: ConversationView) -> Iterator[Line]:
    asked: set[int] = set()
    for keep in conversation.keeps:
        if keep.tier is Tier.STANDING:
            yield Line(keep.tier, keep.parts[:1], keep.parts, keep.name, keep.text, "")
        elif keep.tier is Tier.REQUEST and keep.ignores_share:
            asked.update(keep.parts)
            text = without_harness(spoken_text([conversation.heap.parts[id] for id in keep.parts]))
            yield Line(keep.tier, keep.parts[:1], keep.parts, "", text, "")
    yield from (line for line in person_messages(conversation) if asked.isdisjoint(line.sources))
    yield from answers_and_refusals(conversation)
    yield from completed_actions(conversation)


def _item(line: Line, heap: Heap, noted: set[tuple[Tier, int]]) -> KnownItem:
    ids = line.sources or line.parts[-1:]
    parts = [heap.parts[id] for id in ids if id in heap.parts]
    tier = Tier.PERSON if line.tier is Tier.REQUEST else line.tier
    presence = _presence(parts, len(ids), (tier, line.parts[-1]) in noted)
    pinned = bool(parts) and all(part.state is State.PINNED for part in parts)
    label = line.head if line.tier in (Tier.STANDING, Tier.DONE) else ""
    times = len(line.parts) + line.more
    checklist = _checklist(parts[0]) if line.tier is Tier.STANDING else ()
    return KnownItem(line.tier, ids, label, line.text, presence, pinned, times, checklist)


def _checklist(call: Part) -> tuple[tuple[str, str], ...]:
    """The entries of an argument that is a list of objects, each with a text and a status."""
    arguments = json.loads(call.text) if call.kind is Kind.TOOL_CALL and call.text else {}
    lists = (value for value in arguments.values() if isinstance(value, list))
    entries = (entry for each in lists for entry in each if isinstance(entry, dict))
    return tuple(
        (str(entry[key]), str(entry["status"]))
        for entry in entries
        if "status" in entry and (key := next((k for k in _ENTRY_KEYS if k in entry), None))
    )


def _presence(parts: list[Part], count: int, in_note: bool) -> Presence:
    if len(parts) == count and all(part.live for part in parts):
        return Presence.WHOLE
    if in_note:
        return Presence.NOTED
    return Presence.SHORTENED if any(part.present for part in parts) else Presence.ABSENT
