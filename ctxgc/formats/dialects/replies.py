"""A provider's reply and its usage, from a whole response or from the events of a stream."""

import json
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from ctxgc.formats.values import Json

_EVENT_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")
_ERROR_EVENT = re.compile(rb"^event: ?error\s*$", re.MULTILINE)
# Keys that aren't streamed in pieces. Some providers repeat them in every event.
_UNSPLIT_KEYS = ("role", "id", "type", "name", "format")
# Values of `Reply.fault`. The provider's message is left out, because it may quote the request.
STREAM_CUT_OFF = "the provider's stream broke off"
PROVIDER_ERROR = "the provider reported an error in it"


@dataclass(frozen=True, slots=True)
class ReplyUsage:
    input_tokens: int = 0  # the cached ones included
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    hour_write_tokens: int = 0  # those of the cache writes that last an hour, and cost more


@dataclass(frozen=True, slots=True)
class Reply:
    message: Json | None = None
    usage: ReplyUsage = ReplyUsage()
    fault: str = ""  # why there is no message
    id: str = ""
    first_item: str = ""  # its id, in a protocol whose items have one


def _reports_error(body: Json) -> bool:
    """Check a whole response or one event. Only the first choice counts, as only it is recorded."""
    first: Json = next((c for c in body.get("choices") or () if not c.get("index")), {})
    kinds = (body.get("type"), body.get("object"), first.get("finish_reason"))
    return bool(body.get("error") or first.get("error")) or "error" in kinds


def token_count(usage: Json, key: str) -> int:
    return min(max(int(usage.get(key) or 0), 0), 2**40)


class EventSplitter:
    """Cuts a stream into events. Its time grows with their size, however small the chunks are."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, chunk: bytes) -> list[tuple[bytes, bytes]]:
        """Each event that is now complete: all its bytes, and its data."""
        searched, start, events = max(len(self._buffer) - 3, 0), 0, []
        self._buffer += chunk
        for end in [match.end() for match in _EVENT_END.finditer(self._buffer, searched)]:
            raw, start = bytes(self._buffer[start:end]), end
            lines = (line[5:].strip() for line in raw.splitlines() if line.startswith(b"data:"))
            events.append((raw, b"\n".join(lines)))
        del self._buffer[:start]
        return events


class ReplyReader(ABC):
    """Reads one reply, from a whole response or from server-sent events in arbitrary chunks."""

    def __init__(self) -> None:
        self.ended = False  # the last event has come, or an error
        self._finished = False  # the reply itself is complete; usage may follow
        self._failed = False
        self._events = EventSplitter()
        self._usage: Json = {}
        self._id = ""

    @abstractmethod
    def _read_message(self, body: Json) -> Json: ...
    @abstractmethod
    def _read_usage(self, usage: Json) -> ReplyUsage: ...
    @abstractmethod
    def _add_event(self, event: Json) -> None: ...
    @abstractmethod
    def _streamed_body(self) -> Json:
        """The events so far, in the shape of a whole response."""

    def _done(self) -> None:
        self.ended = True

    def read_response(self, body: Json) -> Reply:
        usage = self._read_usage(body.get("usage") or {})
        if _reports_error(body):
            return Reply(None, usage, PROVIDER_ERROR)
        id = str(body.get("id") or self._id)
        return Reply({"role": "assistant", **self._read_message(body)}, usage, id=id)

    def feed(self, chunk: bytes) -> None:
        for event, data in self._events.feed(chunk):
            if _ERROR_EVENT.search(event):
                self.ended = self._failed = True
            elif data == b"[DONE]":
                self._done()
            elif data:
                self._handle_event(json.loads(data))

    def close(self, *, cleanly: bool) -> None:
        """The connection has ended. The last event may lack its blank line, or be half there."""
        self.ended = True
        try:
            self.feed(b"\n\n")
        except ValueError:
            cleanly = False
        self._finished &= cleanly

    def reply(self) -> Reply:
        """An incomplete reply has no message, but keeps its usage, because that is still billed."""
        if self._failed or not self._finished:
            return Reply(
                None,
                self._read_usage(self._usage),
                PROVIDER_ERROR if self._failed else STREAM_CUT_OFF,
            )
        return self.read_response({**self._streamed_body(), "usage": self._usage})

    def _handle_event(self, event: Json) -> None:
        if _reports_error(event):
            self.ended = self._failed = True
        self._id = self._id or (event.get("message") or {}).get("id") or ""
        usage = event.get("usage") or (event.get("message") or {}).get("usage") or {}
        self._usage |= {key: value for key, value in usage.items() if value is not None}
        self._add_event(event)


def merge_delta(target: Json, delta: Json) -> None:
    for key, value in delta.items():
        existing = target.get(key)
        if isinstance(value, list):
            target[key] = existing or []
            for item in value:
                _merge_item(target[key], item)
        elif isinstance(value, dict) and isinstance(existing, dict):
            merge_delta(existing, value)
        elif isinstance(value, str) and isinstance(existing, str):
            target[key] = (existing or value) if key in _UNSPLIT_KEYS else existing + value
        elif value is not None:
            target[key] = value


def _merge_item(items: list[Any], item: Any) -> None:
    """Merge into the last item with the same index, unless the id or type differs; else append."""
    if isinstance(item, dict) and "index" in item:
        for earlier in reversed(items):
            same = all(
                not item.get(k) or item[k] == earlier.get(k, item[k]) for k in ("id", "type")
            )
            if earlier.get("index") == item["index"] and same:
                merge_delta(earlier, item)
                return
    items.append(item)


def join_chunks(earlier: Any, new: Any) -> list[Any]:
    """Mistral streams its thinking as lists of chunks, and then its answer as plain text."""
    chunks = _as_chunks(earlier)
    for chunk in _as_chunks(new):
        last = chunks[-1] if chunks else {}
        type = chunk.get("type")
        if type not in ("text", "thinking") or type != last.get("type"):
            chunks.append(chunk)
        elif isinstance(chunk.get(type), list):
            last |= {**chunk, type: join_chunks(last.get(type), chunk[type])}
        else:
            merge_delta(last, chunk)
    return chunks


def _as_chunks(value: Any) -> list[Any]:
    return [{"type": "text", "text": value}] if value and isinstance(value, str) else value or []
