"""Payloads and whole histories, in either provider's format."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from ctxgc.engine.payload import Payload
from ctxgc.engine.tokens import Meter
from ctxgc.engine.values import Dialect
from ctxgc.formats import anthropic, openai
from ctxgc.formats.content import entries_of
from ctxgc.formats.jsontext import dumps
from ctxgc.formats.values import Json, Received


def render_payload(
    payload: Payload, tools: Sequence[Json], dialect: Dialect, *, automatic_cache: bool = False
) -> Json:
    """The fields of a request that ctxgc is responsible for."""
    format = anthropic if dialect is Dialect.ANTHROPIC else openai
    entries = anthropic.paired(payload.entries) if format is anthropic else payload.entries
    body: Json = format.wrap(format.render(entries))
    if declared := format.render_tools(tools):
        body["tools"] = declared
    if dialect is Dialect.ANTHROPIC:
        anthropic.make_sendable(body, automatic_cache=automatic_cache)
    return body


def count_tools(tools: Sequence[Json], meter: Meter) -> int:
    """Providers put declarations into a terser form of their own, so this errs on the high side."""
    return meter.count(dumps(tools)) if tools else 0


def render_history(
    history: Iterable[Received], envelope: Json, source: Dialect, dialect: Dialect
) -> Json:
    """Originals where they are in this format already, and conversions of the rest."""
    format = anthropic if dialect is Dialect.ANTHROPIC else openai
    messages: list[Json] = []
    for original, run in groupby(history, lambda r: bool(r.raw) and r.message.dialect is dialect):
        if original:
            messages.extend(received.raw for received in run)
        else:
            messages.extend(format.render(e for r in run for e in entries_of(r.message)))
    if source is not dialect:
        shared: Json = {key: envelope[key] for key in ("title", "model") if key in envelope}
        tools = format.render_tools(envelope.get("tools") or [])
        envelope = {**shared, "tools": tools} if tools else shared
    return {**envelope, **format.wrap(messages)}
