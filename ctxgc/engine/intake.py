"""Appending: new messages get their ids, parts, token counts and links."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ctxgc.engine import compaction_blocks, hosted_tools
from ctxgc.engine.code_fences import split_at_fences
from ctxgc.engine.heap import Cursor, Heap
from ctxgc.engine.hints import hint_for
from ctxgc.engine.running_calls import CallIndex
from ctxgc.engine.tokens import TokenMeter
from ctxgc.engine.values import Kind, Message, Part, Role


def append_to_heap(heap: Heap, drafts: Iterable[Message]) -> Heap:
    """A copy of the heap with these messages appended. It must hold the cursor's open calls."""
    cursor = heap.cursor
    waiting = [heap.parts[id] for id in cursor.open_calls]
    messages = list(heap.messages)
    earlier = CallIndex(messages)
    for draft in drafts:
        parts: list[Part] = []
        for piece in split_into_parts(draft):
            id = cursor.part + len(parts) + 1
            parts.append(_link(piece, id, parts, waiting, earlier, heap.meter))
        if call := hosted_tools.call_answered_by(parts, messages):
            parts = [
                replace(p, group=call.group, state=call.state) if _may_be_hosted(p) else p
                for p in parts
            ]
        answers = all(part.kind is Kind.TOOL_RESULT for part in parts)
        if not answers:
            # A result that comes later than this can't go back beside its call without rewriting
            # a payload that was already sent, so it will be passed on as text.
            waiting = [part for part in parts if part.kind is Kind.TOOL_CALL]
        message = replace(
            draft,
            id=cursor.message + 1,
            parts=tuple(parts),
            turn=cursor.turn + (not answers),
            task=draft.role is Role.USER and not answers and cursor.task_end in (0, cursor.message),
        )
        cursor = Cursor(
            message=message.id,
            part=parts[-1].id,
            turn=message.turn,
            assistant=message.id if message.role is Role.ASSISTANT else cursor.assistant,
            task_end=message.id if message.task else cursor.task_end,
            open_calls=tuple(part.id for part in waiting),
        )
        messages.append(message)
    return heap.with_appended(messages[len(heap.messages) :], cursor)


def split_into_parts(draft: Message) -> Iterator[Part]:
    splittable = draft.role in (Role.USER, Role.ASSISTANT)
    for part in draft.parts or (Part(Kind.TEXT),):
        if splittable and part.kind is Kind.TEXT:
            yield from (replace(part, text=text) for text in split_at_fences(part.text))
        else:
            yield part


def _link(
    piece: Part,
    id: int,
    siblings: list[Part],
    waiting: list[Part],
    earlier: CallIndex,
    meter: TokenMeter,
) -> Part:
    """Give the part its id, group, tokens and hint. Removes the call it answers from `waiting`."""
    call, group = None, id
    if piece.kind is Kind.TOOL_RESULT:
        if call := _matching_call(piece, waiting):
            waiting.remove(call)
        if call := call or earlier.continued_call(piece):
            piece, group = replace(piece, tool=call.tool, state=call.state), call.id
    elif _may_be_hosted(piece):
        # Such blocks refer to each other (a hosted tool's call and result) in ways we can't see.
        group = next((other.id for other in siblings if _may_be_hosted(other)), id)
    tokens, hint = meter.count_part(piece), hint_for(piece, call)
    return replace(piece, id=id, group=group, tokens=tokens, hint=hint)


def _may_be_hosted(part: Part) -> bool:
    return part.kind is Kind.OPAQUE and not compaction_blocks.is_block(part)


def _matching_call(result: Part, waiting: list[Part]) -> Part | None:
    if result.call_id:
        return next((call for call in waiting if call.call_id == result.call_id), None)
    return next((call for call in waiting if result.tool in ("", call.tool)), None)
