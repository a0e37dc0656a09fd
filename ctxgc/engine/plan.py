"""Planning a run: which fates change, and why. Preview, apply and replay all use this plan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from ctxgc.engine import compaction_blocks, expiry, states
from ctxgc.engine.collection import collect_heap, low_water_mark, with_note
from ctxgc.engine.heap import Heap, Ledger, LedgerName, PrunedRange, Tier, placement_changed
from ctxgc.engine.keep.fit_roots import minimal_heap
from ctxgc.engine.keep.ledger import LedgerWriter, remove_from_ledger
from ctxgc.engine.keep.note import NoteWriter, revise_note
from ctxgc.engine.keep.note_text import OMITTED_KEY
from ctxgc.engine.keep.roots import conversation_of, find_roots
from ctxgc.engine.keep.rules import says_unchanged
from ctxgc.engine.layout.build import build_payload, measure_payload
from ctxgc.engine.layout.payload import Payload
from ctxgc.engine.plain_text import part_text
from ctxgc.engine.pressure import hard_limit, size_trigger
from ctxgc.engine.reasoning import (
    drop_signed_reasoning,
    first_changed_message,
    restore_required_reasoning,
)
from ctxgc.engine.summaries import (
    SummaryMode,
    apply_summary,
    reset_message_count,
    summary_ready_to_apply,
    with_note_anchor,
)
from ctxgc.engine.triggers import Trigger, counted_budget, soft_limit
from ctxgc.engine.values import Coverage, Fate, Part, Placement, Reason, Seal, State


class Concession(StrEnum):
    """A guarantee that a run could not keep. Each value is the warning shown in the console."""

    REQUEST = "The request did not fit whole. Raise the budget, or release some pins."
    INSTRUCTIONS = (
        "Some of what the person said no longer fits. Pin what must stay, or raise the budget or"
        " person_share."
    )
    STANDING = (
        "A plan, to-do list, skill or kept call did not fit whole. Pin it, or raise the budget or"
        " standing_share."
    )
    TAIL = "Not all of the newest messages fit whole. Raise the budget if the agent needs them."
    TASK = "The opening messages did not fit whole. Pin them, or raise the budget."
    SUMMARY = "There was no room for the summary. Raise the budget."
    PIN = "Pinned signed reasoning is left out: the provider would reject it after a change."
    PRUNE = "A pruned part stays until its signed turn is over: the provider would reject a change."
    UNBOUND = "The turn under way keeps signed reasoning that was made before this change."
    HANDWRITTEN = (
        "The summary was kept, because it has text written by hand. It may still quote what was"
        " edited or pruned: edit the summary, or rebuild it."
    )


# A session is not healthy while its newest run has made one of these.
SERIOUS_CONCESSIONS = (
    Concession.REQUEST,
    Concession.INSTRUCTIONS,
    Concession.STANDING,
    Concession.PIN,
)


@dataclass(frozen=True, slots=True)
class PartChange:
    message: int
    before: Part
    after: Part

    @property
    def reclaimed(self) -> int:
        return self.before.sent_tokens - self.after.sent_tokens


@dataclass(frozen=True, slots=True)
class Plan:
    trigger: Trigger | None
    heap: Heap  # after the run
    changes: tuple[PartChange, ...]
    before: Payload
    after: Payload
    concessions: tuple[Concession, ...] = ()
    empty: bool = False
    earlier: Heap | None = None  # before the run

    @property
    def summary_trigger(self) -> Trigger | None:
        """The trigger, if it took parts out of the payload that a summary should now cover."""
        taken = any(
            change.after.state is State.AUTO
            and change.after.fate in (Fate.MASKED, Fate.COLLECTED)
            and change.after.placement.reason is not Reason.UNBOUND
            and change.after.coverage is not Coverage.SUMMARY
            for change in self.changes
        )
        if not (taken and self.heap.policy.enabled):
            return None
        # Not MANUAL: a manual summary would replace the parts that this run has just kept.
        return Trigger.COLLECTION if self.trigger is Trigger.MANUAL else self.trigger


def due_trigger(heap: Heap, tokens: int) -> Trigger | None:
    """The trigger for a run on a payload of `tokens`, if any. Needs no collected part's text."""
    if trigger := size_trigger(heap, tokens):
        return trigger
    if summary_ready_to_apply(heap):
        return Trigger.SUMMARY
    if states.parts_out_of_state(heap) or compaction_blocks.needs_run(heap):
        return Trigger.STATE
    if _may_need_earlier_read(heap):
        return Trigger.REREAD
    if heap.policy.expire and expiry.expired_parts(heap, find_roots(heap).all):
        return Trigger.EXPIRY
    return None


