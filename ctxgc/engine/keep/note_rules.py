"""The rules for what the note says about parts that have left. A new one goes in NOTE_RULES."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from ctxgc.engine.heap import Line, Tier
from ctxgc.engine.keep.authorship import CLOSING_TOOL, Voice, spoken_text, without_harness
from ctxgc.engine.keep.rules import SKILL_OPENING, ids_of
from ctxgc.engine.keep.secrets import redact
from ctxgc.engine.keep.shell import Effect
from ctxgc.engine.keep.steps import ToolStep, tool_matches
from ctxgc.engine.plain_text import shorten, shorten_at_word, shorten_middle, strings_in
from ctxgc.engine.values import Part, Role

if TYPE_CHECKING:
    from ctxgc.engine.keep.conversation import ConversationView


QUESTION_TOOLS = ("ask_user*", "ask_*question*", "ask_human*", "question", "request_user_input")
SUBAGENT_TOOLS = ("task", "agent", "new_task", "*subagent*", "delegate*", "wait_agent")
GIST_CHARS = 140
# How Cline and Roo Code pass on what the person typed while they allowed or refused a call.
_FEEDBACK = re.compile(
    r"(?:The user (?:provided|denied|approved)|New instructions)[^\n]{0,80}:\s*"
    r'<(?:feedback|user_message)>|\{"status":"(?:denied|approved)","feedback"'
)
_CLOSING_QUESTION = re.compile(r"(?:[.!?:] |[\n。])([^\n.!?。]+[?？])\W*\Z")
_EDIT_DONE = re.compile(r"success|has been (?:updated|edited|created)|^(?:updated|applied) ", re.I)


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
        elif (text := without_harness(spoken_text(parts))) and not SKILL_OPENING.match(text):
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
        elif step.refused or _has_feedback(step, conversation):
            text = f"Called with: {redact(step.target)}\n{without_harness(step.output)}"
            yield _quotation(Tier.PERSON, head, (*step.call, *step.result), text)


def completed_actions(conversation: ConversationView) -> Iterator[Line]:
    policy = conversation.policy
    for step in conversation.steps:
        if not step.effect or step.refused:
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
            head, ids = (
                'your_reply to="the first message"' if first else "your_reply",
                ids_of(parts),
            )
            yield Line(Tier.FINDINGS, ids[:1], ids, head, text, _gist(text), rank=1 if first else 0)
        before = message
    for step in conversation.steps:
        if tool_matches(step.tool, SUBAGENT_TOOLS) and step.result and not step.refused:
            head, report = f'tool_output tool="{step.tool}"', without_harness(step.output)
            yield _quotation(Tier.FINDINGS, head, step.result, report)
        elif conversation.answered_by_person(step) and step.tool != CLOSING_TOOL:
            ids, text = ids_of(step.call), "\n".join(strings_in(step.arguments))
            yield Line(Tier.FINDINGS, ids[:1], ids, "your_reply", text, _gist(text))


NOTE_RULES: Sequence[Callable[[ConversationView], Iterator[Line]]] = (
    newest_results,
    person_messages,
    answers_and_refusals,
    completed_actions,
    findings,
)


def _quotation(tier: Tier, head: str, parts: Sequence[Part], text: str) -> Line:
    short = shorten_middle(text, 1_200 if tier is Tier.PERSON else 600)
    return Line(tier, (parts[0].id,), ids_of(parts), head, text, short)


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


def _has_feedback(step: ToolStep, conversation: ConversationView) -> bool:
    """Whether its output has feedback. What a read returns may quote some, after its start."""
    start = step.output[:2_000]
    if step.read_only:
        found = _FEEDBACK.match((start.partition("] Result:")[2] or start).lstrip())
    else:
        found = _FEEDBACK.search(start) or _FEEDBACK.search(step.output[-2_000:])
    return bool(found) and all(conversation.voice[p.id] is Voice.OUTPUT for p in step.result)
