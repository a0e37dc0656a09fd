"""The heap: the messages and settings of a session that the collector works on."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, NamedTuple

from ctxgc.engine.cached_property import cached_property
from ctxgc.engine.limits import Limits, ModelInfo
from ctxgc.engine.names import names_in
from ctxgc.engine.policy import Policy
from ctxgc.engine.tokens import TokenMeter
from ctxgc.engine.values import Coverage, Fate, Kind, Message, Part, Placement, Reason, State

_NO_NAMES: Set[str] = frozenset()  # shared, since even an empty set takes 200 bytes
_RELIED_ON = frozenset({Reason.SUMMARIZED, Reason.PRUNED, Reason.TRIMMED, Reason.REPLACED})


@dataclass(frozen=True, slots=True)
class Cursor:
    """Where the history ends: enough to append to it without reading it."""

    message: int = 0
    part: int = 0
    turn: int = 0
    assistant: int = 0  # the newest assistant message
    task_end: int = 0  # the last of the first run of user messages
    open_calls: tuple[int, ...] = ()  # the parts that the next message may still answer


class Tier(IntEnum):
    """Priorities for keeping content. When room runs out, the highest number is dropped first."""

    FIXED = 1  # system text, tool declarations and pins
    REQUEST = 2
    NEWEST = 3  # the last call and its results
    PERSON = 4  # all else that the person said
    STANDING = 5  # to-do list, plan, skills and running work
    DONE = 6
    FINDINGS = 7
    WORKING = 8  # older parts, chosen by ranking
    LEDGER = 9


class Line(NamedTuple):
    """An item of the collector's note, about something that has left the payload."""

    tier: Tier
    parts: tuple[int, ...]  # the parts that it describes, oldest first; the note cites the last
    sources: tuple[int, ...]  # the parts that its text is taken from
    head: str
    text: str
    short: str  # used when there is no room for `text`
    key: str = ""  # lines with the same key are merged
    rank: int = 0  # within a tier, the higher stays longer
    subjects: tuple[str, ...] = ()  # the files or records that a call changed
    more: int = 0  # how many more parts it describes, besides `parts`
    shown: bool = True

    def with_shown(self, shown: bool) -> "Line":
        return self if shown is self.shown else Line(*self[:-1], shown)


@dataclass(frozen=True, slots=True)
class Note:
    """The collector's note: its text for the model, and its lines for the next run to build on."""

    text: str = ""
    tokens: int = 0
    lines: tuple[Line, ...] | None = None  # None until a collection has written one

    def hidden(self) -> "Note":
        return Note(lines=self.lines and tuple(x.with_shown(False) for x in self.lines))


class LedgerName(NamedTuple):
    text: str
    weight: float
    label: str = ""
    status: str = ""
    part: int = 0  # the id of the part that the label was found in


@dataclass(frozen=True, slots=True)
class Ledger:
    """The note's last section: names that left the payload, heaviest first."""

    text: str = ""
    tokens: int = 0
    names: tuple[LedgerName, ...] = ()
    turn: int = 0  # the turn at which the weights were computed


@dataclass(frozen=True, slots=True)
class SummaryText:
    """A summary with its heading. A version with no text means that it did not fit."""

    text: str = ""
    tokens: int = 0
    version: int = 0


class PrunedRange(NamedTuple):
    """The messages from `first` to `last`, all pruned; or, with a `part`, only that part of one."""

    first: int
    last: int
    part: int = 0


@dataclass(frozen=True, slots=True)
class RunNotes:
    """A run's results other than fates. Only a run changes them, so payloads stay stable."""

    note: Note = Note()
    ledger: Ledger = Ledger()
    summary: SummaryText = SummaryText()
    anchor: int = 0  # note, summary and ledger follow this message
    horizon: int = 0  # the newest message at the time of the run
    counted_from: int = 0  # the message trigger counts the messages after this one
    unbound: bool = False  # the payload holds signed reasoning whose prefix has changed
    pruned: tuple[PrunedRange, ...] = ()  # for the index, since the heap lacks what is collected
    gave_way: bool = field(default=False, compare=False)  # a serious concession was made

    @property
    def texts(self) -> tuple[str, str, str]:
        return self.note.text, self.summary.text, self.ledger.text


