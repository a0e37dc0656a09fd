"""A conversation's turns as pairs of requests: the full history, and a policy's payload."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from ctxgc.engine.heap import Heap
from ctxgc.engine.intake import append_to_heap
from ctxgc.engine.keep.secrets import redact
from ctxgc.engine.layout.build import build_payload
from ctxgc.engine.layout.payload import Payload
from ctxgc.engine.policy import Policy
from ctxgc.engine.prices import unchanged_tokens
from ctxgc.engine.values import Dialect, Kind, Message, Role
from ctxgc.formats.dialects.chat_messages import REASONING_FIELDS
from ctxgc.formats.dialects.registry import DIALECTS
from ctxgc.formats.render import count_tools
from ctxgc.formats.values import Json
from ctxgc.lab.comparison import ReplayInput
from ctxgc.lab.replay import replay

# What an endpoint speaks, whatever the conversation was recorded in.
_CHAT = DIALECTS[Dialect.OPENAI]
# A log's other fields may hold copies of text that was pruned or collected.
_SENT_FIELDS = ("role", "content", "name", "tool_calls", "tool_call_id")


@dataclass(frozen=True, slots=True)
class PairedTurn:
    message: int  # the recorded reply
    full: Payload
    payload: Payload
    tools: Sequence[Json]
    added_tokens: int  # of tool declarations that the recording lacked

    @property
    def sizes(self) -> tuple[int, int]:
        return self.full.tokens + self.added_tokens, self.payload.tokens + self.added_tokens


def differing_turns(
    history: ReplayInput,
    settings: Mapping[str, Any],
    budget: int | None,
    on_turn: Callable[[], None],
) -> Iterator[PairedTurn]:
    """The turns whose payload is not the full history. `on_turn` may raise to stop."""
    history = replace(history, messages=[_redacted(message) for message in history.messages])
    heap = history.heap(settings, budget)
    whole = Heap(Policy(), heap.limits, heap.model, tool_tokens=heap.tool_tokens)
    tools = _CHAT.render_tools(history.tools) or _tools_from_calls(history.messages)
    added = 0 if history.tools else count_tools(tools, heap.meter)
    replies = (at for at, message in enumerate(history.messages) if message.role is Role.ASSISTANT)
    start = 0
    for at, turn in zip(replies, replay(heap, history.messages), strict=True):
        on_turn()
        whole, start = append_to_heap(whole, history.messages[start:at]), at
        full, payload = build_payload(whole, sending=True), turn.payload
        # After a reply, an endpoint would go on with that one, or refuse.
        if Role.ASSISTANT in (full.entries[-1].role, payload.entries[-1].role):
            continue
        same_length = len(full.entries) == len(payload.entries)
        if not same_length or unchanged_tokens(full, payload, heap.meter) is not None:
            number = history.messages[at].id if history.session else at + 1
            yield PairedTurn(number, full, payload, tools, added)


def request_messages(payload: Payload) -> list[Json]:
    return [_plain(message) for message in _CHAT.render_payload(payload, ())["messages"]]


def _plain(message: Json) -> Json:
    sent = {key: message[key] for key in _SENT_FIELDS if key in message}
    sent |= {key: message[key] for key in REASONING_FIELDS if message.get(key) is not None}
    if isinstance(blocks := sent.get("content"), list):
        sent["content"] = [
            {"type": "text", "text": block["text"]} if block.get("type") == "text" else block
            for block in blocks
        ]
    return sent


def _redacted(message: Message) -> Message:
    """As for a summarizer. It comes before the replay, which could cut a secret past knowing."""
    parts = []
    for part in message.parts:
        text = _redact_arguments(part.text) if part.kind is Kind.TOOL_CALL else redact(part.text)
        if text == part.text:
            parts.append(part)
        elif not part.seal:
            parts.append(replace(part, text=text, body=None, body_tokens=0))
    return replace(message, parts=tuple(parts))


def _redact_arguments(text: str) -> str:
    """Each value as plain text, and then the whole, where a key may name its value a secret."""
    arguments = json.loads(text or "{}")
    if (values := _redact_values(arguments)) != arguments:
        text = json.dumps(values, ensure_ascii=False)
    with suppress(ValueError):
        json.loads(whole := redact(text))
        return whole
    return text


def _redact_values(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _redact_values(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_redact_values(each) for each in value]
    return redact(value) if isinstance(value, str) else value


def _tools_from_calls(messages: Sequence[Message]) -> list[Json]:
    """Many logs have calls and no declarations, without which a model can't call anything."""
    arguments: dict[str, dict[str, Json]] = {}
    for part in (part for message in messages for part in message.parts):
        if part.kind is Kind.TOOL_CALL:
            names = (name for name in json.loads(part.text or "{}") if name != "_masked")
            arguments.setdefault(part.tool, {}).update({name: {} for name in names})
    return [
        {
            "type": "function",
            "function": {"name": tool, "parameters": {"type": "object", "properties": properties}},
        }
        for tool, properties in arguments.items()
    ]
