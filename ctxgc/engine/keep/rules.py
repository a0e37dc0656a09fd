"""The rules for which parts stay in place. A new one goes in KEEP_RULES."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ctxgc.engine.deferred_tools import loaded_by
from ctxgc.engine.heap import Tier
from ctxgc.engine.keep.authorship import joined_text
from ctxgc.engine.keep.shell import Effect
from ctxgc.engine.keep.steps import ToolStep, same_subject, tool_matches
from ctxgc.engine.plain_text import shorten, strings_in
from ctxgc.engine.running_calls import is_running
from ctxgc.engine.values import RECALL_TOOL, Kind, Message, Part, Role, State

if TYPE_CHECKING:
    from ctxgc.engine.keep.conversation import ConversationView

# Arguments that tell apart the things that one tool keeps, such as two skills.
ITEM_KEYS = ("skill", "name", "command", "taskId", "task_id", "subject")

# How many recent reads of a file to search for the last one that returned its content.
MAX_READS = 8

# These are harnesses' own words, which do not change with the person's language.
_IN_BACKGROUND = re.compile(
    r"(?:background|still running|running with|async)[^\n]{0,60}?"
    r"(?:\b|(?<=[a-z_])(?=(?-i:Id)))p?id\b\W{1,3}([\w-]+)",
    re.IGNORECASE,
)
_HANDLE = re.compile(r"[\w-]+")
_ENDED = re.compile(r"\b(?:completed|exited|finished|killed|stopped|terminated|failed)\b", re.I)
_UNCHANGED = re.compile(
    r"unchanged|(?:not|n't) (?:been )?(?:changed|modified)|no changes? since"
    r"|already (?:been )?read",
    re.IGNORECASE,
)
SKILL_OPENING = re.compile(r"Base directory for this skill: \S*?([\w-]+)\n")


@dataclass(frozen=True, slots=True)
class KeptParts:
    """Parts that stay in place together. Within a tier, those yielded first are dropped last."""

    tier: Tier
    parts: tuple[int, ...]
    name: str = ""
    ignores_share: bool = False
    text: str = ""  # what the note quotes if there is no room for the parts


def current_request(conversation: ConversationView) -> Iterator[KeptParts]:
    """The person's newest message, those since the last reply, and that reply."""
    asked: list[Message] = []
    seen: set[str] = set()
    for message, parts in reversed(conversation.dialogue):
        if message.role is Role.ASSISTANT:
            if asked:
                yield KeptParts(Tier.REQUEST, ids_of(parts), "the reply that the request answers")
                return
            continue
        if asked and message.task and not asked[-1].task:
            return  # the replies since may be out of reach, and the task has a tier anyway
        together = not asked or asked[0].id - len(asked) == message.id
        if (text := joined_text(parts)) not in seen or together:
            yield KeptParts(Tier.REQUEST, ids_of(parts), "the request", ignores_share=together)
        asked.append(message)
        seen.add(text)


def reread_files(conversation: ConversationView) -> Iterator[KeptParts]:
    """A recent answer such as "unchanged since your last read" needs that read."""
    heap = conversation.heap
    start = min(heap.cursor.assistant, heap.cursor.message - heap.policy.keep_last_n_messages)
    if not any(says_unchanged(part) for m in heap.messages if m.id >= start for part in m.parts):
        return
    reads = [step for step in conversation.steps if step.effect is Effect.NONE and step.result]
    for step in reads:
        if step.message >= start and says_unchanged(step.result[0]):
            same = [s for s in reads if s.id < step.id and same_subject(s.subjects, step.subjects)]
            same = [s for s in same if s.tool == step.tool and not says_unchanged(s.result[0])]
            if exact := [s for s in same if s.arguments == step.arguments] or same:
                yield KeptParts(Tier.NEWEST, exact[-1].ids, "a read that is still current")


def named_tools(conversation: ConversationView) -> Iterator[KeptParts]:
    """All calls of a `keep_always` tool, and the newest that succeeded of a `keep_latest` one."""
    policy, seen = conversation.policy, set[tuple[str, ...]]()
    latest = policy.keep_latest if policy.uses_tracing else []
    for step in reversed(conversation.steps if latest or policy.keep_always else []):
        if tool_matches(step.tool, policy.keep_always):
            yield KeptParts(
                Tier.STANDING, step.ids, step.tool, ignores_share=True, text=step.output
            )
        elif tool_matches(step.tool, latest) and not (step.outcome.failed or step.refused):
            item = (step.tool, *(str(step.arguments[k]) for k in ITEM_KEYS if k in step.arguments))
            if item not in seen:
                seen.add(item)
                text = max("\n".join(strings_in(step.arguments)), step.output, key=len)
                yield KeptParts(Tier.STANDING, step.ids, shorten(" ".join(item), 80), text=text)


