"""Builds a conversation of OpenAI chat messages from another format's records."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import Enum, auto
from typing import Any, Self

from ctxgc.engine.plain_text import shorten
from ctxgc.engine.values import Dialect, Role
from ctxgc.errors import BadInput
from ctxgc.formats.dialects.chat_messages import read_timestamp
from ctxgc.formats.jsontext import dumps, sanitize_json
from ctxgc.formats.messages import read_message
from ctxgc.formats.readers.fields import as_object, get_str
from ctxgc.formats.request_fields import reply_tokens_of
from ctxgc.formats.titles import is_prompt_command, title_from
from ctxgc.formats.values import (
    CompactionEvent,
    FileRecord,
    Json,
    ParsedConversation,
    ReceivedMessage,
    Skipped,
)


class Omission(Enum):
    """Why something that is not damaged was left out. These are counted, not listed."""

    UNKNOWN = auto()
    BOOKKEEPING = auto()
    BRANCH = auto()
    REVISED = auto()
    EMPTY = auto()


@dataclass(slots=True)
class Origin:
    """Where a message comes from. `author` names the tool, for a message that it injected."""

    place: str = ""
    sources: list[Any] = field(default_factory=list)
    time: datetime | None = None
    author: str = ""


@dataclass(slots=True)
class _Reply:
    origin: Origin
    blocks: list[Json] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    seals: dict[str, list[Json]] = field(default_factory=dict)
    calls: list[Json] = field(default_factory=list)
    results: list[Json] = field(default_factory=list)  # those that were recorded with their calls


class Draft:
    """A conversation that a reader is building.

    An assistant's reply stays open and gathers reasoning, text and calls, until `close` or the next
    message. Each source record is stored with the first message that is made from it.
    """

    def __init__(self, format: str, dialect: Dialect = Dialect.OPENAI) -> None:
        self.facts = ParsedConversation(dialect, (), format=format)
        self.messages: list[ReceivedMessage] = []
        self.skipped: list[Skipped] = []
        self.omitted: Counter[tuple[Omission, str]] = Counter()
        self.origin = Origin()
        self.settled: int | None = None
        self.subagents: list[Draft] = []  # those that the same record holds
        self._events: dict[int, str] = {}
        self._reply: _Reply | None = None
        self._unanswered_calls: list[tuple[str, str]] = []  # (id, tool)
        self._call_count = 0

    def describe(self, rest: Json, tools: Sequence[Json] = (), **facts: Any) -> None:
        """Set the metadata from `rest`, the other top-level fields. `facts` override it."""
        metadata: Json = {
            "id": get_str(rest, "id", "conversation_id", "uuid"),
            "title": get_str(rest, "title", "name"),
            "model": get_str(rest, "model"),
            "time": read_timestamp(rest),
            "reply_tokens": reply_tokens_of(rest),
            "tools": sanitize_json(list(tools)),
        }
        metadata |= {key: value for key, value in facts.items() if value}
        envelope = {key: metadata[key] for key in ("title", "model", "tools") if metadata[key]}
        metadata.setdefault("envelope", {**envelope, "source": rest} if rest else envelope)
        self.facts = replace(self.facts, **metadata)

    def read_each(
        self,
        records: Iterable[FileRecord],
        read: Callable[[Json, Self], None],
        what: str = "a message",
    ) -> Self:
        """Call `read` on each record. `what` names a record in error messages."""
        for record in records:
            with self.reading(record):
                read(as_object(record.value, what), self)
        return self

    @contextmanager
    def reading(self, record: FileRecord, dated: Any = None) -> Iterator[None]:
        """Attribute the messages added in this block to `record`. BadInput skips the record."""
        dated = record.value if dated is None else dated
        time = read_timestamp(dated) if isinstance(dated, dict) else None
        self.origin = Origin(record.place, [record.value], time)
        with self.skipping_errors(record.place):
            yield

    @contextmanager
    def skipping_errors(self, place: str) -> Iterator[None]:
        """Record a BadInput in `skipped` and carry on."""
        try:
            yield
        except BadInput as error:
            self.skipped.append(Skipped(error.within(place).place, error.cause))

    def omit(self, why: Omission, what: str = "", count: int = 1) -> None:
        if count:
            self.omitted[why, shorten(what, 60)] += count

    def add(self, raw: Any) -> None:
        """Add a message that is already in the conversation's dialect."""
        self.close()
        self._add(raw, self._take_origin())

    def add_message(self, role: Role, blocks: Sequence[Json]) -> None:
        """Add a whole message, unless it is empty."""
        if not blocks:
            self.omit(Omission.EMPTY)
        elif role is Role.TOOL:
            self.answer(_content(blocks))
        else:
            self._unanswered_calls.clear()
            self.add({"role": role.value, "content": _content(blocks)})

    def add_output(self, blocks: Sequence[Json], author: str) -> None:
        """Add output that answers no call. The tag keeps it from passing for the person's words."""
        if text := "\n".join(block["text"] for block in blocks if block["type"] == "text"):
            tagged = f"<environment_output>\n{text}\n</environment_output>"
            media = [block for block in blocks if block["type"] != "text"]
            blocks = [{"type": "text", "text": tagged}, *media]
        self.origin.author = author
        self.add_message(Role.USER, blocks)

    def write(self, blocks: Sequence[Json]) -> None:
        """Add content to the open reply."""
        if blocks:
            self._open_reply().blocks.extend(blocks)

    def think(
        self,
        text: str,
        *,
        signature: str = "",
        redacted: bool = False,
        encrypted: Json | None = None,
    ) -> None:
        """Add reasoning to the open reply. Sealed reasoning goes where OpenAI gateways put it."""
        if signature:
            block = {"type": "thinking", "thinking": text, "signature": signature}
            block = {"type": "redacted_thinking", "data": signature} if redacted else block
            self._open_reply().seals.setdefault("thinking_blocks", []).append(block)
        elif encrypted:
            summary = [{"type": "reasoning.summary", "summary": text}] if text else []
            details = self._open_reply().seals.setdefault("reasoning_details", [])
            details += [*summary, {"type": "reasoning.encrypted", **encrypted}]
        elif text.strip():
            self._open_reply().thoughts.append(text)

    def call(self, tool: str, arguments: Any, id: str = "", **fields: Any) -> str:
        """Add a tool call to the open reply, and return its id, which is generated if missing."""
        if not tool:
            raise BadInput("a tool call has no name")
        reply = self._open_reply()
        if not reply.calls:
            self._unanswered_calls.clear()
        self._call_count += 1
        id = id or f"call_{self._call_count}"
        text = arguments if isinstance(arguments, str) else dumps(arguments or {})
        shape: Json = {"type": "function", "function": {"name": tool, "arguments": text}}
        if fields.pop("free_text", False):
            shape = {"type": "custom", "custom": {"name": tool, "input": text}}
        reply.calls.append({"id": id, **shape, **fields})
        self._unanswered_calls.append((id, tool))
        return id

    def answer(self, content: Any, id: str = "", tool: str = "", *, later: bool = False) -> None:
        """Add a tool result. Without an id, it answers the first unanswered call of that tool.

        `later` leaves the reply open, and puts the result after it.
        """
        matches = (c for c in self._unanswered_calls if (c[0] == id if id else tool in ("", c[1])))
        if call := next(matches, None):
            self._unanswered_calls.remove(call)
        result = {"role": "tool", "tool_call_id": call[0] if call else id, "content": content}
        if tool and not call:
            result["name"] = tool
        if later and self._reply:
            self._reply.results.append(result)
        else:
            self.add(result)

    @property
    def unanswered(self) -> int:
        return len(self._unanswered_calls)

    @property
    def awaits_result(self) -> bool:
        """Whether the open reply has a call that is not answered yet."""
        return bool(self._reply and self._reply.calls and self._unanswered_calls)

    def settle(self) -> None:
        """Mark the messages so far as final. Later ones may change as the file grows."""
        self.settled = len(self.messages)

    def close_if_complete(self) -> None:
        """Close the open reply, unless it has only reasoning so far or is waiting for a result."""
        if self._reply and (self._reply.blocks or self._reply.calls) and not self.awaits_result:
            self.close()

    def close(self) -> None:
        reply, self._reply = self._reply, None
        if reply is None:
            return
        raw: Json = {"role": "assistant", "content": _content(reply.blocks), **reply.seals}
        if reply.thoughts:
            raw["reasoning_content"] = "\n\n".join(reply.thoughts)
        if reply.calls:
            raw |= {"content": raw["content"] or None, "tool_calls": reply.calls}
        with self.skipping_errors(reply.origin.place):
            self._add(raw, reply.origin)
            for result in reply.results:
                self._add(result, Origin(time=reply.origin.time))

    def compacted(self, summary: str = "", detail: str = "") -> None:
        self.close()
        what = f"{self.facts.format} compacted the conversation here{detail}."
        self._events[len(self.messages)] = f"{what}\n\n{summary}".strip()

    def rewind(self, length: int) -> None:
        """Remove the messages after the first `length`."""
        self.close()
        self.omit(Omission.BRANCH, count=len(self.messages) - length)
        del self.messages[length:]
        self._events = {after: text for after, text in self._events.items() if after <= length}

    def opening(self) -> str:
        """The first thing that a person wrote, as a title."""
        return title_from(
            message
            for message in (received.message for received in self.messages)
            if not message.author or any(is_prompt_command(part.text) for part in message.parts)
        )

    def finish(self) -> ParsedConversation:
        self.close()
        began = next((r.message.time for r in self.messages if r.message.time), None)
        events = tuple(
            CompactionEvent(after, sanitize_json(text)) for after, text in self._events.items()
        )
        time, messages = self.facts.time or began, tuple(self.messages)
        return replace(
            self.facts, messages=messages, events=events, time=time, settled=self.settled
        )

    def _open_reply(self) -> _Reply:
        origin = self._take_origin()
        if self._reply is None:
            self._reply = _Reply(origin)
        else:
            self._reply.origin.sources += origin.sources
        return self._reply

    def _take_origin(self) -> Origin:
        origin = self.origin
        self.origin = Origin(origin.place, [], origin.time, origin.author)
        return origin

    def _add(self, raw: Any, origin: Origin) -> None:
        message = read_message(raw, self.facts.dialect, origin.time, origin.author).message
        source = origin.sources[0] if len(origin.sources) == 1 else origin.sources or None
        self.messages.append(
            ReceivedMessage(message, raw, source=None if source is raw else source)
        )


def _content(blocks: Sequence[Json]) -> str | list[Json]:
    if all(block["type"] == "text" for block in blocks):
        return "\n\n".join(block["text"] for block in blocks)
    return list(blocks)
