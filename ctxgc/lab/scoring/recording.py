"""A recorded history, and what the agent drew on at each of its turns."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from ctxgc.engine.heap import Heap
from ctxgc.engine.intake import append_to_heap
from ctxgc.engine.keep.authorship import without_harness
from ctxgc.engine.layout.build import build_payload
from ctxgc.engine.limits import ModelInfo, limits_for
from ctxgc.engine.policy import READ_ONLY_TOOLS, Policy
from ctxgc.engine.tokens import PRIMING_TOKENS
from ctxgc.engine.values import Message, Part, Role
from ctxgc.lab.scoring.essentials import actions_in, user_turns_in
from ctxgc.lab.scoring.payload_reader import (
    READABLE_KINDS,
    AnalyzedText,
    PartPosition,
    PayloadReader,
    SentMessage,
)

# This much of the newest message shows that it was not dropped, even if it was clipped.
OPENING_CHARS = 60
UNKNOWN_MODEL = ModelInfo()

# A filler message in brackets, which a collector puts between two user messages.
_FILLER = re.compile(r"\[[^][]+\]")


@dataclass(frozen=True, slots=True)
class ReusedText:
    """What one part of a reply repeats from earlier messages, each with where it last appeared."""

    place: PartPosition
    reading: AnalyzedText
    names: dict[str, PartPosition]
    passages: dict[int, PartPosition]


@dataclass(frozen=True, slots=True)
class RecordedTurn:
    """The request for one assistant message."""

    message: int
    lines: int  # how many of the recording's sent messages came before it
    tokens: int  # the request's size if nothing is collected
    needs: tuple[ReusedText, ...]
    task: tuple[str, ...]  # the texts of the person's first message, once there is one
    newest: str  # the opening of the message before
    fixed_tokens: int  # system text and tool declarations
    exchanges: int  # how many of the person's turns came before it
    actions: int  # how many actions came before it


class Recording:
    """A history that is prepared for scoring.

    `tools` is the text of the tool declarations, which go with every request. A call does not count
    as an action if its tool is declared read-only, or matches `read_only`.
    """

    def __init__(
        self,
        history: Iterable[Message],
        model: ModelInfo = UNKNOWN_MODEL,
        tools: str = "",
        declared_read_only: Mapping[str, bool] | None = None,
        read_only: Sequence[str] = READ_ONLY_TOOLS,
    ) -> None:
        self.model, self.reader = model, PayloadReader(model.meter)
        self.tool_tokens = model.meter.count(tools)
        self.overhead = self.tool_tokens + PRIMING_TOKENS
        self.history = list(history)
        self.declared_read_only = hints = declared_read_only or {}
        policy = Policy().model_copy(update={"read_only": list(read_only)})
        heap = Heap(policy, limits_for(model, policy), model, declared_read_only=hints)
        heap = append_to_heap(heap, self.history)
        self.messages = heap.messages
        self.task_tokens = sum(p.tokens for m in heap.messages if m.task for p in m.parts)
        self.exchanges = user_turns_in(heap, self.reader)
        self.actions = actions_in(heap, self.reader)
        entries = build_payload(heap, sending=True).entries
        # The whole history, repaired as any payload is.
        self.lines: list[SentMessage] = self.reader.entries(entries)
        self._written = {each for sent in self.lines for each in sent.written}
        origins = [entry.origin.id if entry.origin else 0 for entry in entries]
        self.recorded_turns = list(self._turns(origins, AnalyzedText(tools)))

    def part(self, place: PartPosition) -> Part:
        return self.messages[place.message - 1].parts[place.index]

    def text(self, place: PartPosition) -> str:
        part = self.part(place)
        return self.reader.reading(part, part.text).text

    def is_altered(self, sent: SentMessage) -> bool:
        """Whether it has assistant text or a call that differs from what the model really wrote."""
        if self._written.issuperset(sent.written):
            return False
        return bool(sent.calls) or not _FILLER.fullmatch(sent.text)

    def _turns(self, origins: list[int], tools: AnalyzedText) -> Iterator[RecordedTurn]:
        sizes = list(accumulate((sent.tokens for sent in self.lines), initial=self.overhead))
        names: dict[str, PartPosition] = {}
        passages: dict[int, PartPosition] = {}
        task: tuple[str, ...] = ()
        lines, newest, fixed = 0, "", self.overhead
        asked = [exchange.instruction.source.message for exchange in self.exchanges]
        done = [action.source.message for action in self.actions]
        for message in self.messages:
            readings = {
                PartPosition(message.id, index): self.reader.reading(part, part.text)
                for index, part in enumerate(message.parts)
                if part.kind in READABLE_KINDS
            }
            if message.role is Role.ASSISTANT:
                while lines < len(origins) and origins[lines] < message.id:
                    fixed += self.lines[lines].tokens * self.lines[lines].role.is_system
                    lines += 1
                needs = tuple(_needs(readings, names, passages, tools))
                yield RecordedTurn(
                    message.id,
                    lines,
                    sizes[lines],
                    needs,
                    task,
                    newest,
                    fixed_tokens=fixed,
                    exchanges=bisect_left(asked, message.id),
                    actions=bisect_left(done, message.id),
                )
            texts = tuple(reading.text for reading in readings.values() if reading.text.strip())
            if message.task and not task:
                task = tuple(filter(without_harness, texts))
            newest = texts[0][:OPENING_CHARS] if texts else ""
            for place, reading in readings.items():
                names.update(dict.fromkeys(reading.names, place))
                passages.update(dict.fromkeys(reading.passages, place))


def _needs(
    readings: dict[PartPosition, AnalyzedText],
    names: dict[str, PartPosition],
    passages: dict[int, PartPosition],
    tools: AnalyzedText,
) -> Iterator[ReusedText]:
    """What a reply repeats. Each item counts once, and not at all if the tools declare it."""
    counted_names, counted_passages = tools.names, tools.passages
    for place, reading in readings.items():
        need = ReusedText(
            place,
            reading,
            {name: names[name] for name in reading.names - counted_names if name in names},
            {run: passages[run] for run in reading.passages - counted_passages if run in passages},
        )
        if need.names or need.passages:
            counted_names = counted_names.union(need.names)
            counted_passages = counted_passages.union(need.passages)
            yield need
