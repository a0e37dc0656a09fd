"""Payloads and whole histories, in any dialect."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby

from ctxgc.engine.deferred_tools import loaded_by
from ctxgc.engine.layout.payload import Payload
from ctxgc.engine.tokens import TokenMeter
from ctxgc.engine.values import Dialect, Message, Part
from ctxgc.formats.dialects.content import message_entries
from ctxgc.formats.dialects.registry import DIALECTS
from ctxgc.formats.jsontext import dumps
from ctxgc.formats.values import ORIGINAL, Json, ReceivedMessage


def render_payload(payload: Payload, tools: Sequence[Json], dialect: Dialect) -> Json:
    """Render the request fields that ctxgc controls: messages, system text and tools."""
    return DIALECTS[dialect].render_payload(payload, tools)


def count_tools(tools: Sequence[Json], meter: TokenMeter) -> int:
    """Estimate the tools' tokens. It errs high, as providers use a terser form than JSON."""
    return meter.count(text) if (text := tools_text(tools)) else 0


def tools_text(tools: Sequence[Json]) -> str:
    """A deferred tool is left out: `with_loaded_tools` counts it in the part that loads it."""
    loaded = [tool for tool in tools if not _is_deferred(tool)]
    return dumps(loaded) if loaded else ""


def with_loaded_tools(message: Message, tools: Sequence[Json], meter: TokenMeter) -> Message:
    """Add each deferred tool's tokens to the parts that refer to it."""

    def counted(part: Part) -> Part:
        names = loaded_by(part)
        loaded = [t for t in tools if _is_deferred(t) and str(t.get("name")) in names]
        return (
            replace(part, body_tokens=part.body_tokens + meter.count(dumps(loaded)))
            if loaded
            else part
        )

    if not any(map(loaded_by, message.parts)):
        return message
    return replace(message, parts=tuple(map(counted, message.parts)))


def _is_deferred(tool: Json) -> bool:
    return bool(tool.get("defer_loading")) and "input_schema" in tool


def render_history(
    history: Iterable[ReceivedMessage], envelope: Json, source: Dialect, dialect: Dialect
) -> Json:
    """Export a history in `dialect`. Messages that arrived in it go out exactly as received."""
    module = DIALECTS[dialect]
    messages: list[Json] = []
    for original, run in groupby(history, lambda r: bool(r.raw) and r.message.dialect is dialect):
        if original:
            messages.extend(_as_received(received) for received in run)
        else:
            messages.extend(
                module.render_messages(e for r in run for e in message_entries(r.message))
            )
    if source is not dialect:
        shared: Json = {key: envelope[key] for key in ("title", "model") if key in envelope}
        declared = module.render_tools(envelope.get("tools") or [])
        envelope = {**shared, "tools": declared} if declared else shared
    body = {**envelope, **module.request_body(messages)}
    if not (isinstance(tools := body.get("tools"), list) and tools):
        return body
    # The dialect decides where they go. Setting the key first keeps its place.
    body = module.with_tools({**body, "tools": []}, tools)
    return {key: value for key, value in body.items() if key != "tools" or value}


def _as_received(received: ReceivedMessage) -> Json:
    source = received.source
    return source.get(ORIGINAL, received.raw) if isinstance(source, dict) else received.raw
