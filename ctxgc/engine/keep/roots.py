"""Roots: the parts that a collection keeps in place without ranking them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from ctxgc.engine import compaction_blocks, hosted_tools
from ctxgc.engine.heap import Heap, Tier
from ctxgc.engine.keep.conversation import ConversationView
from ctxgc.engine.keep.rules import KeptParts, current_request
from ctxgc.engine.reasoning import locked_part_ids
from ctxgc.engine.triggers import soft_limit
from ctxgc.engine.values import Kind, Part, Seal, State

# Limits on what rules keep, as shares of the room, so that the agent has some left to work in.
MAX_REQUEST_SHARE = 0.5  # for the reply that it answers, and the messages before its newest
MAX_ALWAYS_SHARE = 0.5
MAX_UNQUOTED_REQUEST_SHARE = 0.9


@dataclass(frozen=True, slots=True)
class Roots:
    """Sets of part ids, which don't overlap."""

    # System text, pins, a hosted call under way, a compaction block, and the request's call.
    fixed: frozenset[int]
    request: frozenset[int]  # the person's newest messages
    task: frozenset[int]
    newest: frozenset[int]
    # What other rules keep, highest priority first.
    others: tuple[KeptParts, ...] = ()
    tail: frozenset[int] = frozenset()
    # Older copies of system messages. No summary or stub replaces them: a collection drops them.
    superseded: frozenset[int] = frozenset()

    @property
    def all(self) -> frozenset[int]:
        others = (keep.parts for keep in self.others)
        return self.fixed.union(
            self.request, self.task, self.newest, self.tail, self.superseded, *others
        )


def conversation_of(heap: Heap) -> ConversationView:
    """The heap's Conversation, cached. It ignores fates, so all drafts of one plan share it."""
    key = (heap.policy, heap.cursor, heap.states)
    if not heap.conversation_cache or heap.conversation_cache[0] != key:
        heap.conversation_cache[:] = key, ConversationView(heap.without_caches())
    found: ConversationView = heap.conversation_cache[1]
    return found


def shared_room(heap: Heap, limit: int = 0) -> int:
    """The tokens that the tiers share: the budget, or a lower trigger, minus the fixed parts."""
    fixed = (heap.parts[id] for id in conversation_of(heap).fixed_ids)
    copies = conversation_of(heap).superseded_ids
    taken = heap.tool_tokens + sum(p.tokens for p in fixed if _may_stay(p) and p.id not in copies)
    taken += sum(map(heap.meter.count, heap.policy.standing_notes))
    limit = limit or soft_limit(heap)
    return max(limit - taken, limit // 10)


def find_roots(heap: Heap, keep_last: int | None = None) -> Roots:
    """Find the roots. `keep_last` overrides the policy's `keep_last_n_messages`."""
    roots, copies = essential_roots(heap), conversation_of(heap).superseded_ids
    keep_last = heap.policy.keep_last_n_messages if keep_last is None else keep_last
    keeps = [keep for keep in conversation_of(heap).keeps if not _is_request(keep)]
    roots = replace(roots, others=_within_shares(heap, keeps, set(roots.all)))
    tail = _from_message(heap, heap.cursor.message - keep_last + 1) - roots.all - copies
    superseded = frozenset(id for id in copies if heap.parts[id].present)
    return replace(roots, tail=tail, superseded=superseded)


def essential_roots(heap: Heap) -> Roots:
    """Only the fixed parts, the request, the task and the newest turn. It reads no calls."""
    conversation = conversation_of(heap)
    running = [call.id for call in hosted_tools.running_calls(heap.messages) if call.live]
    fixed = _with_groups(heap, [*conversation.fixed_ids, *running])
    if block := compaction_blocks.newest_block(heap):
        fixed |= _with_groups(heap, [block.id])
    fixed -= conversation.superseded_ids
    signed = locked_part_ids(heap)
    if any(heap.parts[id].state is not State.AUTO for id in signed):
        fixed |= signed  # it can't be changed, and can't go whole either
    asked = filter(_is_request, current_request(conversation))
    request = _with_groups(heap, (id for keep in asked for id in keep.parts)) - fixed
    # A request in a result needs its call, which is never clipped. If that is too large, both go:
    # early under tracing, whose note then quotes the request, and otherwise only if they must.
    share = MAX_REQUEST_SHARE if heap.policy.uses_tracing else MAX_UNQUOTED_REQUEST_SHARE
    for call in [heap.parts[id] for id in request if heap.parts[id].kind is Kind.TOOL_CALL]:
        if call.tokens <= share * shared_room(heap):
            fixed, request = fixed | {call.id}, request - {call.id}
        else:
            request -= _with_groups(heap, [call.id])
    opening = (part.id for message in heap.messages if message.task for part in message.parts)
    task = _with_groups(heap, opening) - fixed - request
    newest = _from_message(heap, heap.cursor.assistant) - fixed - request - task
    return Roots(fixed, request, task, newest)


def _is_request(keep: KeptParts) -> bool:
    return keep.tier is Tier.REQUEST and keep.ignores_share


def _from_message(heap: Heap, first: int) -> frozenset[int]:
    return _with_groups(heap, (p.id for m in heap.messages if m.id >= first for p in m.parts))


def _within_shares(heap: Heap, keeps: list[KeptParts], taken: set[int]) -> tuple[KeptParts, ...]:
    room, spent, chosen = shared_room(heap) if keeps else 0, dict.fromkeys(Tier, 0), []
    for keep in keeps:
        ids = _with_groups(heap, keep.parts) - taken
        share = heap.policy.standing_share if keep.tier is Tier.STANDING else MAX_REQUEST_SHARE
        share = MAX_ALWAYS_SHARE if keep.ignores_share else share
        tokens = sum(heap.parts[id].tokens for id in ids)
        if ids and spent[keep.tier] + tokens <= share * room:
            spent[keep.tier] += tokens
            taken |= ids
            chosen.append(KeptParts(keep.tier, tuple(sorted(ids)), keep.name))
    return tuple(chosen)


def _with_groups(heap: Heap, ids: Iterable[int]) -> frozenset[int]:
    groups = {heap.parts[id].group for id in ids}
    return frozenset(part.id for group in groups for part in heap.groups[group] if _may_stay(part))


def _may_stay(part: Part) -> bool:
    if part.state is State.PRUNED:
        return False
    return part.live or part.seal is not Seal.SIGNED
