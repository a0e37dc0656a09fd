"""A span, whichever tool recorded it, and the choice of those that are model calls."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from typing import Any

from ctxgc.formats.readers.fields import get_str
from ctxgc.formats.values import Json

MAX_ENCODINGS = 3


class SpanKind(Enum):
    MODEL = auto()
    TOOL = auto()
    AGENT = auto()  # a whole run, read only if its trace records no model call
    OTHER = auto()


@dataclass(frozen=True, slots=True)
class Span:
    place: str
    kind: SpanKind
    trace: str
    id: str
    parent: str = ""
    session: str = ""
    time: datetime | None = None
    name: str = ""  # the model's, or the tool's
    input: Any = None
    output: Any = None
    attributes: Json = field(default_factory=dict)


class Trace:
    def __init__(self, spans: Sequence[Span]) -> None:
        self.spans = {span.id: span for span in spans}  # an exporter may send a span twice
        self.session = next((span.session for span in in_order(spans) if span.session), "")
        self.tools = [span for span in in_order(self._of(SpanKind.TOOL)) if span.output is not None]

    def calls(self) -> list[Span]:
        """A framework's span around its client's span is the same call, and is left out."""
        calls = [span for span in self._of(SpanKind.MODEL) if span.input]
        wrappers = {span.parent for span in calls}
        inner = [span for span in calls if span.id not in wrappers]
        return inner or [span for span in self._of(SpanKind.AGENT) if span.input]

    def count_blank_calls(self) -> int:
        """An SDK may record, without its messages, a call that another library has recorded too."""
        parents = {span.parent for span in self.spans.values()}
        full = [span for span in self._of(SpanKind.MODEL) if span.input]
        known = {span.id for span in full} | set(filter(None, map(_response_id, full)))
        return sum(
            not (span.input or span.id in parents or known & {span.parent, _response_id(span)})
            for span in self._of(SpanKind.MODEL)
        )

    def inside_tool(self, span: Span) -> bool:
        """Whether a tool made the call, as it does for a sub-agent."""
        return any(each.kind is SpanKind.TOOL for each in self._ancestors(span))

    def _of(self, kind: SpanKind) -> list[Span]:
        return [span for span in self.spans.values() if span.kind is kind]

    def _ancestors(self, span: Span) -> Iterator[Span]:
        for _ in self.spans:  # bounded, as the links may form a loop
            if span.parent not in self.spans:
                return
            yield (span := self.spans[span.parent])


def _response_id(span: Span) -> str:
    return get_str(span.attributes, "gen_ai.response.id")


def in_order(spans: Sequence[Span]) -> list[Span]:
    """By their start. Of calls that start together, the one with less history came first."""
    return sorted(spans, key=lambda s: (s.time.timestamp() if s.time else 0, len(str(s.input))))


def decoded(value: Any) -> Any:
    """Traces hold JSON as text, at times twice over. Text that is not JSON stays as it is."""
    for _ in range(MAX_ENCODINGS):
        if not (isinstance(value, str) and value.lstrip().startswith(("[", "{", '"'))):
            break
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            break
    return value
