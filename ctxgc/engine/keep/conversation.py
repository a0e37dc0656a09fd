"""A heap as the rules read it, and what they find in it."""

from collections.abc import Iterator
from dataclasses import replace

from ctxgc.engine.cached_property import cached_property
from ctxgc.engine.heap import Heap, Line, Tier
from ctxgc.engine.keep import reminders
from ctxgc.engine.keep.authorship import CLOSING_TOOL, FOLLOW_UP_TOOLS, Voice, voices_by_part
from ctxgc.engine.keep.note_rules import NOTE_RULES
from ctxgc.engine.keep.rules import KEEP_RULES, KeptParts, says_unchanged
from ctxgc.engine.keep.steps import ToolStep, steps_of
from ctxgc.engine.values import Kind, Message, Part, Role, State


class ConversationView:
    """A heap's dialogue and steps, without what was pruned."""

    def __init__(self, heap: Heap) -> None:
        self.heap, self.policy = heap, heap.policy
        self.voice = voices_by_part(heap.messages)

    @cached_property
    def fixed_ids(self) -> list[int]:
        """System text and pins."""
        return [p.id for m, p in self.heap.walk() if m.role.is_system or p.state is State.PINNED]

    @cached_property
    def superseded_ids(self) -> frozenset[int]:
        return reminders.superseded_ids(self.heap)

    @cached_property
    def steps(self) -> list[ToolStep]:
        pruned = {id for id, state in self.heap.states.items() if state is State.PRUNED}
        return [step for step in steps_of(self.heap, self.voice) if pruned.isdisjoint(step.ids)]

    @cached_property
    def dialogue(self) -> list[tuple[Message, list[Part]]]:
        """The person's messages and the agent's closing replies, each with its parts."""
        found = (
            (message, [part for part in message.parts if self._is_dialogue(part)])
            for message in self.heap.messages
            if message.role in (Role.USER, Role.ASSISTANT) or self._is_follow_up(message.parts[0])
        )
        return [(message, parts) for message, parts in found if any(map(_has_text, parts))]

    @cached_property
    def lines(self) -> list[Line]:
        return [line for rule in NOTE_RULES for line in rule(self)]

    @cached_property
    def keeps(self) -> list[KeptParts]:
        return sorted((keep for rule in KEEP_RULES for keep in rule(self)), key=lambda k: k.tier)

    def kept_part_ids(self, tier: Tier) -> list[int]:
        return [id for keep in self.keeps if keep.tier is tier for id in keep.parts]

    def answered_by_person(self, step: ToolStep) -> bool:
        """Whether the result of this question or plan is in the dialogue."""
        voices = (self.voice[part.id] for part in step.result)
        return step.tool in FOLLOW_UP_TOOLS and Voice.PERSON in voices

    def _is_follow_up(self, part: Part) -> bool:
        return part.kind is Kind.TOOL_RESULT and self.voice[part.id] is Voice.PERSON

    def _is_dialogue(self, part: Part) -> bool:
        said = self.voice[part.id] in (Voice.PERSON, Voice.REPLY)
        closes = part.kind is Kind.TOOL_CALL and part.tool == CLOSING_TOOL
        return (said or closes) and part.state is not State.PRUNED


def files_said_unchanged(heap: Heap) -> Iterator[tuple[str, str]]:
    """Yield (tool, file name) for recent "unchanged" results, so their reads can be loaded."""
    recent = replace(heap, messages=heap.messages[-20:])
    if any(map(says_unchanged, recent.parts.values())):
        for step in ConversationView(recent).steps:
            if step.result and says_unchanged(step.result[0]):
                yield from ((step.tool, path.rpartition("/")[2]) for path in step.subjects)


def _has_text(part: Part) -> bool:
    return bool(part.text.strip()) or (part.tokens > 0 and not part.live)  # or was not loaded
