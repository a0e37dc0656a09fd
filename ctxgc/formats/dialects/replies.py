"""A provider's reply and its usage, from a whole response or from the events of a stream."""

import json
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from ctxgc.formats.values import Json

_EVENT_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")
_ERROR_EVENT = re.compile(rb"^event: ?error\s*$", re.MULTILINE)
# In a stream these come whole, and some providers repeat them in every event.
_WHOLE = ("role", "id", "type", "name", "format")
# Faults. The provider's own message is left out, because it may quote the request.
CUT = "the provider's stream broke off"
FAILED = "the provider reported an error in it"


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int = 0  # the cached ones included
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0


@dataclass(frozen=True, slots=True)
class Reply:
    message: Json | None = None
    usage: Usage = Usage()
    fault: str = ""  # why there is no message


def _reports_error(body: Json) -> bool:
    """For a whole response, or one event. Only the first choice is recorded."""
    first: Json = next((c for c in body.get("choices") or () if not c.get("index")), {})
    kinds = (body.get("type"), body.get("object"), first.get("finish_reason"))
    return bool(body.get("error") or first.get("error")) or "error" in kinds


def token_count(usage: Json, key: str) -> int:
    return min(max(int(usage.get(key) or 0), 0), 2**40)


class ReplyReader(ABC):
    """Reads one reply: whole, or from server-sent events however their bytes are cut."""

    def __init__(self) -> None:
        self.ended = False  # the last event has come, or an error
        self._finished = False  # the reply itself is complete; usage may follow
        self._failed = False
        self._buffer = b""
        self._usage: Json = {}

    @abstractmethod
    def _read_message(self, body: Json) -> Json: ...
    @abstractmethod
    def _read_usage(self, usage: Json) -> Usage: ...
    @abstractmethod
    def _add_event(self, event: Json) -> None: ...
    @abstractmethod
    def _streamed_body(self) -> Json:
        """The events so far, in the shape of a whole response."""

    def _done(self) -> None:
        self.ended = True

    def read_whole(self, body: Json) -> Reply:
        usage = self._read_usage(body.get("usage") or {})
        if _reports_error(body):
            return Reply(None, usage, FAILED)
        return Reply({"role": "assistant", **self._read_message(body)}, usage)

    def feed(self, chunk: bytes) -> None:
        *events, self._buffer = _EVENT_END.split(self._buffer + chunk)
        for event in events:
            lines = (line[5:].strip() for line in event.splitlines() if line.startswith(b"data:"))
            if _ERROR_EVENT.search(event):
                self.ended = self._failed = True
            elif (data := b"\n".join(lines)) == b"[DONE]":
                self._done()
            elif data:
                self._take(json.loads(data))

    def close(self, *, cleanly: bool) -> None:
        """The connection has ended. The last event may lack its blank line, or be half there."""
        self.ended = True
        try:
            self.feed(b"\n\n")
        except ValueError:
            cleanly = False
        self._finished &= cleanly

    def reply(self) -> Reply:
        """Half a reply is no message, but the usage that came with it is paid for."""
        if self._failed or not self._finished:
            return Reply(None, self._read_usage(self._usage), FAILED if self._failed else CUT)
        return self.read_whole({**self._streamed_body(), "usage": self._usage})

    def _take(self, event: Json) -> None:
        if _reports_error(event):
            self.ended = self._failed = True
        usage = event.get("usage") or (event.get("message") or {}).get("usage") or {}
        self._usage |= {key: value for key, value in usage.items() if value is not None}
        self._add_event(event)


def merge_delta(whole: Json, delta: Json) -> None:
    for key, value in delta.items():
        held = whole.get(key)
        if isinstance(value, list):
            whole[key] = held or []
            for item in value:
                _merge_item(whole[key], item)
        elif isinstance(value, dict) and isinstance(held, dict):
            merge_delta(held, value)
        elif isinstance(value, str) and isinstance(held, str):
            whole[key] = (held or value) if key in _WHOLE else held + value
        elif value is not None:
            whole[key] = value


def _merge_item(items: list[Any], item: Any) -> None:
    """An item continues the last with its index, unless it has an id or a type of its own."""
    if isinstance(item, dict) and "index" in item:
        for earlier in reversed(items):
            same = all(
                not item.get(k) or item[k] == earlier.get(k, item[k]) for k in ("id", "type")
            )
            if earlier.get("index") == item["index"] and same:
                merge_delta(earlier, item)
                return
    items.append(item)
