"""Expiry by depth. A part's depth is the number of messages after it, not counting tool results."""

from ctxgc.engine.heap import Heap
from ctxgc.engine.keep.reminders import collect_superseded
from ctxgc.engine.policy import UNLIMITED, Policy
from ctxgc.engine.stubs import as_collected, as_masked
from ctxgc.engine.values import Fate, Kind, Message, Part, Placement, Reason, Seal, State


def max_depth(part: Part, policy: Policy) -> int:
    if part.max_depth is not None:
        return part.max_depth
    match part.kind:
        case Kind.TEXT:
            return policy.max_depth_text
        case Kind.THOUGHT:
            return policy.max_depth_thought
        case Kind.BLOB:
            return policy.max_depth_blob
        case _:
            return policy.tool_max_depths.get(part.tool, policy.max_depth_tool_call)


def remaining_depth(part: Part, message: Message, turn: int, policy: Policy) -> int | None:
    """How many more messages until the part expires, or None if it never does."""
    limit = max_depth(part, policy)
    if limit == UNLIMITED or message.role.is_system or message.task:
        return None
    return limit - (turn - message.turn)


def expired_parts(heap: Heap, roots: frozenset[int]) -> list[Part]:
    """The parts that have no depth left and are not yet masked."""
    found: dict[int, Part] = {}
    for message, part in heap.walk():
        if part.group != part.id or part.state is not State.AUTO or part.id in roots:
            continue  # a group expires with its first part
        left = remaining_depth(part, message, heap.cursor.turn, heap.policy)
        if left is not None and left <= 0 and not _required_by_call(part, message):
            found |= {member.id: member for member in heap.groups[part.group]}
    return [part for part in found.values() if part.fate in (Fate.LIVE, Fate.CLIPPED)]


def expire(heap: Heap, roots: frozenset[int]) -> Heap:
    """Masks what has expired, then collects the messages of which only stubs are left."""
    if expired := expired_parts(heap, roots):
        stubbed = {part.id: as_masked(part, heap.meter, Reason.EXPIRED) for part in expired}
        heap = collect_superseded(heap.with_fates(stubbed))  # the cache is rewritten anyway
    collected: dict[int, Placement] = {}
    for message in heap.messages:
        stubs = [part for part in message.parts if part.present]
        # A result's stub has to stay while its call does, and goes when the call goes.
        leaders = [part for part in stubs if part.group == part.id]
        members = [member for part in leaders for member in heap.groups[part.group]]
        if all(part.fate is Fate.MASKED and part.id not in roots for part in stubs + members):
            collected |= {p.id: as_collected(p.placement.reason) for p in members if p.present}
    return heap.with_fates(collected)


def _required_by_call(part: Part, message: Message) -> bool:
    """The provider requires encrypted reasoning, which has no stub, while its calls stay."""
    return part.seal is Seal.ENCRYPTED and any(
        other.kind is Kind.TOOL_CALL and other.present for other in message.parts
    )