def make_plan(
    heap: Heap,
    *,
    new_states: Mapping[int, State] | None = None,
    edited: Sequence[Part] = (),
    force: bool = False,
    rewound: bool = False,
    summary_mode: SummaryMode | None = None,
    changed_from: int | None = None,
    pruned: tuple[PrunedRange, ...] | None = None,
) -> Plan:
    """Apply the new states, add a finished summary, then collect if that is due or forced.

    `edited` has parts as they were before an edit that the heap already shows. `changed_from` is
    the first message that the caller has changed in any other way. `pruned` is what the index is to
    list as pruned from this run on. In a history that was `rewound`, older parts are roots again.
    """
    if edited:
        ids = {part.id for part in edited}
        changed_from = min(message.id for message, part in heap.walk() if part.id in ids)
    measure_payload(heap)  # fills the layout cache, for the first draft and the plan's `before`
    draft = _without_old_text(replace(heap, layout_cache=heap.layout_cache[:]), edited)
    draft = _apply_states(draft, new_states or {})
    if pruned is not None:
        draft = draft.with_notes(replace(draft.notes, pruned=pruned))
    trigger = Trigger.STATE if states.parts_out_of_state(heap) else None
    if _may_need_earlier_read(draft):
        reads = (id for k in find_roots(draft).others if k.tier is Tier.NEWEST for id in k.parts)
        draft = restore_required_reasoning(
            draft.with_fates(dict.fromkeys(reads, Placement(Fate.LIVE, Reason.REREAD)))
        )
        trigger = Trigger.REREAD
    if draft.policy.expire:
        roots = find_roots(draft).all
        trigger = Trigger.EXPIRY if expiry.expired_parts(draft, roots) else trigger
        draft = restore_required_reasoning(expiry.expire(draft, roots))
    if summary_mode or summary_ready_to_apply(draft):
        trigger = Trigger.SUMMARY
        draft = _refresh_note(apply_summary(draft, summary_mode), draft)
    hidden = 0
    if compaction_blocks.needs_run(draft):
        trigger, changed_from = trigger or Trigger.STATE, 0
        hidden = compaction_blocks.hidden_tokens(draft)
    # The new horizon may merge messages, so the payload is measured as it would then be.
    current = draft.with_notes(replace(draft.notes, horizon=draft.cursor.message))
    if first_changed_message(heap, draft) is not None or changed_from is not None:
        draft = current
    tokens = measure_payload(draft)
    cause = size_trigger(draft, tokens)
    # With all that its block has hidden in sight again, the provider would compact once more.
    halve = hidden > tokens // 2
    wanted = (force and _worth_forcing(draft, tokens)) or (rewound and _needs_roots_back(draft))
    if cause or halve or wanted:
        trigger = Trigger.MANUAL if force else cause or (trigger if halve else None)
        limit = min(soft_limit(draft), tokens) if cause is Trigger.MESSAGES else soft_limit(draft)
        limit = min(limit, tokens // 2) if halve else limit
        if current.ready.version != current.notes.summary.version:
            current = apply_summary(current)  # add the summary now, so the cache breaks only once
        swept = collect_heap(
            with_note_anchor(current), limit, hard_limit(draft, tokens), heap.notes.horizon
        )
        if (size := measure_payload(swept)) > hard_limit(swept, size):
            swept = minimal_heap(swept, find_roots(swept))  # once clipped, it can fit after all
        if (
            cause is Trigger.BUDGET
            or measure_payload(swept) < tokens
            or _roots_cut(swept) < _roots_cut(draft)
            or (rewound and not cause)
        ):
            draft = swept if swept.policy.replaces_with_summary else reset_message_count(swept)
    return finish_plan(heap, draft, trigger, changed_from)


def finish_plan(
    before: Heap, after: Heap, trigger: Trigger | None, changed_from: int | None = None
) -> Plan:
    """Build the plan from one heap to the other, dropping signed reasoning that it invalidates."""
    starts = [
        start for start in (first_changed_message(before, after), changed_from) if start is not None
    ]
    if starts:
        after = drop_signed_reasoning(after, min(starts))
    else:
        # Pruning a part that is collected already changes the index and nothing else.
        pruned = (after if _changes(before, after) else before).notes.pruned
        after = after.with_notes(replace(before.notes, pruned=pruned))
    return plan_between(before, after, trigger, rewrites=bool(starts))


def plan_between(before: Heap, after: Heap, trigger: Trigger | None, *, rewrites: bool) -> Plan:
    changes = _changes(before, after)
    concessions = _concessions(after)
    after = after.with_notes(
        replace(after.notes, gave_way=any(c in SERIOUS_CONCESSIONS for c in concessions))
    )
    empty = not (changes or rewrites)
    old, new = build_payload(before), build_payload(after)
    return Plan(trigger, after, changes, old, new, concessions, empty, before)


def _changes(before: Heap, after: Heap) -> tuple[PartChange, ...]:
    return tuple(
        PartChange(message.id, old, new)
        for message, new in after.walk()
        if (old := before.parts[new.id]) is not new
        and (old.state is not new.state or placement_changed(old.placement, new.placement))
    )


def _worth_forcing(heap: Heap, tokens: int) -> bool:
    return tokens > low_water_mark(heap, find_roots(heap), soft_limit(heap)) or _roots_cut(heap) > 0


def _needs_roots_back(heap: Heap) -> bool:
    return _roots_cut(heap) > 0 or any(heap.parts[id].cut for id in find_roots(heap).fixed)


def _roots_cut(heap: Heap) -> int:
    """How many parts that a rule keeps were cut or collected for lack of room."""
    roots = find_roots(heap)
    return sum(heap.parts[id].cut for id in roots.all - roots.tail - roots.fixed)


def _may_need_earlier_read(heap: Heap) -> bool:
    """Whether a new result says "unchanged" about a read that may have left the payload."""
    new = (m for m in heap.messages[-20:] if m.id > max(heap.cursor.assistant, heap.notes.horizon))
    if not (heap.notes.horizon and any(says_unchanged(p) for m in new for p in m.parts if p.live)):
        return False
    reads = conversation_of(heap).kept_part_ids(Tier.NEWEST)
    return not (reads and all(heap.parts[id].live for id in reads))


def _without_old_text(heap: Heap, edited: Sequence[Part]) -> Heap:
    """Remove an edit's old text from the stubs and the note, which may quote it."""
    stubbed = (member for part in edited for member in heap.groups[part.group] if member.present)
    whole = {p.id: Placement(Fate.LIVE, Reason.EDITED) for p in stubbed if p.state is State.AUTO}
    return without_mentions(heap.with_fates(whole), edited)


def _apply_states(heap: Heap, new_states: Mapping[int, State]) -> Heap:
    draft = restore_required_reasoning(states.apply_states(heap.with_states(new_states)))
    pruned = [draft.parts[id] for id, state in new_states.items() if state is State.PRUNED]
    restored = [id for id in new_states if draft.parts[id].live]
    draft = without_mentions(draft, pruned, restored)
    return draft if draft.policy.ledger else draft.with_notes(replace(draft.notes, ledger=Ledger()))


def without_mentions(heap: Heap, parts: Sequence[Part], restored: Sequence[int] = ()) -> Heap:
    """Remove these parts' text from the note and ledger, and the lines on `restored` parts."""
    ids, texts = {part.id for part in parts}, "\n".join(map(part_text, parts))

    def gone(name: LedgerName) -> bool:
        return name.part in ids or name.text in texts

    note = revise_note(heap, heap.notes.note, {*ids, *restored})
    ledger = remove_from_ledger(heap.notes.ledger, heap.meter, gone) if parts else heap.notes.ledger
    return heap.with_notes(replace(heap.notes, note=note, ledger=ledger))


def _refresh_note(after: Heap, before: Heap) -> Heap:
    """Rewrite the note if adding the summary removed or restored any parts."""
    changed = any(p.present != after.parts[id].present for id, p in before.parts.items())
    if not (changed and (after.policy.ledger or after.policy.uses_tracing)):
        return after
    names = LedgerWriter(after) if after.policy.ledger else None
    return with_note(after, NoteWriter(after), names, counted_budget(after))


def _concessions(after: Heap) -> tuple[Concession, ...]:
    roots, parts = find_roots(after), after.parts
    lines = after.notes.note.lines or ()
    standing = conversation_of(after).kept_part_ids(Tier.STANDING)
    made = {
        Concession.REQUEST: any(parts[id].cut for id in roots.request),
        Concession.INSTRUCTIONS: any(
            line.tier is Tier.PERSON and (line.key == OMITTED_KEY or not line.shown)
            for line in lines
        ),
        Concession.STANDING: any(parts[id].cut for id in standing),
        Concession.TAIL: any(parts[id].cut for id in roots.tail | roots.newest),
        Concession.TASK: any(parts[id].cut for id in roots.task),
        Concession.SUMMARY: bool(after.notes.summary.version and not after.notes.summary.text),
        Concession.PIN: any(
            p.state is State.PINNED and p.seal is Seal.SIGNED and not p.live for p in parts.values()
        ),
        Concession.PRUNE: any(p.state is State.PRUNED and p.live for p in parts.values()),
        Concession.UNBOUND: after.notes.unbound,
    }
    return tuple(concession for concession, holds in made.items() if holds)
