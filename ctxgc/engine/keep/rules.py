"""The keep rules and note rules. To add one, write a function and list it below.

A keep rule yields parts that stay in place. A note rule yields what the note says about parts once
they have left the payload.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from ctxgc.engine.cached_property import cached_property
from ctxgc.engine.deferred_tools import loaded_by
from ctxgc.engine.heap import Heap, Line, Tier
from ctxgc.engine.keep import reminders
from ctxgc.engine.keep.authorship import (
    CLOSING_TOOL,
    FOLLOW_UP_TOOLS,
    Voice,
    joined_text,
    spoken_text,
    voices_by_part,
    without_harness,
)
from ctxgc.engine.keep.secrets import redact
from ctxgc.engine.keep.shell import Effect
from ctxgc.engine.keep.steps import ToolStep, same_subject, steps_of, tool_matches
from ctxgc.engine.plain_text import shorten, shorten_at_word, shorten_middle, strings_in
from ctxgc.engine.running_calls import is_running
from ctxgc.engine.values import RECALL_TOOL, Kind, Message, Part, Role, State

QUESTION_TOOLS = ("ask_user*", "ask_*question*", "ask_human*", "question", "request_user_input")
SUBAGENT_TOOLS = ("task", "agent", "new_task", "*subagent*", "delegate*", "wait_agent")
# Arguments that tell apart the things that one tool keeps, such as two skills.
ITEM_KEYS = ("skill", "name", "command", "taskId", "task_id", "subject")

# How many recent reads of a file to search for the last one that returned its content.
MAX_READS = 8
GIST_CHARS = 140

# These are harnesses' own words, which do not change with the person's language.
_REFUSED = re.compile(
    r"\W*(?:\w+: )?(?:the )?(?:(?:user|operator|human) (?:has )?(?:doesn't want|does not want"
    r"|declined|denied|rejected|refused|cancell?ed|chose not|did not (?:allow|approve))"
    r"|[\w ]{0,40}(?:rejected|denied|declined|cancell?ed|aborted) by (?:the )?user"
    r'|status":"denied","(?:feedback|message":"The user))',
    re.IGNORECASE,
)
# How Cline and Roo Code pass on what the person typed while they allowed or refused a call.
_FEEDBACK = re.compile(
    r"(?:The user (?:provided|denied|approved)|New instructions)[^\n]{0,80}:\s*"
    r'<(?:feedback|user_message)>|\{"status":"(?:denied|approved)","feedback"'
)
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
_CLOSING_QUESTION = re.compile(r"(?:[.!?:] |[\n。])([^\n.!?。]+[?？])\W*\Z")
_SKILL = re.compile(r"Base directory for this skill: \S*?([\w-]+)\n")
_EDIT_DONE = re.compile(r"success|has been (?:updated|edited|created)|^(?:updated|applied) ", re.I)


@dataclass(frozen=True, slots=True)
class KeptParts:
    """Parts that stay in place together. Within a tier, those yielded first are dropped last."""

    tier: Tier
    parts: tuple[int, ...]
    name: str = ""
    ignores_share: bool = False
    text: str = ""  # what the note quotes if there is no room for the parts


class ConversationView:
    """A heap as the rules read it. What was pruned is not in it."""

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


def current_request(conversation: ConversationView) -> Iterator[KeptParts]:
    """The person's newest message, those since the last reply, and that reply."""
    asked: list[Message] = []
    seen: set[str] = set()
    for message, parts in reversed(conversation.dialogue):
        if message.role is Role.ASSISTANT:
            if asked:
                yield KeptParts(Tier.REQUEST, _ids(parts), "the reply that the request answers")
                return
            continue
        if asked and message.task and not asked[-1].task:
            return  # the replies since may be out of reach, and the task has a tier anyway
        together = not asked or asked[0].id - len(asked) == message.id
        if (text := joined_text(parts)) not in seen or together:
            yield KeptParts(Tier.REQUEST, _ids(parts), "the request", ignores_share=together)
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


def newest_results(conversation: ConversationView) -> Iterator[Line]:
    """Quote the newest results, in case their call does not fit and takes them with it."""
    for step in conversation.steps:
        if step.message == conversation.heap.cursor.assistant and step.result:
            text = f"Called with: {redact(step.target)}\n{step.output}"
            yield _quotation(Tier.NEWEST, f'tool_output tool="{step.tool}"', step.call, text)


