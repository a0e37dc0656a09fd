"""Payloads and whole histories, in any dialect."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from ctxgc.engine.payload import Payload
from ctxgc.engine.tokens import Meter
from ctxgc.engine.values import Dialect
from ctxgc.formats.dialects.content import entries_of
from ctxgc.formats.dialects.registry import DIALECTS
from ctxgc.formats.jsontext import dumps
from ctxgc.formats.values import Json, Received


def render_payload(payload: Payload, tools: Sequence[Json], dialect: Dialect) -> Json:
    """The fields of a request that ctxgc is responsible for."""
    return DIALECTS[dialect].render_payload(payload, tools)


def count_tools(tools: Sequence[Json], meter: Meter) -> int:
    """Providers put declarations into a terser form of their own, so this errs on the high side."""
    return meter.count(dumps(tools)) if tools else 0


def render_history(
    history: Iterable[Received], envelope: Json, source: Dialect, dialect: Dialect
) -> Json:
    """Originals where they are in this format already, and conversions of the rest."""
    format = DIALECTS[dialect]
    messages: list[Json] = []
    for original, run in groupby(history, lambda r: bool(r.raw) and r.message.dialect is dialect):
        if original:
            messages.extend(received.raw for received in run)
        else:
            messages.extend(format.render_messages(e for r in run for e in entries_of(r.message)))
    if source is not dialect:
        shared: Json = {key: envelope[key] for key in ("title", "model") if key in envelope}
        tools = format.render_tools(envelope.get("tools") or [])
        envelope = {**shared, "tools": tools} if tools else shared
    return {**envelope, **format.request_body(messages)}
