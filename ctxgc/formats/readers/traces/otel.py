"""OpenTelemetry spans in OTLP JSON, with messages wherever the GenAI conventions have put them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from ctxgc.errors import BadInput
from ctxgc.formats.dialects.chat_messages import read_timestamp
from ctxgc.formats.jsontext import MAX_NESTING
from ctxgc.formats.readers.draft import Draft
from ctxgc.formats.readers.fields import as_list, dig, get_dicts, get_str
from ctxgc.formats.readers.traces.joining import read_spans
from ctxgc.formats.readers.traces.spans import Span, SpanKind, decoded
from ctxgc.formats.values import FileRecord, Json

NAME = "OpenTelemetry"

_SPANS = (("resourceSpans", "batches"), ("scopeSpans", "instrumentationLibrarySpans"), ("spans",))
_EXPORT_KEYS = {"resourceSpans", "resource_spans", "resourceLogs", "resource_logs"}
_LOGS = (("resourceLogs",), ("scopeLogs",), ("logRecords",))
# The current convention, the one before it, OpenInference, Vercel's AI SDK and Google's ADK.
_INPUTS = (
    *("gen_ai.input.messages", "gen_ai.prompt"),
    *("llm.input_messages", "ai.prompt.messages", "gcp.vertex.agent.llm_request"),
)
_OUTPUTS = (
    *("gen_ai.output.messages", "gen_ai.completion"),
    *("llm.output_messages", "ai.response", "gcp.vertex.agent.llm_response"),
)
_RESULTS = ("gen_ai.tool.call.result", "tool_response", "ai.toolCall.result", "output.value")
_TOOLS = ("gen_ai.tool.definitions", "llm.request.functions", "llm.tools", "ai.prompt.tools")
_TOOL_NAMES = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name")
_MODELS = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name", "ai.model.id")
_SESSIONS = ("gen_ai.conversation.id", "session.id", "langfuse.session.id")
_EVENT_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_NOT_CONTENT = ("gen_ai.prompt.name", "gen_ai.prompt.version")
# Steps in OpenInference's dotted names that only say what an item is.
_WRAPPERS = ("message", "message_content", "tool_call", "tool", "json_schema")


def detect_log(values: Sequence[Any]) -> bool:
    return any(
        not _EXPORT_KEYS.isdisjoint(value)
        or ("batches" in value and any(dig(b, "resource") for b in as_list(value["batches"])))
        for value in values
        if isinstance(value, dict)
    )


def read_log(records: Sequence[FileRecord]) -> Iterator[Draft]:
    """Events may be exported as log records, before or after their span."""
    logged: defaultdict[str, list[Json]] = defaultdict(list)

    def note_logs(export: Json) -> Iterator[Span]:
        for log in _nested(export, _LOGS):
            logged[str(_field(log, "spanId"))].append(log)
        return iter(())

    def spans(export: Json) -> Iterator[Span]:
        for span in _nested(export, _SPANS):
            yield _span(span, logged[str(_field(span, "spanId"))])

    return read_spans(NAME, records, note_logs, spans)


def _span(span: Json, logs: list[Json]) -> Span:
    attributes = _attributes(span.get("attributes"))
    sent, replies = [], []
    for name, body in _events(span, attributes, logs):
        if name in _EVENT_ROLES:
            sent.append({"role": _EVENT_ROLES[name], **body})
        elif name == "gen_ai.choice":
            replies.append(body)
        else:
            attributes = body | attributes
    if not any(message.get("content") for message in sent):  # content capture was off
        sent = []
    input, output = _first(attributes, _INPUTS) or sent, _first(attributes, _OUTPUTS) or replies[:1]
    operation, tool = attributes.get("gen_ai.operation.name"), get_str(attributes, *_TOOL_NAMES)
    if operation == "execute_tool" or (tool and not input):
        kind, output = SpanKind.TOOL, _first(attributes, _RESULTS) or output or None
    elif operation in ("invoke_agent", "invoke_workflow"):
        kind = SpanKind.AGENT
    elif "embed" in f"{operation}{attributes.get('llm.request.type')}":
        kind = SpanKind.OTHER
    else:
        kind = SpanKind.MODEL if input or get_str(attributes, *_MODELS) else SpanKind.OTHER
    id, start = str(_field(span, "spanId") or ""), str(_field(span, "startTimeUnixNano"))
    return Span(
        f"span {id}",
        kind,
        str(_field(span, "traceId") or ""),
        id or start,
        str(_field(span, "parentSpanId") or ""),
        get_str(attributes, *_SESSIONS),
        read_timestamp({"time": f"{start[:-9]}.{start[-9:]}"}),
        tool if kind is SpanKind.TOOL else get_str(attributes, *_MODELS),
        input,
        output,
        {**attributes, "gen_ai.tool.definitions": _first(attributes, _TOOLS)},
    )


def _events(span: Json, attributes: Json, logs: list[Json]) -> Iterator[tuple[str, Json]]:
    """Each event's name, and its attributes and body as one object."""
    events = [*get_dicts(span, "events"), *logs]
    listed = [each for each in as_list(decoded(attributes.get("events"))) if isinstance(each, dict)]
    yield from ((get_str(each, "event.name"), each) for each in listed)
    for event in events:
        fields = _attributes(event.get("attributes"))
        body = decoded(_value(event.get("body")) or fields.pop("gen_ai.event.content", None))
        name = get_str(event, "name", "eventName", "event_name") or get_str(fields, "event.name")
        yield name, fields | (body if isinstance(body, dict) else {})


