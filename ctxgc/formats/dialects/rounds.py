"""Joins several replies into one for the client, without the calls that the proxy answers itself.

Text and reasoning pass as they come. Only the end of a reply is held back, if another will follow.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from typing import Any

from ctxgc.formats.blocks import as_blocks
from ctxgc.formats.dialects.replies import EventSplitter
from ctxgc.formats.jsontext import dumps
from ctxgc.formats.values import Json

SEPARATOR = "\n\n"


class RoundJoiner(ABC):
    """One for each request of the client's. A round is one reply from the provider."""

    def __init__(self, hidden: Collection[str]) -> None:
        self.hidden = hidden  # the names of the tools that the client must not see
        self.may_continue = True
        self.round = 0
        self._start_round()

    def next_round(self) -> None:
        self.round += 1
        self._start_round()

    def _start_round(self) -> None:
        self._events = EventSplitter()
        self._calls: list[bool] = []  # whether each is hidden
        self._indexes: dict[int, int | None] = {}  # the client's for each of the provider's
        self.continues = False  # it has ended, and the proxy has to answer it and ask again

    def feed(self, chunk: bytes) -> bytes:
        """What the client gets of this piece of a stream. An unchanged event keeps its bytes."""
        return b"".join(self._rewritten(self._events.feed(chunk)))

    def _rewritten(self, events: list[tuple[bytes, bytes]]) -> Iterator[bytes]:
        for raw, data in events:
            try:
                event = json.loads(data)
            except ValueError:  # a comment, or [DONE]
                self._end(bool(data))
                yield raw * (not self.continues)
                continue
            new = self._rewrite(event) if isinstance(event, dict) else event
            if new == event:
                yield raw
            elif new is not None:
                name = f"event: {new['type']}\n" if "type" in new else ""
                yield f"{name}data: {dumps(new)}\n\n".encode()

    def _end(self, normally: bool) -> bool:
        """Call when the reply ends. Returns whether another round follows."""
        self.continues |= normally and self.may_continue and self._only_hidden_calls
        return self.continues

    @property
    def has_hidden_calls(self) -> bool:
        """In this round or an earlier one."""
        return self.round > 0 or any(self._calls)

    @property
    def _only_hidden_calls(self) -> bool:
        return bool(self._calls) and all(self._calls)

    def _is_hidden(self, name: Any) -> bool:
        """Call once for each call of the reply."""
        self._calls.append(name in self.hidden)
        return self._calls[-1]

    @abstractmethod
    def _rewrite(self, event: Json) -> Json | None:
        """The event as the client gets it, if it does. The argument must not be changed."""

    @abstractmethod
    def join(self, body: Json) -> Json:
        """For a reply that is not streamed: the response for all the rounds so far."""


class ChatJoiner(RoundJoiner):
    def __init__(self, hidden: Collection[str]) -> None:
        super().__init__(hidden)
        self._earlier: Json = {}  # the message so far or, in a stream, the first id
        self._last_to_speak: int | None = None

    def _start_round(self) -> None:
        super()._start_round()
        self._ids: set[str | None] = set()  # of this round's calls

    def _rewrite(self, event: Json) -> Json | None:
        if self.continues:  # its usage
            return None
        event = (
            {**event, "id": self._earlier.setdefault("id", event["id"])} if "id" in event else event
        )
        if not event.get("choices"):
            return event
        choice = dict(event["choices"][0])
        delta = dict(choice.get("delta") or {})
        if self.round:
            delta.pop("role", None)
        if delta.get("content"):
            apart = self._last_to_speak not in (None, self.round)
            if apart and isinstance(delta["content"], str):  # Mistral's thinking is a list
                delta["content"] = SEPARATOR + delta["content"]
            self._last_to_speak = self.round
        if calls := delta.get("tool_calls"):
            delta["tool_calls"] = list(self._shown_calls(calls))
            if not delta["tool_calls"]:
                del delta["tool_calls"]
        if "delta" in choice:
            choice["delta"] = delta
        if self._finish(choice):
            event = {key: value for key, value in event.items() if key != "usage"}
        return {**event, "choices": [choice]}

    def _shown_calls(self, deltas: list[Json]) -> Iterator[Json]:
        for delta in deltas:
            # Some servers give every call the same index, or none.
            index, name = delta.get("index", 0), (delta.get("function") or {}).get("name")
            id = delta.get("id")
            if index not in self._indexes or (name and id and id not in self._ids):
                self._ids.add(id)
                hidden = self._is_hidden(name)
                self._indexes[index] = None if hidden else max(index - sum(self._calls), 0)
            if (shown := self._indexes[index]) is not None:
                yield {**delta, "index": shown} if "index" in delta else delta

    def _finish(self, choice: Json) -> bool:
        if (reason := choice.get("finish_reason")) in ("tool_calls", "stop"):
            if self._end(normally=True):
                choice["finish_reason"] = None
            elif self._only_hidden_calls:
                choice["finish_reason"] = "stop"
        elif reason:
            self.may_continue = False
        return self.continues

    def join(self, body: Json) -> Json:
        choice = dict(body["choices"][0])
        message = dict(choice["message"])
        if calls := message.get("tool_calls"):
            shown = [c for c in calls if not self._is_hidden((c.get("function") or {}).get("name"))]
            message["tool_calls"] = shown
            if not shown:
                del message["tool_calls"]
        if earlier := self._earlier.get("content"):
            message["content"] = _joined(earlier, message.get("content"))
        self._earlier = choice["message"] = message
        self._finish(choice)
        return {**body, "choices": [choice, *body["choices"][1:]]}


def _joined(earlier: Any, later: Any) -> Any:
    if isinstance(earlier, str) and isinstance(later, str | None):
        return SEPARATOR.join(filter(None, (earlier, later)))
    return [block for content in (earlier, later) for block in as_blocks(content) or ()]


class MessagesJoiner(RoundJoiner):
    """For Anthropic's messages."""

    def __init__(self, hidden: Collection[str]) -> None:
        super().__init__(hidden)
        self._blocks: list[Json] = []  # those that the client has got
        self._usage: Json = {}

    def _rewrite(self, event: Json) -> Json | None:
        match event.get("type"):
            case "message_start" if self.round:
                self._usage = event["message"].get("usage") or {}
                return None
            case "content_block_start":
                shown = self._show(event["content_block"])
                self._indexes[event["index"]] = len(self._blocks) - 1 if shown else None
            case "message_delta":
                delta = self._with_stop_reason(event["delta"])
                reported = {k: v for k, v in (event.get("usage") or {}).items() if v is not None}
                usage = {"usage": self._usage | reported} if self.round else {}
                event = {**event, "delta": delta, **usage}
        if "index" in event:
            index = self._indexes.get(event["index"], event["index"])
            return None if index is None else {**event, "index": index}
        return None if self.continues else event

    def _show(self, block: Json) -> bool:
        if block.get("type") == "tool_use" and self._is_hidden(block.get("name")):
            return False
        self._blocks.append(block)
        return True

    def _with_stop_reason(self, holder: Json) -> Json:
        normally = holder.get("stop_reason") in ("tool_use", "end_turn")
        if not self._end(normally) and normally and self._only_hidden_calls:
            return {**holder, "stop_reason": "end_turn"}
        return holder

    def join(self, body: Json) -> Json:
        for block in body["content"]:
            self._show(block)
        return self._with_stop_reason({**body, "content": self._blocks[:]})
