"""Depth, and expiry by depth."""

from ctxgc.engine.heap import Heap
from ctxgc.engine.policy import UNLIMITED, Policy
from ctxgc.engine.stubs import collect, mask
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
    """How many more messages the part has to live, or None if it has no limit."""
    limit = max_depth(part, policy)
    if limit == UNLIMITED or message.role.instructs or message.task:
        return None
    return limit - (turn - message.turn)


def expired(heap: Heap, roots: frozenset[int]) -> list[Part]:
    """The parts that have no depth left and are not yet masked."""
    found: dict[int, Part] = {}
    for message, part in heap.walk():
        if part.group != part.id or part.state is not State.AUTO or part.id in roots:
            continue  # a group expires with its first part
        left = remaining_depth(part, message, heap.cursor.turn, heap.policy)
        if left is not None and left <= 0 and not _serves_live_call(part, message):
            found |= {member.id: member for member in heap.groups[part.group]}
    return [part for part in found.values() if part.fate in (Fate.LIVE, Fate.CLIPPED)]


def expire(heap: Heap, roots: frozenset[int]) -> Heap:
    """Masks what has expired, then collects the messages of which only stubs are left."""
    heap = heap.placing({p.id: mask(p, heap.meter, Reason.EXPIRED) for p in expired(heap, roots)})
    gone: dict[int, Placement] = {}
    for message in heap.messages:
        stubs = [part for part in message.parts if part.present]
        # A result's stub has to stay while its call does, and goes when the call goes.
        own = [part for part in stubs if part.group == part.id]
        whole = [member for part in own for member in heap.groups[part.group]]
        if all(part.fate is Fate.MASKED and part.id not in roots for part in stubs + whole):
            gone |= {part.id: collect(part.placement.reason) for part in whole if part.present}
    return heap.placing(gone)


def _serves_live_call(part: Part, message: Message) -> bool:
    """Encrypted reasoning has no stub, and the provider wants it for as long as its calls stay."""
    return part.seal is Seal.ENCRYPTED and any(
        other.kind is Kind.TOOL_CALL and other.present for other in message.parts
    )