def person_messages(conversation: ConversationView) -> Iterator[Line]:
    answer = 0
    for message, parts in reversed(conversation.dialogue):
        if message.role is Role.ASSISTANT:
            answer = parts[0].id
        elif (text := without_harness(spoken_text(parts))) and not _SKILL.match(text):
            status = f' answered="part {answer}"' if answer else ""
            line = _quotation(Tier.PERSON, f"person{status}", parts, text)
            # The opening has its own share, so what overflows is quoted only if it is a rule.
            yield line._replace(key=_hash(text) * (len(text) > 80), rank=-message.task)


def answers_and_refusals(conversation: ConversationView) -> Iterator[Line]:
    """Quote what the person said through a tool, labelled as that tool's output."""
    for step in conversation.steps:
        if conversation.answered_by_person(step):
            continue
        head = f'tool_output tool="{step.tool}"'
        if tool_matches(step.tool, QUESTION_TOOLS) and step.result:
            asked = shorten(" ".join(strings_in(step.arguments)), 400)
            text = f"Asked: {asked}\nAnswered: {without_harness(step.output)}"
            yield _quotation(Tier.PERSON, head, (*step.call, *step.result), text)
        elif _was_refused(step) or _has_feedback(step, conversation):
            text = f"Called with: {redact(step.target)}\n{without_harness(step.output)}"
            yield _quotation(Tier.PERSON, head, (*step.call, *step.result), text)


def named_tools(conversation: ConversationView) -> Iterator[KeptParts]:
    """All calls of a `keep_always` tool, and the newest that succeeded of a `keep_latest` one."""
    policy, seen = conversation.policy, set[tuple[str, ...]]()
    latest = policy.keep_latest if policy.uses_tracing else []
    for step in reversed(conversation.steps if latest or policy.keep_always else []):
        if tool_matches(step.tool, policy.keep_always):
            yield KeptParts(
                Tier.STANDING, step.ids, step.tool, ignores_share=True, text=step.output
            )
        elif tool_matches(step.tool, latest) and not (step.outcome.failed or _was_refused(step)):
            item = (step.tool, *(str(step.arguments[k]) for k in ITEM_KEYS if k in step.arguments))
            if item not in seen:
                seen.add(item)
                text = max("\n".join(strings_in(step.arguments)), step.output, key=len)
                yield KeptParts(Tier.STANDING, step.ids, shorten(" ".join(item), 80), text=text)


def skills_sent_as_text(conversation: ConversationView) -> Iterator[KeptParts]:
    """Claude Code loads a skill as a user message, after a call or a slash command."""
    seen: set[str] = set()
    for _, parts in reversed(conversation.dialogue if conversation.policy.uses_tracing else []):
        if (skill := _SKILL.match(parts[0].text)) and skill[1] not in seen:
            seen.add(skill[1])
            yield KeptParts(
                Tier.STANDING, _ids(parts), f"skill {skill[1]}", text=joined_text(parts)
            )


def loaded_tools(conversation: ConversationView) -> Iterator[KeptParts]:
    """A deferred tool can be called only while the reference that loaded it is in the payload."""
    parts = [part for part in conversation.heap.parts.values() if part.state is not State.PRUNED]
    wanted, newest = {part.tool for part in parts if part.kind is Kind.TOOL_CALL}, True
    for part in reversed(parts):
        names = loaded_by(part)
        if names and (newest or names & wanted):
            ids, name = _ids(conversation.heap.groups[part.group]), ", ".join(sorted(names))
            yield KeptParts(Tier.STANDING, ids, f"the tools {name}", ignores_share=True)
            wanted, newest = wanted - names, False


def unfinished_calls(conversation: ConversationView) -> Iterator[KeptParts]:
    """A call whose last result says that it is running has to be there for its next result."""
    for group in reversed(conversation.heap.groups.values()):
        if is_running(last := group[-1]) and last.state is not State.PRUNED:
            name = f"the running call of {last.tool}"
            yield KeptParts(Tier.STANDING, _ids(group), name, ignores_share=True)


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


def completed_actions(conversation: ConversationView) -> Iterator[Line]:
    policy = conversation.policy
    for step in conversation.steps:
        if not step.effect or _was_refused(step):
            continue
        if tool_matches(step.tool, (*policy.keep_latest, *QUESTION_TOOLS, CLOSING_TOOL)):
            continue
        head, (text, short) = f"{step.tool} {redact(step.target)}".strip(), _describe_outcome(step)
        effect = Effect.UNKNOWN if tool_matches(step.tool, SUBAGENT_TOOLS) else step.effect
        # Outside effects, such as payments, are merged only if call and result are identical.
        key = _hash(f"{head} {step.call[0].text} {text}" if effect is Effect.OUTSIDE else head)
        subjects = tuple(sorted(step.subjects))
        yield Line(Tier.DONE, (step.id,), step.ids, head, text, short, key, effect, subjects)


