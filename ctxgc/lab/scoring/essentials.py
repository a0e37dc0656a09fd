"""What a model needs to carry on: the person's instructions, its own question, and its actions.

They are found in the recorded history, and looked for in the text of a payload. What a collector
meant to keep plays no part, so any tool's payloads can be judged.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

from ctxgc.engine.heap import Heap
from ctxgc.engine.keep.authorship import (
    CLOSING_TOOL,
    Voice,
    spoken_text,
    voices_by_part,
    without_harness,
)
from ctxgc.engine.keep.note_rules import QUESTION_TOOLS, SUBAGENT_TOOLS
from ctxgc.engine.keep.shell import Effect, command_outline
from ctxgc.engine.keep.steps import ToolStep, steps_of, tool_matches
from ctxgc.engine.lost_facts import contains_name
from ctxgc.engine.values import Kind, Message, Part, Role
from ctxgc.lab.scoring.payload_reader import PartPosition, PayloadReader, SentMessage, single_spaced

# A command or a value is identified by this many of its first characters.
START_CHARS = 40


@dataclass(frozen=True, slots=True, eq=False)
class Utterance:
    """A message of the person's, or the reply that one answers."""

    text: str
    tokens: int
    source: PartPosition
    by_person: bool
    in_result: bool = False  # as Cline sends a follow-up

    def is_in(self, sent: SentMessage) -> bool:
        if not self.by_person:
            return contains_name(sent.text, self.text)
        # A tool's output or a reply that happens to say "yes" is not the person saying it.
        spoken = sent.role not in (Role.TOOL, Role.ASSISTANT)
        spoken = spoken or (self.in_result and sent.role is Role.TOOL)
        return spoken and (
            contains_name(sent.text, self.text) or contains_name(sent.typed, self.text)
        )


@dataclass(frozen=True, slots=True, eq=False)
class RecordedAction:
    """A change to one thing, however many calls have made it so far."""

    verb: str  # the tool, or the start of a shell command, in lower case
    targets: tuple[str, ...]  # any one of them identifies it
    calls: frozenset[tuple[str, str]]  # (tool, arguments) for each call
    source: PartPosition  # the newest call

    def is_in(self, sent: SentMessage) -> bool:
        if not self.calls.isdisjoint(sent.written):
            return True
        return self.verb in sent.lowered and any(map(self._is_named_in, sent.rows))

    def _is_named_in(self, row: str) -> bool:
        if not self.targets:
            return _mentions(row.lower(), self.verb)
        # Beside its target, "edited" names the tool `edit`.
        return self.verb in row.lower() and any(_mentions(row, target) for target in self.targets)


@dataclass(frozen=True, slots=True)
class UserTurn:
    instruction: Utterance
    question: Utterance | None


def user_turns_in(heap: Heap, reader: PayloadReader) -> list[UserTurn]:
    """The person's messages after the task, oldest first, each with the reply just before it."""
    voice, found = voices_by_part(heap.messages), []

    def said(message: Message, speaker: Voice) -> Utterance | None:
        kinds = (Kind.TEXT, Kind.TOOL_RESULT)
        parts = [p for p in message.parts if p.kind in kinds and voice[p.id] is speaker]
        person = speaker is Voice.PERSON
        # A result is sent as a message of its own. Text beside it is the newer.
        parts = [p for p in parts if p.kind is Kind.TEXT] or parts[-1:]
        text = without_harness(spoken_text(parts)) if person else spoken_text(parts)
        if not text.strip():
            return None
        source = _place(message, max(parts, key=lambda part: len(part.text)))
        in_result = parts[0].kind is Kind.TOOL_RESULT
        return Utterance(single_spaced(text), reader.meter.count(text), source, person, in_result)

    for before, message in pairwise(heap.messages):
        later = message.role in (Role.USER, Role.TOOL) and not message.task
        if later and (instruction := said(message, Voice.PERSON)):
            found.append(UserTurn(instruction, said(before, Voice.REPLY)))
    return found


def actions_in(heap: Heap, reader: PayloadReader) -> list[RecordedAction]:
    """An Action for each call and target, oldest first. Each includes earlier calls like it."""
    bookkeeping = (*heap.policy.keep_latest, *QUESTION_TOOLS, *SUBAGENT_TOOLS, CLOSING_TOOL)
    steps = [
        step
        for step in steps_of(heap, voices_by_part(heap.messages))
        if step.effect >= Effect.FILES and not tool_matches(step.tool, bookkeeping)
    ]
    files = Counter(map(_path_suffix, {path for step in steps for path in step.paths}))
    calls: dict[tuple[str, tuple[str, ...]], frozenset[tuple[str, str]]] = {}
    found = []
    for step in steps:
        message = heap.messages[step.message - 1]
        written = reader.written((part, part.text) for part in step.call)
        for key in _changes(step, files):
            calls[key] = calls.get(key, frozenset()).union(written)
            found.append(RecordedAction(*key, calls[key], _place(message, step.call[-1])))
    return found


def _changes(step: ToolStep, files: Mapping[str, int]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The verb and the targets of each thing that the step changed."""
    tool = step.tool.lower()
    if step.paths and step.effect is Effect.FILES:
        # A file is known by its name, and by its folder too if another has that name.
        for path in step.paths:
            yield tool, (_path_suffix(path, 1 if files[_path_suffix(path)] == 1 else 2),)
    elif step.command:
        start = command_outline(step.command).partition("<<")[0][:START_CHARS]
        yield start.strip().lower(), tuple(sorted(map(_path_suffix, step.subjects)))
    else:
        plain = [v for v in step.arguments.values() if type(v) in (str, int, float) and v != ""]
        values = sorted(step.subjects) or [single_spaced(str(value)) for value in plain]
        values.sort(key=lambda value: len(value) > START_CHARS)
        yield tool, tuple(value[:START_CHARS] for value in values[:1])


def _mentions(row: str, words: str) -> bool:
    """Whether the row has these whole words. Words cut at START_CHARS may match as a prefix."""
    return words in row if len(words) == START_CHARS else bool(words) and contains_name(row, words)


def _path_suffix(path: str, count: int = 1) -> str:
    return "/".join(path.rstrip("/").split("/")[-count:])


def _place(message: Message, part: Part) -> PartPosition:
    return PartPosition(message.id, part.id - message.parts[0].id)
