"""Payloads and whole histories, in any dialect."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from ctxgc.engine.layout.payload import Payload
from ctxgc.engine.tokens import TokenMeter
from ctxgc.engine.values import Dialect
from ctxgc.formats.dialects.content import message_entries
from ctxgc.formats.dialects.registry import DIALECTS
from ctxgc.formats.jsontext import dumps
from ctxgc.formats.values import Json, ReceivedMessage


def render_payload(payload: Payload, tools: Sequence[Json], dialect: Dialect) -> Json:
    """Render the request fields that ctxgc controls: messages, system text and tools."""
    return DIALECTS[dialect].render_payload(payload, tools)


def count_tools(tools: Sequence[Json], meter: TokenMeter) -> int:
    """Estimate the tools' tokens. It errs high, as providers use a terser form than JSON."""
    return meter.count(dumps(tools)) if tools else 0


def render_history(
    history: Iterable[ReceivedMessage], envelope: Json, source: Dialect, dialect: Dialect
) -> Json:
    """Export a history in `dialect`. Messages that arrived in it go out exactly as received."""
    module = DIALECTS[dialect]
    messages: list[Json] = []
    for original, run in groupby(history, lambda r: bool(r.raw) and r.message.dialect is dialect):
        if original:
            messages.extend(received.raw for received in run)
        else:
            messages.extend(
                module.render_messages(e for r in run for e in message_entries(r.message))
            )
    if source is not dialect:
        shared: Json = {key: envelope[key] for key in ("title", "model") if key in envelope}
        tools = module.render_tools(envelope.get("tools") or [])
        envelope = {**shared, "tools": tools} if tools else shared
    return {**envelope, **module.request_body(messages)}
