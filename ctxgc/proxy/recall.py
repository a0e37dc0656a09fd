"""The two tools that the proxy adds to a collected request, and answers itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ctxgc.engine.heap import Heap
from ctxgc.engine.intake import append_to_heap
from ctxgc.engine.layout.build import measure_payload
from ctxgc.engine.triggers import counted_budget
from ctxgc.engine.values import Dialect, Kind, Part
from ctxgc.errors import Refused
from ctxgc.formats.dialects.registry import DIALECTS
from ctxgc.formats.dialects.replies import ReplyUsage
from ctxgc.formats.jsontext import to_json_bytes
from ctxgc.formats.messages import read_message
from ctxgc.formats.values import Json, ReceivedMessage
from ctxgc.llm.tools import PROXY_TOOLS, Recall, Search, parse_tool_call, proxy_tool_definitions
from ctxgc.models import Session
from ctxgc.search.recall import recall, search_text
from ctxgc.sessions.payload import PayloadContext

# After this many rounds the model is asked once more, without the tools.
MAX_ROUNDS = 4
# With less room than this, nothing is recalled.
MIN_ROOM_TOKENS = 100
# Stays free for each answer's frame, and for the next round's call.
MARGIN_TOKENS = 120
ENOUGH = "No more can be recalled in this turn. Go on with what you have."


@dataclass(frozen=True, slots=True)
class Round:
    """A reply that only called the proxy's tools, and the answers."""

    messages: Sequence[ReceivedMessage]
    payload_tokens: int  # of the request that it answered
    usage: ReplyUsage


def offers_recall(context: PayloadContext, body: Json) -> bool:
    session = context.session
    offered = session.recall == Session.Recall.OFFERED and context.heap.policy.recall
    declared = to_json_bytes(session.tools) if offered else b""
    theirs = any(name.encode() in declared for name in PROXY_TOOLS)
    # A reply that is made in the background is fetched later, where the proxy can't answer it.
    one_reply = body.get("n") in (None, 1) and not body.get("background")
    return bool(offered and session.tools and not theirs and one_reply)


def with_recall_tools(body: Json, dialect: Dialect) -> Json:
    module = DIALECTS[dialect]
    return module.with_tools(body, module.render_tools(proxy_tool_definitions()))


def answer_calls(
    context: PayloadContext, reply: ReceivedMessage, *, exhausted: bool
) -> list[ReceivedMessage]:
    """A result for each of the reply's calls to the proxy's tools. Together they fit the budget."""
    parts = reply.message.parts
    calls = [part for part in parts if part.kind is Kind.TOOL_CALL and part.tool in PROXY_TOOLS]
    if not calls:
        return []
    heap = append_to_heap(context.heap, [reply.message])
    free = (counted_budget(heap) - measure_payload(heap)) / heap.limits.calibration
    room = 0 if exhausted else int(free / len(calls)) - MARGIN_TOKENS
    raws = (
        {"role": "tool", "tool_call_id": call.call_id, "content": _answer(context, call, room)}
        for call in calls
    )
    return [read_message(raw, Dialect.OPENAI) for raw in raws]


def _answer(context: PayloadContext, call: Part, room: int) -> str:
    if room < MIN_ROOM_TOKENS:
        return ENOUGH
    # Later parts belong to a reply that this request is to replace.
    session, last = context.session, context.heap.cursor.part
    try:
        match parse_tool_call(PROXY_TOOLS[call.tool].name, call.text):
            case Recall(part_ids=ids, offset=offset):
                return recall(session, ids, offset, max_tokens=room, last_part=last)
            case Search(keywords=keywords, top_k=top_k):
                found = search_text(session, keywords, top_k, last_part=last)
                return context.heap.meter.head(found, room)
    except Refused as error:
        return f"Error: {error}"
    raise AssertionError(call.tool)


def heap_after(heap: Heap, messages: Sequence[ReceivedMessage]) -> Heap:
    """It has a layout cache of its own, since nothing of it is stored yet."""
    own = replace(heap, layout_cache=heap.layout_cache[:])
    return append_to_heap(own, (each.message for each in messages))


def describe(messages: Sequence[ReceivedMessage]) -> list[str]:
    """A line for the log, for each call to the proxy's tools."""
    calls = (p for each in messages for p in each.message.parts if p.kind is Kind.TOOL_CALL)
    return [f"{call.tool} {call.text[:200]}" for call in calls if call.tool in PROXY_TOOLS]
