"""Plans for what a client has done to its own history. It collects nothing."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, replace

from ctxgc.engine.heap import Heap, Line, Note, Tier
from ctxgc.engine.keep.note import lines_for_heap
from ctxgc.engine.keep.shell import Effect
from ctxgc.engine.layout.build import build_payload
from ctxgc.engine.plan import PartChange, Plan, without_mentions
from ctxgc.engine.reasoning import drop_signed_reasoning, restore_required_reasoning
from ctxgc.engine.states import apply_states
from ctxgc.engine.stubs import as_collected
from ctxgc.engine.values import Message, Part, Placement, Reason, State


@dataclass(frozen=True, slots=True)
class ClientChange:
    dropped: Mapping[int, Reason]  # by message: TRIMMED, REPLACED, or NONE for one that is back
    copied: Set[int]  # replaced messages that are stored again, in another place
    placements: Mapping[int, Placement]  # by part: those that were cleared, or are back
    texts: Mapping[int, str]  # by part: those that were revised
    unbound_from: int | None  # signed reasoning from this message on is no longer valid


def plan_client_change(heap: Heap, change: ClientChange) -> Plan:
    """The heap must hold every part that the change touches.

    The horizon stays, and so does the note unless it quotes what was withdrawn. So a change near
    the end leaves the start of the payload, and the provider's cache, as they were.
    """
    changed = [_changed_message(heap, message, change) for message in heap.messages]
    after = replace(heap, messages=tuple(changed), conversation_cache=[])
    if Reason.NONE in change.dropped.values():
        after = apply_states(after)
    after = restore_required_reasoning(after)
    if change.unbound_from is not None:
        after = drop_signed_reasoning(after, change.unbound_from)
    changes = tuple(
        PartChange(message.id, heap.parts[part.id], part)
        for message, part in after.walk()
        if part.placement != heap.parts[part.id].placement
    )
    sent = (m for m in after.messages if any(p.present or not p.dropped for p in m.parts))
    after = _without_withdrawn(heap, replace(after, messages=tuple(sent)), change)
    payload = build_payload(after)
    return Plan(None, after, changes, payload, payload, earlier=heap)


def _changed_message(heap: Heap, message: Message, change: ClientChange) -> Message:
    def changed(part: Part) -> Part:
        if part.id in change.texts:
            part = replace(part, text=change.texts[part.id])
            part = replace(part, tokens=heap.meter.count_part(part))
        reason = change.dropped.get(message.id, part.dropped)
        placement = change.placements.get(part.id, part.placement)
        if reason is Reason.REPLACED or (reason and part.state is not State.PINNED):
            placement = as_collected(reason)
        return replace(part, dropped=reason, placement=placement)

    touched = (part.id in change.texts or part.id in change.placements for part in message.parts)
    if message.id in change.dropped or any(touched):
        return replace(message, parts=tuple(map(changed, message.parts)))
    return message


def _without_withdrawn(before: Heap, after: Heap, change: ClientChange) -> Heap:
    """Take replaced and revised text out of the note. What a replaced call did stays on record."""
    replaced = [(m, p) for m, p in before.walk() if change.dropped.get(m.id) is Reason.REPLACED]
    undone = {part.id for message, part in replaced if message.id not in change.copied}
    deeds = _deeds_among(before, undone)
    kept = {id for line in deeds for id in line.sources}
    withdrawn = [*(part for _, part in replaced), *(before.parts[id] for id in change.texts)]
    if noted := [part for part in withdrawn if not part.live and part.id not in kept]:
        after = without_mentions(after, noted)
    note = after.notes.note
    known = {id for line in note.lines or () if line.tier is Tier.DONE for id in line.parts}
    if new := [line.with_shown(False) for line in deeds if line.parts[-1] not in known]:
        note = Note(note.text, note.tokens, (*(note.lines or ()), *new))  # the next run shows them
    return after.with_notes(replace(after.notes, note=note))


def _deeds_among(heap: Heap, ids: Set[int]) -> list[Line]:
    """The lines for those of these calls that were answered, and may have changed something."""
    if all(heap.parts[id].group == id for id in ids):
        return []
    return [
        line
        for line in lines_for_heap(heap)
        if line.tier is Tier.DONE
        and line.rank > Effect.HARMLESS
        and len(line.sources) > 1
        and set(line.sources) <= ids
    ]
