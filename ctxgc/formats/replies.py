"""A provider's reply and its usage, from a whole response or from the events of a stream."""

import json
import re
from dataclasses import dataclass
from typing import Any

from ctxgc.engine.values import Dialect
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


def read_reply(body: Json, dialect: Dialect) -> Reply:
    usage = _read_usage(body.get("usage") or {}, dialect)
    if _reports_error(body):
        return Reply(None, usage, FAILED)
    if dialect is Dialect.OPENAI:
        return Reply({"role": "assistant", **body["choices"][0]["message"]}, usage)
    return Reply({"role": "assistant", "content": body["content"]}, usage)


def _reports_error(body: Json) -> bool:
    """For a whole response, or one event. Only the first choice is recorded."""
    first: Json = next((c for c in body.get("choices") or () if not c.get("index")), {})
    kinds = (body.get("type"), body.get("object"), first.get("finish_reason"))
    return bool(body.get("error") or first.get("error")) or "error" in kinds


def _read_usage(usage: Json, dialect: Dialect) -> Usage:
    def count(holder: Json, key: str) -> int:
        return min(max(int(holder.get(key) or 0), 0), 2**40)

    if dialect is Dialect.OPENAI:
        details = usage.get("prompt_tokens_details") or {}
        cached = count(details, "cached_tokens"), count(details, "cache_write_tokens")
        return Usage(count(usage, "prompt_tokens"), *cached, count(usage, "completion_tokens"))
    cached = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
    return Usage(count(usage, "input_tokens") + sum(cached), *cached, count(usage, "output_tokens"))


class StreamReader:
    """Puts a reply together from server-sent events, however their bytes are cut."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.ended = False  # the last event has come, or an error
        self._finished = False  # the reply itself is complete; usage may follow
        self._failed = False
        self._buffer = b""
        self._message: Json = {"content": None}
        self._blocks: dict[int, Json] = {}
        self._usage: Json = {}

    def feed(self, chunk: bytes) -> None:
        *events, self._buffer = _EVENT_END.split(self._buffer + chunk)
        for event in events:
            lines = (line[5:].strip() for line in event.splitlines() if line.startswith(b"data:"))
            if _ERROR_EVENT.search(event):
                self.ended = self._failed = True
            elif (data := b"\n".join(lines)) == b"[DONE]":
                # Some servers give no finish reason, so anything that they said counts as whole.
                self.ended = True
                self._finished |= any(v for k, v in self._message.items() if k != "role")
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
            usage = _read_usage(self._usage, self.dialect)
            return Reply(None, usage, FAILED if self._failed else CUT)
        if self.dialect is Dialect.OPENAI:
            message = dict(self._message)
            if calls := message.get("tool_calls"):
                message["tool_calls"] = [
                    {k: v for k, v in c.items() if k != "index"} for c in calls
                ]
            return read_reply(
                {"choices": [{"message": message}], "usage": self._usage}, self.dialect
            )
        content = [_closed(block) for _, block in sorted(self._blocks.items())]
        return read_reply({"content": content, "usage": self._usage}, self.dialect)

    def _take(self, event: Json) -> None:
        if _reports_error(event):
            self.ended = self._failed = True
        usage = event.get("usage") or (event.get("message") or {}).get("usage") or {}
        self._usage |= {key: value for key, value in usage.items() if value is not None}
        for choice in event.get("choices") or ():
            if not choice.get("index"):
                _merge(self._message, choice.get("delta") or {})
                self._finished |= bool(choice.get("finish_reason"))
        match event.get("type"):
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                delta = {key: value for key, value in event["delta"].items() if key != "type"}
                if "citation" in delta:
                    delta = {"citations": [delta["citation"]]}
                _merge(self._blocks[event["index"]], delta)
            case "content_block_stop" if event.get("incomplete"):
                del self._blocks[event["index"]]  # the SDK leaves it out of the reply too
            case "message_stop":
                self.ended = self._finished = True


def _merge(whole: Json, delta: Json) -> None:
    for key, value in delta.items():
        held = whole.get(key)
        if isinstance(value, list):
            whole[key] = held or []
            for item in value:
                _merge_item(whole[key], item)
        elif isinstance(value, dict) and isinstance(held, dict):
            _merge(held, value)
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
                _merge(earlier, item)
                return
    items.append(item)


def _closed(block: Json) -> Json:
    closed = {key: value for key, value in block.items() if key != "partial_json"}
    if arguments := block.get("partial_json"):
        try:
            closed["input"] = json.loads(arguments)
        except ValueError:  # cut off by max_tokens
            closed["input"] = {"_raw": arguments}
    return closed
