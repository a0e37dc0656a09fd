"""Messages, parts, and what can become of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from operator import attrgetter
from typing import Any

from ctxgc.engine.cached_property import cached_property

PURGED_MARK = "[purged]"
# The tools that the proxy adds, and answers itself.
RECALL_TOOL, SEARCH_TOOL = "ctxgc_recall", "ctxgc_search"


class Role(StrEnum):
    SYSTEM = "system"
    DEVELOPER = "developer"
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"

    @cached_property
    def is_system(self) -> bool:
        return self is Role.SYSTEM or self is Role.DEVELOPER


class Kind(StrEnum):
    TEXT = "text"
    THOUGHT = "thought"
    TOOL_CALL = "tool_call"
    TOOL_RESULT = "tool_result"
    BLOB = "blob"
    OPAQUE = "opaque"


class State(StrEnum):
    """What a person or an agent wants for a part."""

    AUTO = "AUTO"
    PINNED = "PINNED"
    PRUNED = "PRUNED"


class Fate(StrEnum):
    """What the collector did with a part."""

    LIVE = "live"
    CLIPPED = "clipped"
    MASKED = "masked"
    COLLECTED = "collected"


class Reason(StrEnum):
    """Why a part has its fate."""

    NONE = ""
    PINNED = "pinned"
    RELEASED = "released"
    EDITED = "edited"
    ROOT = "root"
    REFERENCED = "referenced"
    COMPANION = "companion"
    PRUNED = "pruned"
    EXPIRED = "expired"
    OVERSIZED = "oversized"
    REPEATED = "repeated"
    OUTRANKED = "outranked"
    QUOTED = "quoted"
    LISTED = "listed"
    STALE = "stale"
    REREAD = "reread"
    LARGE_OPENING = "large_opening"
    NO_ROOM = "no_room"
    SUMMARIZED = "summarized"
    UNCOVERED = "uncovered"
    UNBOUND = "unbound"
    TRIMMED = "trimmed"
    REPLACED = "replaced"
    RETURNED = "returned"

    def explain(self, fate: Fate) -> str:
        return (fate == Fate.CLIPPED and _CLIP_EXPLANATIONS.get(self)) or _EXPLANATIONS[self]


_EXPLANATIONS = {
    Reason.NONE: "",
    Reason.PINNED: "Pinned. Release it to let the collector decide",
    Reason.RELEASED: "Released, so the collector decides again",
    Reason.EDITED: "Edited, so the new text is sent",
    Reason.ROOT: "A rule keeps it, and there is room for it again",
    Reason.REFERENCED: "Back, because the agent is using it again or there is room",
    Reason.COMPANION: "The provider needs this reasoning, or signed call, beside a call that stays",
    Reason.PRUNED: "Pruned on request. Release it to bring it back",
    Reason.EXPIRED: "Older than its max depth. Pin it, or raise that depth",
    Reason.OVERSIZED: "Too large to send whole. Raise the budget to send more of it",
    Reason.REPEATED: "A newer part of the payload repeats it",
    Reason.OUTRANKED: "Older work that the agent has not used lately. Pin it to bring it back",
    Reason.QUOTED: "Moved to the note, which quotes it while there is room. Pin it to keep it",
    Reason.LISTED: "Replaced by a line in the note that says how it ended. Pin it to bring it back",
    Reason.STALE: "Marked out of date, since a later change to it has left. Pin that change",
    Reason.REREAD: "Back, because a tool said that the file has not changed since this read",
    Reason.LARGE_OPENING: "The opening took over half the room. Pin it, or raise the budget",
    Reason.NO_ROOM: "No room beside the request and the pins. Raise the budget, or release a pin",
    Reason.SUMMARIZED: "Replaced by the summary. Pin it to bring it back",
    Reason.UNCOVERED: "Back, because the summary no longer stands for it",
    Reason.UNBOUND: "The provider rejects signed reasoning once the text before it has changed",
    Reason.TRIMMED: "Trimmed by the client. Pin it to send it again",
    Reason.REPLACED: "Replaced by the client, in an edit or a retry. The model never sees it again",
    Reason.RETURNED: "Back, because the client has sent it again",
}
# For a clipped part, these reasons apply to only some of its lines.
_CLIP_EXPLANATIONS = {
    Reason.REFERENCED: "Some lines are back, because the agent is using them again",
    Reason.REPEATED: "The lines left out are in a newer part of the payload",
    Reason.OUTRANKED: "Older output, cut to the lines most likely to be used. Pin it to send all",
}


class Coverage(StrEnum):
    """Whether all of a part's text is in a memory, or in the summary."""

    NONE = ""
    MEMORY = "memory"
    SUMMARY = "summary"