@dataclass(frozen=True)
class Heap:
    """The parts in the payload, and any collected ones that the work at hand needs.

    Its size follows the payload's and not the history's. A message holds only its parts that
    are in the heap.
    """

    policy: Policy
    limits: Limits
    model: ModelInfo = ModelInfo()  # noqa: RUF009 - immutable
    messages: tuple[Message, ...] = ()
    cursor: Cursor = Cursor()
    notes: RunNotes = RunNotes()
    ready: SummaryText = SummaryText()
    tool_tokens: int = 0
    session: str = ""
    order: tuple[int, ...] = ()  # see `order.py`
    inherited: int = 0  # how many of a sub-agent's first messages are copies of its parent's
    # By tool, whether its MCP annotations say that it only reads.
    declared_read_only: Mapping[str, bool] = field(default_factory=dict)
    # Caches, shared with every heap that is derived from this one. All but the last are checked
    # before use. This one has the unfinished layout of the last payload.
    layout_cache: list[Any] = field(default_factory=lambda: [None], compare=False, repr=False)
    # The keep rules' view of the messages, and the key that it is valid for.
    conversation_cache: list[Any] = field(default_factory=list, compare=False, repr=False)
    # The proxy's: the messages in the format of the last request, and their layout.
    client_cache: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    names_cache: dict[str, Set[str]] = field(default_factory=dict, compare=False, repr=False)

    @property
    def meter(self) -> TokenMeter:
        return self.model.meter

    @cached_property
    def parts(self) -> dict[int, Part]:
        return {part.id: part for message in self.messages for part in message.parts}

    @cached_property
    def groups(self) -> dict[int, list[Part]]:
        groups: dict[int, list[Part]] = {}
        for part in self.parts.values():
            groups.setdefault(part.group, []).append(part)
        return groups

    @cached_property
    def states(self) -> dict[int, State]:
        return {id: part.state for id, part in self.parts.items()}

    @cached_property
    def opaque_ids(self) -> list[int]:
        return [id for id, part in self.parts.items() if part.kind is Kind.OPAQUE]

    def walk(self) -> Iterator[tuple[Message, Part]]:
        return ((message, part) for message in self.messages for part in message.parts)

    def names_in(self, text: str) -> Set[str]:
        if (names := self.names_cache.get(text)) is None:
            names = self.names_cache[text] = names_in(text) or _NO_NAMES
        return names

    def with_restored_fates(self, placements: Mapping[int, Placement]) -> "Heap":
        """A copy with these earlier placements, for undo. It also restores a changed reason."""
        return self._with_parts(
            {
                id: part.with_placement(old)
                for id, old in self._allowed(placements)
                if placement_changed((part := self.parts[id]).placement, old)
            }
        )

    def with_fates(self, placements: Mapping[int, Placement]) -> "Heap":
        """A copy with these fates. If a fate is the same, so is its reason, except for PRUNED."""
        changed = {
            id: part.with_placement(new)
            for id, new in self._allowed(placements)
            if (old := (part := self.parts[id]).placement) is not new
            and (not same_fate_and_stub(old, new) or _toggled(Reason.PRUNED, old, new))
        }
        return self._with_parts(changed)._sharing(self, "states", "opaque_ids")

    def with_states(self, states: Mapping[int, State]) -> "Heap":
        return self._with_parts({id: replace(self.parts[id], state=s) for id, s in states.items()})

    def with_coverage(self, ids: Iterable[int], coverage: Coverage) -> "Heap":
        return self._with_parts({id: replace(self.parts[id], coverage=coverage) for id in ids})

    def with_notes(self, notes: RunNotes) -> "Heap":
        return replace(self, notes=notes)._sharing(self, "parts", "groups", "states", "opaque_ids")

    def with_messages_of(self, other: "Heap") -> "Heap":
        """With the other's messages, and what it has worked out from them."""
        layout, client = other.layout_cache, other.client_cache
        heap = replace(self, messages=other.messages, layout_cache=layout, client_cache=client)
        return heap._sharing(other, "parts", "opaque_ids")

    def with_appended(self, messages: Sequence[Message], cursor: Cursor) -> "Heap":
        heap = replace(self, messages=(*self.messages, *messages), cursor=cursor)
        new = {part.id: part for message in messages for part in message.parts}
        opaque = [id for id, part in new.items() if part.kind is Kind.OPAQUE]
        vars(heap).update(parts=self.parts | new, opaque_ids=self.opaque_ids + opaque)
        return heap

    def without_caches(self) -> "Heap":
        """For a cache to keep. Python stops all threads to free what refers back to itself."""
        bare = replace(self, layout_cache=[None], conversation_cache=[], client_cache={})
        return bare._sharing(self, "parts", "groups", "states", "opaque_ids")

    def _sharing(self, other: "Heap", *properties: str) -> "Heap":
        """Take over these cached properties from a heap in which they are the same."""
        vars(self).update({name: vars(other)[name] for name in properties if name in vars(other)})
        return self

    def _allowed(self, placements: Mapping[int, Placement]) -> Iterator[tuple[int, Placement]]:
        """Only a pin brings back what the client has trimmed, and nothing what it has replaced."""
        for id, new in placements.items():
            part = self.parts[id]
            if part.dropped:
                wanted = part.state is State.PINNED or new.reason is Reason.COMPANION
                if part.dropped is Reason.REPLACED or not wanted:
                    new = Placement(Fate.COLLECTED, part.dropped)
            elif part.placement.reason is Reason.TRIMMED and part.state is State.AUTO:
                new = _still_cleared(part, new)
            yield id, new

    def _with_parts(self, changed: Mapping[int, Part]) -> "Heap":
        if not changed:
            return self
        touched = {m.id for m in self.messages for part in m.parts if part.id in changed}
        messages = [
            m.with_parts([changed.get(p.id, p) for p in m.parts]) if m.id in touched else m
            for m in self.messages
        ]
        return replace(self, messages=tuple(messages))


def placement_changed(old: Placement, new: Placement) -> bool:
    """Whether a run must record it: a new fate or stub, or a reason that later runs rely on."""
    toggled = old.reason is not new.reason and not _RELIED_ON.isdisjoint((old.reason, new.reason))
    return toggled or not same_fate_and_stub(old, new)


def _still_cleared(part: Part, new: Placement) -> Placement:
    """A result or an image that the client has cleared may shrink or go, but not come back."""
    if new.fate is Fate.COLLECTED or (new.fate is Fate.MASKED and new.tokens < part.sent_tokens):
        return replace(new, reason=Reason.TRIMMED)
    if part.present or part.kind is not Kind.TOOL_RESULT:
        return part.placement
    return Placement(Fate.MASKED, Reason.TRIMMED, "[cleared]", 4)  # its call needs an answer


def _toggled(reason: Reason, old: Placement, new: Placement) -> bool:
    return (old.reason is reason) != (new.reason is reason)


def same_fate_and_stub(one: Placement, other: Placement) -> bool:
    return one.fate is other.fate and one.stub == other.stub