def skills_sent_as_text(conversation: ConversationView) -> Iterator[KeptParts]:
    """Claude Code loads a skill as a user message, after a call or a slash command."""
    seen: set[str] = set()
    for _, parts in reversed(conversation.dialogue if conversation.policy.uses_tracing else []):
        if (skill := SKILL_OPENING.match(parts[0].text)) and skill[1] not in seen:
            seen.add(skill[1])
            yield KeptParts(
                Tier.STANDING, ids_of(parts), f"skill {skill[1]}", text=joined_text(parts)
            )


def loaded_tools(conversation: ConversationView) -> Iterator[KeptParts]:
    """A deferred tool can be called only while the reference that loaded it is in the payload."""
    parts = [part for part in conversation.heap.parts.values() if part.state is not State.PRUNED]
    wanted, newest = {part.tool for part in parts if part.kind is Kind.TOOL_CALL}, True
    for part in reversed(parts):
        names = loaded_by(part)
        if names and (newest or names & wanted):
            ids, name = ids_of(conversation.heap.groups[part.group]), ", ".join(sorted(names))
            yield KeptParts(Tier.STANDING, ids, f"the tools {name}", ignores_share=True)
            wanted, newest = wanted - names, False


def unfinished_calls(conversation: ConversationView) -> Iterator[KeptParts]:
    """A call whose last result says that it is running has to be there for its next result."""
    for group in reversed(conversation.heap.groups.values()):
        if is_running(last := group[-1]) and last.state is not State.PRUNED:
            name = f"the running call of {last.tool}"
            yield KeptParts(Tier.STANDING, ids_of(group), name, ignores_share=True)


def recalled_again(conversation: ConversationView) -> Iterator[KeptParts]:
    """What the model has had to recall twice stays, in the result of its last recall."""
    recalls = [step for step in conversation.steps if step.tool == RECALL_TOOL and step.result]
    counts = Counter(step.output for step in recalls)
    for step in reversed(recalls):
        if counts.pop(step.output, 0) > 1 and step.output.startswith("[part "):
            yield KeptParts(Tier.STANDING, step.ids, RECALL_TOOL, text=step.output)


def background_work(conversation: ConversationView) -> Iterator[KeptParts]:
    """Keep a call that started background work, until an output says that the work has ended."""
    started: dict[str, ToolStep] = {}  # by handle, newest first
    for step in reversed(conversation.steps if conversation.policy.uses_tracing else []):
        start = step.output[:400]
        cued = any(map(start.lower().__contains__, ("background", "running", "async")))
        if found := cued and step.effect and _IN_BACKGROUND.search(start):
            started.setdefault(found[1], step)
    if not started:
        return
    oldest = min(step.id for step in started.values())
    reports = [(s.id, s.target, s.output[:300]) for s in conversation.steps if s.id > oldest]
    for message, part in conversation.heap.walk():
        if message.role is Role.USER and len(part.text) < 2_000 and part.text.lstrip()[:1] == "<":
            reports.append((part.id, part.text, part.text))  # a harness's notice
    for id, subject, text in reports:
        for handle in started.keys() & _HANDLE.findall(subject):
            if id > started[handle].id and _ENDED.search(text):
                del started[handle]
    for handle, step in started.items():
        yield KeptParts(Tier.STANDING, step.ids, f"background work {handle}", text=step.output)


KEEP_RULES: Sequence[Callable[[ConversationView], Iterator[KeptParts]]] = (
    current_request,
    reread_files,
    named_tools,
    skills_sent_as_text,
    loaded_tools,
    unfinished_calls,
    background_work,
    recalled_again,
)


def says_unchanged(part: Part) -> bool:
    short = part.kind is Kind.TOOL_RESULT and len(part.text) < 400
    return short and bool(_UNCHANGED.search(part.text))


def ids_of(parts: Sequence[Part]) -> tuple[int, ...]:
    return tuple(part.id for part in parts)