def findings(conversation: ConversationView) -> Iterator[Line]:
    """The agent's closing replies, what it asked the person, and its sub-agents' reports."""
    places = {message.id: place for place, message in enumerate(conversation.heap.messages, 1)}
    before = None
    for message, parts in conversation.dialogue:
        greeting = message.id < conversation.heap.cursor.task_end
        if message.role is Role.ASSISTANT and not greeting and (text := spoken_text(parts).strip()):
            # The task stays in place, where it would look unanswered.
            first = before and before.task and places[message.id] == message.id
            head, ids = 'your_reply to="the first message"' if first else "your_reply", _ids(parts)
            yield Line(Tier.FINDINGS, ids[:1], ids, head, text, _gist(text), rank=1 if first else 0)
        before = message
    for step in conversation.steps:
        if tool_matches(step.tool, SUBAGENT_TOOLS) and step.result and not _was_refused(step):
            head, report = f'tool_output tool="{step.tool}"', without_harness(step.output)
            yield _quotation(Tier.FINDINGS, head, step.result, report)
        elif conversation.answered_by_person(step) and step.tool != CLOSING_TOOL:
            ids, text = _ids(step.call), "\n".join(strings_in(step.arguments))
            yield Line(Tier.FINDINGS, ids[:1], ids, "your_reply", text, _gist(text))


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
NOTE_RULES: Sequence[Callable[[ConversationView], Iterator[Line]]] = (
    newest_results,
    person_messages,
    answers_and_refusals,
    completed_actions,
    findings,
)


def says_unchanged(part: Part) -> bool:
    short = part.kind is Kind.TOOL_RESULT and len(part.text) < 400
    return short and bool(_UNCHANGED.search(part.text))


def files_said_unchanged(heap: Heap) -> Iterator[tuple[str, str]]:
    """Yield (tool, file name) for recent "unchanged" results, so their reads can be loaded."""
    recent = replace(heap, messages=heap.messages[-20:])
    if any(map(says_unchanged, recent.parts.values())):
        for step in ConversationView(recent).steps:
            if step.result and says_unchanged(step.result[0]):
                yield from ((step.tool, path.rpartition("/")[2]) for path in step.subjects)


def _quotation(tier: Tier, head: str, parts: Sequence[Part], text: str) -> Line:
    short = shorten_middle(text, 1_200 if tier is Tier.PERSON else 600)
    return Line(tier, (parts[0].id,), _ids(parts), head, text, short)


def _gist(reply: str) -> str:
    """The reply's start, and any closing question, which the person's next message answers."""
    if len(reply) < 2 * GIST_CHARS:
        return reply
    question = _CLOSING_QUESTION.search(reply[-GIST_CHARS:])
    return f"{shorten_at_word(reply, GIST_CHARS)} {question[1] if question else ''}".strip()


def _hash(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()


def _describe_outcome(step: ToolStep) -> tuple[str, str]:
    """The call's outcome, in long and short form. Only the output's own words are in quotes."""
    if not step.result:
        return ("no result was recorded",) * 2
    if tool_matches(step.tool, SUBAGENT_TOOLS):
        return (step.outcome.status or f"its report is part {step.result[0].id}",) * 2
    failed, status, words = step.outcome
    if step.paths and not failed and _EDIT_DONE.search(step.output[:400]):
        return "done", "done"
    words = redact(words).replace('"', "'")
    said = [f'output "{shorten_at_word(words, n)}"' if words else "no output" for n in (300, 70)]
    return " ".join([status, said[0]]).strip(), " ".join([status, said[1]]).strip()


def _was_refused(step: ToolStep) -> bool:
    return bool(_REFUSED.match(step.output[:200]))


def _has_feedback(step: ToolStep, conversation: ConversationView) -> bool:
    """Whether its output has feedback. What a read returns may quote some, after its start."""
    start = step.output[:2_000]
    if step.read_only:
        found = _FEEDBACK.match((start.partition("] Result:")[2] or start).lstrip())
    else:
        found = _FEEDBACK.search(start) or _FEEDBACK.search(step.output[-2_000:])
    return bool(found) and all(conversation.voice[p.id] is Voice.OUTPUT for p in step.result)


def _has_text(part: Part) -> bool:
    return bool(part.text.strip()) or (part.tokens > 0 and not part.live)  # or was not loaded


def _ids(parts: Sequence[Part]) -> tuple[int, ...]:
    return tuple(part.id for part in parts)
