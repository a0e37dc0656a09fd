"""Langfuse's traces: as its pages download them, as its API gives them, or as exported rows."""

from collections.abc import Iterator, Sequence
from typing import Any

from ctxgc.formats.dialects.chat_messages import read_timestamp
from ctxgc.formats.readers.draft import Draft
from ctxgc.formats.readers.fields import as_list, as_object, dig, get_list, get_str
from ctxgc.formats.readers.traces.joining import read_spans
from ctxgc.formats.readers.traces.spans import Span, SpanKind, decoded
from ctxgc.formats.values import FileRecord, Json

NAME = "Langfuse"

_KINDS = {"GENERATION": SpanKind.MODEL, "TOOL": SpanKind.TOOL}
_LISTS = ("observations", "traces", "data")
_MARKS = {*_LISTS, "trace", "traceId", "trace_id", "tags"}


def detect_log(values: Sequence[Any]) -> bool:
    for value in (v for v in values if isinstance(v, dict) and not _MARKS.isdisjoint(v)):
        inner = [row for key in _LISTS for row in as_list(dig(value, key))[:1]]
        if any(_is_observation(r) or _is_trace(r) for r in [value, dig(value, "trace"), *inner]):
            return True
    return False


def read_log(records: Sequence[FileRecord]) -> Iterator[Draft]:
    return read_spans(NAME, records, _spans)


def _is_observation(row: Any) -> bool:
    keys = (("traceId", "trace_id"), ("startTime", "start_time"), ("id",), ("type",))
    return all(get_str(row, *spellings) for spellings in keys)


def _is_trace(row: Any) -> bool:
    if not (isinstance(row, dict) and {"id", "timestamp", "tags"} <= row.keys()):
        return False
    return "observations" in row or {"input", "output"} <= row.keys()


def _spans(row: Json) -> Iterator[Span]:
    if _is_observation(row):
        yield _observation(row)
        return
    # A download lists the observations twice, and only beside the trace with their content.
    for trace in [row, row.get("trace"), *get_list(row, "traces"), *get_list(row, "data")]:
        if _is_observation(trace):
            yield _observation(trace)
        elif isinstance(trace, dict) and (_is_trace(trace) or trace is row.get("trace")):
            yield _trace(trace)
            yield from map(_observation, filter(_is_observation, get_list(trace, "observations")))
    for observation in get_list(row, "observations"):
        if not isinstance(observation, str):  # the API lists a trace's observations by id
            yield _observation(as_object(observation, "an observation"), dig(row, "trace"))


def _trace(row: Json) -> Span:
    id, session = get_str(row, "id"), get_str(row, "sessionId", "session_id")
    return Span(
        f"trace {id}",
        SpanKind.AGENT,
        id,
        f"trace {id}",
        session=session,
        time=read_timestamp(row),
        input=row.get("input"),
        output=row.get("output"),
    )


def _observation(row: Any, trace: Any = None) -> Span:
    metadata = decoded(row.get("metadata"))
    attributes = decoded(dig(metadata, "attributes"))
    attributes = attributes if isinstance(attributes, dict) else {}
    kind = _KINDS.get(get_str(row, "type").upper(), SpanKind.OTHER)
    tool = get_str(attributes, "gen_ai.tool.name") or get_str(row, "name")
    model = get_str(row, "model", "providedModelName", "provided_model_name")
    return Span(
        f"observation {get_str(row, 'id')}",
        SpanKind.OTHER if "embed" in model.lower() else kind,
        get_str(row, "traceId", "trace_id") or get_str(trace, "id"),
        get_str(row, "id"),
        get_str(row, "parentObservationId", "parent_observation_id"),
        get_str(row, "sessionId", "session_id"),
        read_timestamp({"time": get_str(row, "startTime", "start_time")}),
        tool if kind is SpanKind.TOOL else model,
        row.get("input"),
        row.get("output"),
        {"gen_ai.tool.definitions": dig(metadata, "tools"), **attributes},
    )
