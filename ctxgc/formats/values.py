"""Value types for conversations that are read from files and requests."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from ctxgc.engine.values import Dialect, Message

Json = dict[str, Any]
# The one key of a `source` that is in the same dialect as `raw`. An export gives it in its place.
ORIGINAL = "original_message"


@dataclass(frozen=True, slots=True)
class FileRecord:
    """A top-level value of a file: an element of its list, a line, or its one object."""

    place: str
    value: Any


@dataclass(frozen=True, slots=True)
class Skipped:
    """Something in a file that was not read, and why."""

    place: str
    reason: str
    harmless: bool = False  # bookkeeping or an empty conversation, and not damage
    cut: bool = False  # reading stopped here, so an unknown amount is missing


@dataclass(frozen=True, slots=True)
class CompactionEvent:
    """Something that the recording tool did to the history, such as compacting it."""

    after: int  # how many messages came before it
    text: str


@dataclass(frozen=True, slots=True)
class ReceivedMessage:
    """A message for the engine, beside its original."""

    message: Message
    raw: Json
    reply: bool = False  # it comes from the provider, and not from the client
    source: Any = None  # the records of another format that `raw` was converted from


@dataclass(frozen=True, slots=True)
class ParsedConversation:
    dialect: Dialect
    messages: Sequence[ReceivedMessage]
    envelope: Json = field(default_factory=dict)  # the top-level fields other than the messages
    id: str = ""
    title: str = ""
    model: str = ""
    tools: list[Json] = field(default_factory=list)
    reply_tokens: int = 0
    summary: str = ""  # of what came before the messages
    format: str = ""  # the name of the format that it was read from
    time: datetime | None = None  # when it began
    parent_id: str = ""  # the `id` of the conversation that it is a sub-agent of
    events: tuple[CompactionEvent, ...] = ()
    settled: int | None = None  # messages that later lines of the file can't change; None for all

    def so_far(self) -> "ParsedConversation":
        """Drop a reply that may be half written. Once finished, it would look like a branch."""
        messages = self.messages[: self.settled]
        events = tuple(event for event in self.events if event.after <= len(messages))
        return replace(self, messages=messages, events=events)