def _first(attributes: Json, names: Sequence[str]) -> Any:
    found = (attributes.get(name) or _unflattened(attributes, f"{name}.") for name in names)
    return next((each for each in found if each and each != "{}"), None)


def _unflattened(attributes: Json, prefix: str) -> Any:
    """Rebuild a value from attributes such as `gen_ai.prompt.0.role`."""
    tree: Json = {}
    for name, value in attributes.items():
        if name.startswith(prefix) and name not in _NOT_CONTENT:
            steps = [s for s in name.removeprefix(prefix).split(".") if s not in _WRAPPERS] or [""]
            holder = tree
            for step in steps[:-1][:MAX_NESTING]:
                if not isinstance(holder.get(step), dict):
                    holder[step] = {}
                holder = holder[step]
            holder[steps[-1]] = value
    return _with_lists(tree)


def _with_lists(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    numbers = sorted((key for key in value if key.isdecimal()), key=lambda key: (len(key), key))
    if numbers:
        return [_with_lists(value[number]) for number in numbers]
    return {key: _with_lists(item) for key, item in value.items()}


def _nested(holder: Json, levels: Sequence[Sequence[str]]) -> Iterator[Json]:
    for key in levels[0]:
        for item in get_dicts({key: _field(holder, key)}, key):
            yield from _nested(item, levels[1:]) if levels[1:] else [item]


def _attributes(pairs: Any, depth: int = 0) -> Json:
    if isinstance(pairs, dict):
        return dict(pairs)
    return {get_str(pair, "key"): _value(dig(pair, "value"), depth) for pair in as_list(pairs)}


def _value(typed: Any, depth: int = 0) -> Any:
    """Unwrap one of OTLP's typed values, such as {"stringValue": "x"}."""
    if depth > MAX_NESTING:
        raise BadInput(f"nested more than {MAX_NESTING} levels deep")
    if not isinstance(typed, dict):
        return typed
    type, value = next(iter(typed.items()), ("", None))
    if type.startswith("array"):
        return [_value(item, depth + 1) for item in as_list(dig(value, "values"))]
    if type.startswith("kvlist"):
        return _attributes(dig(value, "values"), depth + 1)
    whole = type.startswith("int") and isinstance(value, str) and len(value) <= 20
    return int(str(value)) if whole and str(value).removeprefix("-").isdecimal() else value


def _field(holder: Json, name: str) -> Any:
    """Protobuf's own JSON writer may spell the names with underscores."""
    underscored = "".join(f"_{char.lower()}" if char.isupper() else char for char in name)
    return holder.get(name, holder.get(underscored))