class Seal(StrEnum):
    """How a provider protects a thought. A sealed thought is sent whole or not at all."""

    NONE = ""
    ENCRYPTED = "encrypted"  # must be sent with the calls of its message
    SIGNED = "signed"  # valid only while everything before it is unchanged


class Dialect(StrEnum):
    """A provider's wire format."""

    OPENAI = "openai"
    ANTHROPIC = "anthropic"
    RESPONSES = "responses"

    @property
    def restricts_system_messages(self) -> bool:
        """Whether a later system message is allowed only between a user's turn and a reply."""
        return {Dialect.OPENAI: False, Dialect.ANTHROPIC: True, Dialect.RESPONSES: False}[self]


@dataclass(frozen=True, slots=True)
class Placement:
    """A fate and its reason. A clipped or masked part also has the stub that stands for it."""

    fate: Fate = Fate.LIVE
    reason: Reason = Reason.NONE
    stub: str = ""
    tokens: int = 0


LIVE = Placement()


@dataclass(frozen=True, slots=True)
class Part:
    """The unit that is pinned, pruned and collected.

    `fields` and `body` are the provider's own data, which only `formats` looks into: `fields` is
    small and goes out even with a stub, `body` (media, signatures) only with the live part.
    """

    kind: Kind
    text: str = ""  # for a tool call, its arguments as a JSON object
    block: int = 0  # parts that were cut from one content block share this number
    tool: str = ""
    call_id: str = ""
    seal: Seal = Seal.NONE
    fields: Mapping[str, Any] = field(default_factory=dict)
    body: Any = None
    body_tokens: int = 0
    id: int = 0
    group: int = 0  # shared by parts that stay or go together, such as a call and its result
    tokens: int = 0
    hint: str = ""
    max_depth: int | None = None
    state: State = State.AUTO
    placement: Placement = LIVE
    coverage: Coverage = Coverage.NONE
    dropped: Reason = Reason.NONE  # TRIMMED or REPLACED, if the client no longer sends its message

    @property
    def fate(self) -> Fate:
        return self.placement.fate

    @property
    def live(self) -> bool:
        return self.placement.fate is Fate.LIVE

    @property
    def present(self) -> bool:
        return self.placement.fate is not Fate.COLLECTED

    @property
    def cut(self) -> bool:
        """Whether it is ctxgc, and not the client, that keeps some of it from the model."""
        return not (self.live or self.dropped or self.placement.reason is Reason.TRIMMED)

    @property
    def can_be_stubbed(self) -> bool:
        return self.kind is not Kind.OPAQUE and not self.seal

    @property
    def sent_tokens(self) -> int:
        return self.tokens if self.placement.fate is Fate.LIVE else self.placement.tokens

    def with_placement(self, placement: Placement) -> "Part":
        """As `replace`, in half the time. A run does this to every part, several times."""
        values = list(_PART_VALUES(self))
        values[_PLACEMENT_INDEX] = placement
        return Part(*values)


_PART_VALUES = attrgetter(*Part.__match_args__)
_PLACEMENT_INDEX = Part.__match_args__.index("placement")


@dataclass(frozen=True, slots=True)
class Message:
    role: Role
    parts: tuple[Part, ...]
    dialect: Dialect = Dialect.OPENAI
    fields: Mapping[str, Any] = field(default_factory=dict)
    author: str = ""
    time: datetime | None = None
    id: int = 0
    turn: int = 0  # its place among the messages that count towards depth
    task: bool = False

    @property
    def only_results(self) -> bool:
        return all(part.kind is Kind.TOOL_RESULT for part in self.parts)

    @property
    def is_empty_system(self) -> bool:
        """Whether it is a system message with no text: withdrawn, or only changing settings."""
        return self.role.is_system and not any(part.text for part in self.parts)

    @property
    def signed(self) -> bool:
        return any(part.seal is Seal.SIGNED and part.live for part in self.parts)

    def with_parts(self, parts: Iterable[Part]) -> "Message":
        return Message(self.role, tuple(parts), *_VALUES_AFTER_PARTS(self))


_VALUES_AFTER_PARTS = attrgetter(*Message.__match_args__[2:])
