"""What a model needs to carry on: the person's instructions, its own question, and its actions.

They are found in the recorded history, and looked for in the text of a payload. What a collector
meant to keep plays no part, so any tool's payloads can be judged.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

from ctxgc.engine.facts import shows
from ctxgc.engine.heap import Heap
from ctxgc.engine.keep.authorship import Voice, text_of, voices, without_harness
from ctxgc.engine.keep.rules import QUESTION_TOOLS, SUBAGENT_TOOLS
from ctxgc.engine.keep.shell import Effect, outline_of
from ctxgc.engine.keep.steps import Step, matches, steps_of
from ctxgc.engine.lab.reading import Line, Place, Reader, single_spaced
from ctxgc.engine.values import Kind, Message, Part, Role

# A command or a value is identified by this many of its first characters.
START_CHARS = 40


@dataclass(frozen=True, slots=True, eq=False)
class Said:
    """A message of the person's, or the reply that one answers."""

    text: str
    tokens: int
    source: Place
    by_person: bool

    def is_in(self, sent: Line) -> bool:
        if not self.by_person:
            return shows(sent.text, self.text)
        # A tool's output or a reply that happens to say "yes" is not the person saying it.
        spoken = sent.role not in (Role.TOOL, Role.ASSISTANT)
        return spoken and (shows(sent.text, self.text) or shows(sent.typed, self.text))


@dataclass(frozen=True, slots=True, eq=False)
class Action:
    """A change to one thing, however many calls have made it so far."""

    verb: str  # the tool, or the start of a shell command, in lower case
    targets: tuple[str, ...]  # any one of them identifies it
    calls: frozenset[tuple[str, str]]  # (tool, arguments) for each call
    source: Place  # the newest call

    def is_in(self, sent: Line) -> bool:
        if not self.calls.isdisjoint(sent.written):
            return True
        return self.verb in sent.lowered and any(map(self._is_named_in, sent.rows))

    def _is_named_in(self, row: str) -> bool:
        if not self.targets:
            return _mentions(row.lower(), self.verb)
        # Beside its target, "edited" names the tool `edit`.
        return self.verb in row.lower() and any(_mentions(row, target) for target in self.targets)


@dataclass(frozen=True, slots=True)
class Exchange:
    instruction: Said
    question: Said | None


def exchanges_in(heap: Heap, reader: Reader) -> list[Exchange]:
    """The person's messages after the task, oldest first, each with the reply just before it."""
    voice, found = voices(heap.messages), []

    def said(message: Message, speaker: Voice) -> Said | None:
        parts = [p for p in message.parts if p.kind is Kind.TEXT and voice[p.id] is speaker]
        person = speaker is Voice.PERSON
        text = without_harness(text_of(parts)) if person else text_of(parts)
        if not text.strip():
            return None
        source = _place(message, max(parts, key=lambda part: len(part.text)))
        return Said(single_spaced(text), reader.meter.count(text), source, person)

    for before, message in pairwise(heap.messages):
        later = message.role is Role.USER and not message.task
        if later and (instruction := said(message, Voice.PERSON)):
            found.append(Exchange(instruction, said(before, Voice.REPLY)))
    return found


def actions_in(heap: Heap, reader: Reader) -> list[Action]:
    """An Action for each call and target, oldest first. Each includes earlier calls like it."""
    bookkeeping = (*heap.policy.keep_latest, *QUESTION_TOOLS, *SUBAGENT_TOOLS)
    steps = [
        step
        for step in steps_of(heap, voices(heap.messages))
        if step.effect >= Effect.FILES and not matches(step.tool, bookkeeping)
    ]
    files = Counter(map(_path_suffix, {path for step in steps for path in step.paths}))
    calls: dict[tuple[str, tuple[str, ...]], frozenset[tuple[str, str]]] = {}
    found = []
    for step in steps:
        message = heap.messages[step.message - 1]
        written = reader.written((part, part.text) for part in step.call)
        for key in _changes(step, files):
            calls[key] = calls.get(key, frozenset()).union(written)
            found.append(Action(*key, calls[key], _place(message, step.call[-1])))
    return found


def _changes(step: Step, files: Mapping[str, int]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The verb and the targets of each thing that the step changed."""
    tool = step.tool.lower()
    if step.paths and step.effect is Effect.FILES:
        # A file is known by its name, and by its folder too if another has that name.
        for path in step.paths:
            yield tool, (_path_suffix(path, 1 if files[_path_suffix(path)] == 1 else 2),)
    elif step.command:
        start = outline_of(step.command).partition("<<")[0][:START_CHARS]
        yield start.strip().lower(), tuple(sorted(map(_path_suffix, step.subjects)))
    else:
        plain = [v for v in step.arguments.values() if type(v) in (str, int, float) and v != ""]
        values = sorted(step.subjects) or [single_spaced(str(value)) for value in plain]
        values.sort(key=lambda value: len(value) > START_CHARS)
        yield tool, tuple(value[:START_CHARS] for value in values[:1])


def _mentions(row: str, words: str) -> bool:
    """Whether the row has these whole words. Words cut at START_CHARS may match as a prefix."""
    return words in row if len(words) == START_CHARS else bool(words) and shows(row, words)


def _path_suffix(path: str, count: int = 1) -> str:
    return "/".join(path.rstrip("/").split("/")[-count:])


def _place(message: Message, part: Part) -> Place:
    return Place(message.id, part.id - message.parts[0].id)
